"""How `check` reads files: names, layouts and shards, and what it refuses to guess."""

import re
import subprocess

import numpy as np
import pytest
from dense_attention import (
    CAUSAL,
    DIM,
    HEADS,
    TOKENS,
    FilesTest,
    attend,
    only,
    random_inputs,
    reading,
    shard,
    without,
    zigzag,
)
from harness import BUILD, strict_json

ONE = random_inputs()
RIGHT = attend(ONE, CAUSAL)
RIGHT_TWO = attend(random_inputs(batch=2), CAUSAL)
QUARTERS = np.split(np.arange(TOKENS), 4)


def renamed(tensors, **names):
    return {names.get(name, name): tensor for name, tensor in tensors.items()}


def transposed(tensors, *axes):
    return {n: t if n == "lse" else t.swapaxes(*axes) for n, t in tensors.items()}


def judged(result):
    return [check["tensor"] for check in result["checks"]]


class Names(FilesTest):
    def test_the_output_says_what_was_read_and_from_where(self):
        step = np.array(3, np.int64)
        inputs = {"Query": RIGHT["q"], "KEY": RIGHT["k"], "value": RIGHT["v"], "step": step}
        self.write("a.safetensors", inputs)
        self.write("b.safetensors", {"output": RIGHT["out"], "step": step, "\x1b[2J": step})
        out, err = self.run_command("check a.safetensors b.safetensors")
        topics = re.findall(r"(?m)^  (\w+): ", out.split("\n\n")[0])
        assert topics == ["shape", "layout", "mask", "scale", "documents", "shards"]
        assert re.search(r"q +fp32 +\[1, 24, 4, 8\] +'Query' in 'a.safetensors'", out)
        assert "'output' in 'b.safetensors'" in out
        assert "Ignored: '\\x1b[2J', 'step'" in out
        assert "rms roundings" in out
        assert err == ""
        self.write("c.safetensors", {"o": RIGHT["out"]})
        self.refused("check a.safetensors b.safetensors c.safetensors", "out is given twice")

    def test_json_sent_to_a_descriptor_follows_what_is_there(self):
        log = self.folder / self.write("log", "before\n")
        command = [BUILD / self.binary, "check", self.write("t.safetensors", RIGHT), "--json"]
        for path in ("/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"):
            before = log.read_text()
            with log.open("a") as stream:
                streams = {"stdout": subprocess.DEVNULL, "stderr": stream}
                subprocess.run([*command, path], cwd=self.folder, check=True, **streams)
            assert strict_json(log.read_text()[len(before) :])["command"] == "check"

    def test_gradients_are_named_after_any_spelling(self):
        names = {"q": "query_states", "out": "context_layer", "lse": "softmax_lse", "dout": "dO"}
        names |= {"dq": "query_states.grad", "dk": "key_grad", "dv": "grad_value_layer"}
        assert judged(self.accepts(renamed(RIGHT, **names))) == ["out", "lse", "dq", "dk", "dv"]
        self.rejects(renamed(RIGHT | {"dk": 0 * RIGHT["dk"]}, **names))

    @pytest.mark.parametrize(
        ("name", "tensor", "nearest"),
        [
            ("mask", CAUSAL, "attn_mask"),
            ("postion_ids", np.arange(TOKENS), "position_ids"),
            ("my_query_grads", RIGHT["dq"], "dq"),
            ("flat_output", RIGHT["out"].reshape(TOKENS, -1), "out"),
            ("boundaries", np.array([0, 7, 24]), "cu_seqlens"),
            ("seq_lens", np.array([7, 17]), "cu_seqlens"),
            ("cache_seqlens", np.array([17]), "cu_seqlens"),
        ],
    )
    def test_an_unknown_tensor_that_could_matter_is_refused(self, name, tensor, nearest):
        tensors = RIGHT | {name: tensor}
        self.refuses(tensors, f"nearest known name is {nearest}", f"--ignore {name}")
        assert self.accepts(tensors, f"--ignore other,*{name[2:].upper()}")["ignored"] == [name]

    def test_other_tensors_are_listed(self):
        others = {
            "max_seqlen": np.array([17]),
            "rng_state": np.array([0, 8]),
            "softmax_scale": np.array(DIM**-0.5),
            "weight": np.ones((5, 7)),
        }
        result = self.accepts(RIGHT | others)
        assert result["ignored"] == list(others)
        assert "--scale" in result["notes"][0]

    def test_known_tensors_can_be_left_out(self):
        result = self.accepts(renamed(RIGHT, dq="q_grad"), "--ignore dq,lse")
        assert (judged(result), result["ignored"]) == (["out", "dk", "dv"], ["lse", "q_grad"])

    def test_a_scale_beside_tensors_that_are_not_quantised_is_refused(self):
        scale = {"k_scale": np.array(2, np.float32)}
        self.refuses(only(RIGHT) | scale, "'k_scale'", "multiply")
        self.refuses(RIGHT | scale, "k_scale", "no gradients")

    def test_packed_tensors(self):
        right = attend(random_inputs(batch=2, kv_heads=HEADS), CAUSAL)

        def packed(names, axis=2):
            tensors = without(right, *names, *("d" + name for name in names))
            for prefix in ("", "d"):
                tensors[prefix + names] = np.stack([right[prefix + n] for n in names], axis)
            return tensors

        for tensors in (packed("qkv"), packed("kv"), packed("qkv", 3)):
            assert len(judged(self.accepts(tensors))) == 5
        self.accepts({name: tensor[0] for name, tensor in packed("qkv").items()})
        self.rejects(packed("kv") | {"dkv": packed("kv")["dkv"][:, :, ::-1]})
        self.refuses(packed("qkv") | {"q": right["q"]}, "both 'q' and 'qkv'")
        self.refuses(packed("qkv") | {"qkv": right["q"]}, "[batch, tokens, 3, heads, dim]")


class Flags(FilesTest):
    def test_a_changed_tolerance_is_said(self):
        assert self.accepts(RIGHT)["notes"] == []
        result = self.accepts(RIGHT, "--allow 16-bit-sums,dirty_padding --atol 0.5 --rows all")
        assert result["case"]["allow"] == ["16-bit-sums", "dirty-padding"]
        assert result["case"]["all_rows"]
        assert "dirty-padding and --atol 0.5 change the verdict's tolerance" in result["notes"][0]
        self.refuses(RIGHT, "did you mean 16-bit-sums", flags="--allow 16-bit-sum")
        self.refuses(RIGHT, "sample or all", flags="--rows 5")

    def test_ranks_describe_whole_tensors(self):
        case = self.accepts(RIGHT, "--ranks 4 --shards head-tail")["case"]
        assert (case["ranks"], case["algorithm"]) == (4, "head-tail")


class Layouts(FilesTest):
    def test_shapes_decide_the_layout_where_they_can(self):
        by_head = transposed(RIGHT, 1, 2)
        assert reading(self.accepts(by_head), "layout") == "bhsd (from the shapes)"
        for tensors in (RIGHT, by_head):
            self.accepts({n: t[0] for n, t in tensors.items()})
        self.accepts(RIGHT | {"lse": RIGHT["lse"].swapaxes(1, 2)})

    def test_out_may_have_merged_heads_or_another_layout(self):
        merged = {n: RIGHT_TWO[n].reshape(2, TOKENS, -1) for n in ("out", "dout")}
        by_head = transposed(without(RIGHT_TWO, "lse"), 1, 2)
        self.accepts(RIGHT_TWO | merged)
        self.accepts(RIGHT_TWO | only(by_head, ["out"]))
        self.accepts({n: t[0] for n, t in (RIGHT_TWO | merged).items()})
        for results in (merged, only(RIGHT_TWO, ["out"])):
            assert self.accepts(by_head | results)["case"]["layout"] == "bhsd"
            self.rejects(by_head | results | {"out": 2 * results["out"]})

    def test_a_mask_shows_which_axis_has_the_tokens(self):
        short = transposed(
            without(attend(random_inputs(1, 3, 3, HEADS), CAUSAL[:3, :3]), "lse"), 1, 2
        )
        result = self.accepts(short | {"position_ids": np.arange(3)})
        assert result["case"]["layout"] == "bhsd"

    def test_sequences_of_one_token_are_not_assumed(self):
        megatron = transposed(without(RIGHT, "lse"), 0, 1)
        megatron["out"] = megatron["out"].reshape(TOKENS, 1, -1)
        assert self.accepts(megatron)["case"]["layout"] == "sbhd"
        self.rejects(megatron | {"out": megatron["v"].repeat(2, axis=2)}, "--ignore d*")
        halves = [{n: t[r : r + 12] for n, t in megatron.items()} for r in (0, 12)]
        assert self.accepts(halves, "--shards ring")["case"]["seq_len"] == TOKENS
        assert self.passes("--inputs t.safetensors --ranks 2")[0]["case"]["seq_len"] == TOKENS
        one_token = attend(random_inputs(2, 1, 1))
        self.refuses(only(one_token), "ambiguous", "sbhd")
        self.accepts(only(one_token), "--layout bshd")

    def test_decode_is_read_as_it_is(self):
        case = self.accepts(only(attend(random_inputs(batch=8, queries=1))))["case"]
        assert (case["layout"], case["batch"], case["query_len"]) == ("bshd", 8, 1)

    def test_an_ambiguous_layout_is_asked_for(self):
        by_head = transposed(without(attend(random_inputs(kv_heads=HEADS), CAUSAL), "lse"), 1, 2)
        self.refuses(by_head, "ambiguous", "--layout")
        self.accepts(by_head, "--layout bhsd")
        self.refused("validate --inputs t.safetensors", "ambiguous", "--layout")
        self.refuses(transposed(without(RIGHT_TWO, "lse"), 0, 1), "ambiguous", "sbhd")
        assert self.accepts(transposed(RIGHT_TWO, 0, 1))["case"]["layout"] == "sbhd"

    def test_another_layout_that_passes_may_be_the_bug(self):
        short = attend(random_inputs(1, 3, 3, HEADS), CAUSAL[:3, :3])
        for flags in ("", "--layout bshd"):
            (sentence,) = self.rejects(transposed(without(short, "lse"), 1, 2), flags)["diagnosis"]
            assert "pass with --layout bhsd. If they are meant as bshd, this is the bug" in sentence


class Shards(FilesTest):
    def test_a_file_for_each_rank(self):
        for name, shards in {
            "ring": np.split(np.arange(TOKENS), [7, 14, 21]),
            "striped": [np.arange(r, TOKENS, 4) for r in range(4)],
            "head-tail": zigzag([TOKENS], 4),
            "zigzag": zigzag([TOKENS], 4),
        }.items():
            files = [shard(RIGHT, tokens) for tokens in shards]
            assert self.accepts(files, f"--shards {name}")["case"]["algorithm"] == name
        assert "still in zigzag order" in " ".join(
            self.rejects(files, "--shards ring")["diagnosis"]
        )
        self.refuses(files, "twice", "--shards")
        self.refuses(files, "shards of 4", flags="--shards ring --ranks 8")
        self.refuses(files, "has 6 tokens", flags="--shards striped --ring-seq-size 5")
        self.refuses(files, "twice", flags="./rank0.safetensors --shards ring")

    def test_whole_inputs_beside_shards_that_a_shell_has_sorted(self):
        files = [shard(only(RIGHT, ("out", "lse")), t) for t in np.split(np.arange(TOKENS), 12)]
        inputs = self.write("in.safetensors", only(RIGHT, "qkv"))
        self.accepts(files, f"{inputs} --shards ring")

    def test_every_file_may_repeat_a_whole_tensor(self):
        for names in ("kv", "qkv"):
            files = [shard(RIGHT, tokens) | only(RIGHT, names) for tokens in QUARTERS]
            self.accepts(files, "--shards ring")
        shares = [f | {"dk": RIGHT["dk"] * r / 6} for r, f in enumerate(files)]
        self.refuses(shares, "sum over the ranks", flags="--shards ring")

    def test_ranks_that_share_a_seed_hold_shards_and_not_copies(self):
        tiled = {name: np.tile(t[:, :6], (1, 4, 1, 1)) for name, t in ONE.items()}
        self.accepts([shard(attend(tiled, CAUSAL), t) for t in QUARTERS], "--shards ring")

    def test_a_missing_file_is_noticed(self):
        def check(numbers, flags=""):
            parts = zip(numbers, np.split(np.arange(TOKENS), len(numbers)))
            paths = [self.write(f"step7-r{n}.safetensors", shard(RIGHT, t)) for n, t in parts]
            return f"check {' '.join(paths)} --shards ring {flags}"

        self.refused(check([0]), "every rank's file", "--ranks")
        for numbers, missing in [([0, 1, 3], 2), ([0, 2], 1), ([2, 3], 1), ([0, 2, 6], 4)]:
            self.refused(check(numbers), f"number {missing} seems to be missing")
        for numbers in ([1, 2, 3], [1, 5, 9, 13]):
            self.run_command(check(numbers))
        self.run_command(check([4, 6], "--ranks 2"))
        gathered = [shard(only(RIGHT), tokens) | only(RIGHT, "kv") for tokens in QUARTERS[:3]]
        self.refuses(gathered, "one shard too few", flags="--shards ring")

    def test_a_report_opens_the_results_of_any_sharding(self):
        self.run_command(self.command(RIGHT, "--ranks 4 --shards head-tail --json r.json"))
        self.run_command("report r.json --html r.html --csv r.csv --markdown r.md")
        self.run_command("compare r.json r.json")


class TokenIndex(FilesTest):
    SHARDS = (np.array([5, 3, -1, *range(12, 24)]), np.array([*range(14), -1]))

    def files(self, tensors=RIGHT, shards=SHARDS):
        files = [shard(tensors, tokens) | {"token_index": tokens} for tokens in shards]
        for file in files:
            for name in set(file) & {"out", "dq", "dk", "dv"}:
                file[name][:, file["token_index"] < 0] = 0
        return files

    def test_any_order_with_padding_and_copies(self):
        result = self.accepts(self.files())
        assert (result["case"]["seq_len"], result["case"]["ranks"]) == (TOKENS, 2)
        self.accepts(self.files(shards=[np.arange(TOKENS)[::-1]]))

    def test_each_copy_of_an_output_is_judged(self):
        for rank, row in [(0, 0), (1, 5)]:
            files = self.files()
            files[rank]["out"][0, row] += 0.1
            assert self.rejects(files)["checks"][0]["worst"]["token"] == 5

    def test_copies_of_an_input_must_agree(self):
        files = self.files()
        files[1]["k"][0, 5] += 1
        self.refuses(files, "'k' in 'rank1.safetensors' differs", "token 5")

    def test_each_batch_row_may_have_its_own_order(self):
        orders = np.stack([np.arange(TOKENS), np.random.default_rng(0).permutation(TOKENS)])
        files = []
        for index in np.split(orders, 2, axis=1):
            rows = [
                shard({n: t[b : b + 1] for n, t in RIGHT_TWO.items()}, index[b]) for b in (0, 1)
            ]
            tensors = {name: np.concatenate([row[name] for row in rows]) for name in RIGHT_TWO}
            files.append(tensors | {"token_index": index})
        self.accepts(files)

    def test_every_token_must_be_on_some_rank(self):
        self.refuses(self.files()[:1], "on no rank", "token 0")
        inputs = self.write("in.safetensors", only(RIGHT, "qkv"))
        self.refuses(self.files(only(RIGHT, ["out"]), QUARTERS[:3]), "token 18", flags=inputs)

    def test_a_flag_must_agree(self):
        files = self.files(shards=QUARTERS)
        self.accepts(files, "--shards ring")
        self.refuses(files, "another order", flags="--shards striped")


class PartialResults(FilesTest):
    INPUTS = random_inputs(batch=2, queries=2)

    def files(self, shards):
        return [
            only(attend(self.INPUTS, CAUSAL[-2:] & np.isin(np.arange(TOKENS), tokens)))
            | shard(only(self.INPUTS, "kv"), tokens)
            for tokens in shards
        ]

    def test_each_rank_is_judged_over_its_own_keys(self):
        files = self.files(QUARTERS)
        self.accepts(files, "--shards partial")
        query = self.write("q.safetensors", only(self.INPUTS, "q"))
        self.accepts([without(file, "q") for file in files], f"{query} --shards partial")
        files[2]["lse"] = files[1]["lse"]
        self.rejects(files, "--shards partial")

    def test_token_index_places_the_keys(self):
        shards = [np.arange(r, TOKENS, 3) for r in range(3)]
        files = [f | {"token_index": t} for f, t in zip(self.files(shards), shards)]
        self.accepts(files, "--shards partial")

    def test_merged_results_are_copies(self):
        merged = only(attend(self.INPUTS, CAUSAL[-2:]), ("out", "lse"))
        files = [file | merged for file in self.files(QUARTERS)]
        self.accepts(files, "--shards ring")
        self.rejects(files, "--shards partial")

    def test_gradients_are_refused(self):
        gradients = only(attend(self.INPUTS), ("dout", "dq"))
        files = [file | gradients for file in self.files(QUARTERS)]
        self.refuses(files, "no gradients", flags="--shards partial")
