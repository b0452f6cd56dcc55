"""How `check` and --inputs read what `ringbench.capture` wrote, and `capture` without PyTorch."""

import os
import sys
from functools import partial

import numpy as np
import pytest
from built_package import ringbench
from captures import metadata_of
from dense_attention import (
    CAUSAL,
    DIM,
    HEADS,
    TOKENS,
    FilesTest,
    attend,
    ids_of,
    offsets_of,
    only,
    random_inputs,
    reading,
    same_document,
    shard,
    without,
    zigzag,
)
from ml_dtypes import float8_e4m3fn
from tensors import bfloat16, load_tensors, safetensors_bytes

RIGHT = attend(random_inputs(), CAUSAL)
EARLIER = "2026-03-01T11:00:00.000Z"
DISTANCE = np.subtract.outer(np.arange(TOKENS), np.arange(TOKENS))


def judged(result):
    return [check["tensor"] for check in result["checks"]]


class CaptureTest(FilesTest):
    def write_rank(self, rank, ranks=3, /, tensors=RIGHT, path=None, **changes):
        """Writes one rank's file of a zigzag."""
        path = path or f"dump/rank{rank}.safetensors"
        (self.folder / path).parent.mkdir(exist_ok=True)
        metadata = metadata_of(rank, ranks, **{"shards": "zigzag", "mask": "causal", **changes})
        own = shard(tensors, zigzag([TOKENS], ranks)[rank])
        return self.write(path, safetensors_bytes(own, metadata))

    def write_ranks(self, ranks=3, /, **changes):
        return [self.write_rank(rank, ranks, **changes) for rank in range(ranks)]

    def result(self, flags="", code=0):
        return self.report(f"check dump {flags}", code)["results"][0]

    def refused_either_way(self, *phrases):
        """As a folder, and as a glob."""
        paths = sorted(f"dump/{path.name}" for path in (self.folder / "dump").glob("rank*"))
        self.refused("check dump", *phrases)
        self.refused(["check", *paths], *phrases)


class Folders(CaptureTest):
    def test_a_folder_needs_no_flag(self):
        sees = abs(DISTANCE) < 5
        bhsd = {
            n: t.swapaxes(1, 2) for n, t in without(attend(random_inputs(), sees), "lse").items()
        }
        bhsd["q"], bhsd["dq"] = bhsd["q"] / 2, bhsd["dq"] * 2
        (self.folder / "dump").mkdir()
        settings = {"layout": "bhsd", "shards": "striped", "mask": "none", "window": 5}
        for rank in range(12):
            own = {name: t[:, :, rank::12] for name, t in bhsd.items()}
            metadata = metadata_of(rank, 12, scale=2 * DIM**-0.5, later_key="x", **settings)
            self.write(f"dump/rank{rank}.safetensors", safetensors_bytes(own, metadata))
        self.write("dump/.rank0.safetensors.1f.partial", "half a file")
        self.write("dump/log.txt", "text")
        result = self.result()
        assert judged(result) == ["out", "dq", "dk", "dv"]
        assert {item["topic"]: item["words"] for item in result["read_as"][1:]} == {
            "layout": "bhsd (from the capture)",
            "mask": "not causal (from the capture); a window of 5 (from the capture)",
            "scale": "0.707107 (from the capture)",
            "documents": "none",
            "shards": "12 ranks, striped (from the capture)",
            "capture": "written at 2026-03-01T12:00:00.000Z",
        }

    def test_a_wrong_result_fails(self):
        self.write_ranks(tensors=attend(random_inputs()))
        assert "causal" in " ".join(self.result(code=1)["diagnosis"])

    def test_the_metadata_gives_the_order_whatever_the_names(self):
        paths = [self.write_rank(r, path=f"host{2 - r}/r.safetensors", folder=r) for r in range(3)]
        self.run_command(["check", *sorted(paths)])

    @pytest.mark.parametrize("rank", [0, 1, 2])
    def test_a_missing_file(self, rank):
        (self.folder / self.write_ranks()[rank]).unlink()
        self.refused_either_way(f"rank{rank}.safetensors is missing", "on 3 ranks")
        self.refused("check dump --ranks 2", f"rank{rank}.safetensors is missing")

    def test_one_file_of_several_is_not_a_whole_sequence(self):
        self.refused(f"check {self.write_ranks(shards=None)[0]}", "rank1.safetensors is missing")

    @pytest.mark.parametrize(
        ("changes", "phrase"),
        [
            ({"call": 1, "group_call": 4}, "rank1.safetensors' is stale: it is of call 1"),
            ({"run": "b", "time": EARLIER}, "rank1.safetensors' is stale: an earlier run"),
            ({"group": "3,4,5", "world": 6}, "different groups"),
            ({"folder": "g", "group_call": 4}, "different captures"),
            ({"mask": "none"}, "records mask as"),
            ({"scale": 0.5}, "does not record it"),
            ({"rank": 0}, "both the file of rank 0"),
            ({"backward": 2}, "another backward pass"),
            ({"tensors": only(RIGHT), "backward": 0, "note": "a\x1bb"}, "does not (a\\x1bb)"),
            ({"tensors": without(RIGHT, "dv")}, "holds dv"),
        ],
    )
    def test_a_file_that_is_not_of_the_same_call(self, changes, phrase):
        self.write_ranks()
        self.write_rank(1, **changes)
        self.refused_either_way(phrase)

    def test_a_file_of_an_earlier_run_with_more_ranks(self):
        self.write_ranks(run="b", time=EARLIER)
        self.write_ranks(2)
        self.refused_either_way("rank2.safetensors' is stale", "with 3 ranks", "remove it")
        (self.folder / "dump/rank2.safetensors").unlink()
        self.result()

    @pytest.mark.parametrize("order", [1, -1])
    def test_what_a_group_left_in_its_other_folder_in_an_earlier_run(self, order):
        stale, fresh = ["dump", "dump/group-of-rank2"][::order]
        (self.folder / "dump").mkdir()
        for rank in range(2):
            write = partial(self.write_rank, rank, 2, world=4, group="2,3")
            write(path=f"{stale}/rank{rank}.safetensors", run="b", time=EARLIER)
            write(path=f"{fresh}/rank{rank}.safetensors")
        self.refused(f"check {stale}", f"'{stale}/rank0.safetensors' is stale", "a later run")
        self.run_command(f"check {fresh}")

    def test_the_forward_pass_can_be_judged_when_one_rank_has_no_gradients(self):
        self.write_ranks()
        self.write_rank(2, tensors=only(RIGHT), backward=0, note="it had not run")
        result = self.result("--ignore d*")
        assert judged(result) == ["out", "lse"]
        assert "The capture lacks gradients: it had not run." in result["notes"]

    @pytest.mark.parametrize("name", ["mask.npy", "rank3.safetensors", "more.safetensors"])
    def test_other_tensors_in_the_folder_are_not_passed_over(self, name):
        self.write_ranks()
        self.write(f"dump/{name}", safetensors_bytes(RIGHT))
        self.refused("check dump", f"{name}' is not part of the capture")

    def test_another_file_may_be_named_beside_the_folder(self):
        self.write_ranks(tensors=attend(random_inputs(), DISTANCE % 3 == 0), mask=None)
        self.result(code=1)
        self.result(self.write("mask.safetensors", {"attn_mask": DISTANCE % 3 == 0}))

    def test_files_without_a_group_are_not_guessed_to_be_shards(self):
        self.write_ranks(group="", shards=None)
        self.refused_either_way("without a group", "--shards")
        self.result("--shards zigzag")

    @pytest.mark.parametrize(
        "changes",
        [
            {"ringbench_capture": 2},
            *({key: None} for key in ("rank", "ranks", "run", "call", "time", "backward")),
            *({"rank": value} for value in (-1, 1, "0x", "", "9" * 30)),
            *({key: "\x1b[2J"} for key in ("time", "layout", "shards", "mask", "scale", "dtype")),
            {"ranks": 0},
            {"ranks": 2**31 - 1, "world": 2**31 - 1},
            {"mask": "none,causal"},
            {"window": 0},
            {"window": ""},
            {"scale": "nan"},
            {"lengths": "9999999999x5"},
        ],
        ids=str,
    )
    def test_bad_metadata_is_refused_by_the_file_s_name(self, changes):
        self.write_ranks(1, **changes)
        _, err = self.run_command("check dump", 2)
        assert "'dump/rank0.safetensors'" in err
        assert "\x1b" not in err


class Flags(CaptureTest):
    @pytest.mark.parametrize(
        "flag", ["--mask none", "--shards ring", "--layout bhsd", "--window 9", "--scale 1"]
    )
    def test_a_flag_may_not_contradict_the_record(self, flag):
        self.write_ranks(layout="bshd", window=TOKENS, scale=DIM**-0.5)
        name = flag.split()[0]
        self.refused(f"check dump {flag}", f"{name} is", "records", f"--ignore {name[2:]}")

    def test_a_flag_may_agree_with_the_record_or_add_to_it(self):
        self.write_ranks(layout="bshd", shards=None)
        result = self.result("--causal --layout auto --ranks 3 --shards zigzag")
        assert reading(result, "shards") == "3 ranks, zigzag (from --shards)"
        self.refused("check dump --ranks 4", "captured on 3 ranks")

    def test_a_wrong_record_can_be_left_out(self):
        self.write_ranks(mask="none")
        result = self.result("--ignore mask --mask causal")
        assert reading(result, "mask") == "causal (from --mask)"
        assert "--ignore leaves out the mask that the capture records, 'none'." in result["notes"]

    def test_no_output_replaces_a_capture(self):
        path = self.write_ranks(1, shards=None, layout="bshd", format="pt")[0]
        self.refused(f"validate --seq-len 8 --save {path}", "would overwrite")
        self.refused(f"check dump --json {path}", "would overwrite")

    def test_inputs_take_the_capture_s_settings_unless_a_flag_is_given(self):
        self.write_ranks(1, shards=None, mask="none", scale=0.5, window=7, lengths="20,")
        flags = "--inputs dump --algorithm ring --ranks 2 --window 5"
        case = self.passes(flags)[0]["case"]
        found = [case[key] for key in ("mask", "scale", "window", "lengths")]
        assert found == ["padding", 0.5, 5, [20]]
        assert "taken from the capture" in "".join(self.run_command(f"validate {flags}"))

    def test_the_dout_of_inputs_is_not_passed_off_as_a_scaled_one(self):
        self.write_ranks(1, shards=None)
        flags = "--inputs dump --algorithm ring --ranks 2 --backward --dout-scale 1e-6"
        self.refused(f"validate {flags}", "--inputs has one")
        self.passes(f"{flags} --ignore dout")

    def test_inputs_refuse_shards(self):
        path = self.write_ranks()[0]
        self.refused("validate --inputs dump", "needs a whole sequence")
        self.refused(f"validate --inputs {path}", "needs a whole sequence")


class FromNumPy(CaptureTest):
    def capture(self, tensors, **settings):
        ringbench.capture(self.folder / "dump", **tensors, **settings)

    def test_packed_documents_as_thd_with_a_window_and_sinks(self):
        sees = same_document(ids_of([10, 14])) & CAUSAL & (DISTANCE < 4)
        right = attend(random_inputs(), sees, sinks=np.linspace(-1, 1, HEADS, dtype=np.float32))
        tensors = {name: t[0] if t.ndim > 1 else t for name, t in right.items()}
        offsets = offsets_of([10, 14]).tolist()
        self.capture(tensors, layout="thd", window_size=(3, 0), cu_seqlens=offsets, softcap=0.0)
        result = self.result()
        assert judged(result) == ["out", "lse", "dq", "dk", "dv", "dsinks"]
        assert (result["case"]["window"], result["case"]["documents"]) == (4, [10, 14])
        assert "torch" not in sys.modules

    def test_a_window_that_reaches_to_the_right_is_not_causal_by_default(self):
        self.capture(attend(random_inputs(), abs(DISTANCE) <= 3), window_size=(3, 3))
        case = self.result()["case"]
        assert (case["mask"], case["window"]) == ("none", 4)

    @pytest.mark.parametrize(
        ("settings", "sees"),
        [
            ({"window_size": (8, 2)}, (DISTANCE <= 8) & (DISTANCE >= -2)),
            ({"window_size": (3, -1), "causal": False}, DISTANCE <= 3),
            ({"window_size": (-1, 2), "causal": True}, CAUSAL),
            ({"chunk": 5}, CAUSAL & same_document(np.arange(24) // 5)),
            (
                {"block_causal": 6, "window_size": (7, -1), "causal": True},
                np.tri(4, dtype=bool).repeat(6, 0).repeat(6, 1) & (DISTANCE <= 7),
            ),
        ],
    )
    def test_a_mask_is_recorded_as_check_takes_it(self, settings, sees):
        tensors = attend(random_inputs(), sees)
        self.capture(tensors, **settings)
        self.result()
        ringbench.check(tensors, **{"causal": "chunk" in settings} | settings).assert_passed()

    def test_query_documents_aligned_top_left(self):
        sees = np.zeros((5, 24), bool)
        sees[:3, :3], sees[3:, 10:12] = np.tri(3), np.tri(2)
        settings = {"documents": [10, 14], "query_documents": np.array([3, 2])}
        self.capture(attend(random_inputs(queries=5), sees), causal_align="top-left", **settings)
        assert reading(self.result(), "documents").endswith("3 and 2 queries (from the capture)")

    def test_a_window_flag_of_either_kind_must_not_replace_the_record(self):
        self.capture(attend(random_inputs(), CAUSAL & (DISTANCE < 4)), window_size=(3, 0))
        self.refused("check dump --window-size 4,0", "records --window '4'", "--ignore window")
        self.result("--window-size 3,0 --ignore window")
        self.result("--window-size 3,0")
        self.refused("check dump --window-size 3,0 --block-causal 2", "records --window '4'")
        self.capture(attend(random_inputs(), abs(DISTANCE) <= 3), window_size=(3, 3))
        self.result("--window-size 3,3")
        self.refused("check dump --window-size 3,0", "records --window '4'")

    def test_values_under_another_name_are_not_latent(self):
        q, k, v, out = (RIGHT[name] for name in ("q", "k", "v", "out"))
        ringbench.capture(self.folder / "dump", q, None, None, out, kv=np.stack([k, v], axis=2))
        assert not self.result()["case"]["latent"]

    def test_a_pair_that_looks_like_one_number(self):
        verdict = ringbench.check(RIGHT, window_size=(32, 768))
        assert verdict.json["results"][0]["case"]["window_size"] == [32, 768]

    def test_a_paged_latent_cache_in_raw_bytes_with_its_scale(self):
        inputs = random_inputs(queries=3, kv_heads=1)
        stored = (40 * inputs["k"]).astype(float8_e4m3fn)
        k = 0.03 * stored.astype(np.float32)
        right = attend(inputs | {"k": k, "v": k}, CAUSAL[-3:])
        tensors = {"q": right["q"], "k": None, "v": None, "out": right["out"][..., :6]}
        cache = {
            "k_cache": stored.view(np.uint8).reshape(3, 8, 1, DIM),
            "block_tables": [[0, 1, 2]],
        }
        self.capture(tensors | cache, k_scale=0.03, kv_dtype="fp8")
        case = self.result()["case"]
        assert (case["latent"], case["kv_dtype"], case["value_dim"]) == (True, "fp8", 6)

    def test_lengths_that_look_like_one_number(self):
        lengths = np.array([32, 128])
        inputs = random_inputs(batch=2, queries=128, keys=128)
        right = attend(inputs, np.arange(128) < lengths[:, None, None, None])
        self.capture(only(right), causal=False, lengths=lengths, alibi_slopes=None)
        case = self.result("--mask padding")["case"]
        assert (case["mask"], case["lengths"]) == ("padding", [32, 128])

    def test_shards_without_torch_distributed_are_not_silently_taken_as_whole(self):
        with pytest.warns(UserWarning, match="taken as the whole sequence"):
            self.capture(RIGHT, shards="zigzag")
        self.result()

    def test_any_strides_and_bf16_are_saved_as_they_are(self):
        x = np.asfortranarray(RIGHT["q"].astype(bfloat16))
        tensors = {"q": x, "k": x[:, ::-1], "v": x[:, :, :1], "out": RIGHT["out"].astype(">f4")}
        self.capture(tensors)
        saved = load_tensors(self.folder / "dump/rank0.safetensors")
        assert saved["q"].dtype == bfloat16
        assert all(np.array_equal(saved[name], tensors[name]) for name in tensors)

    def test_a_later_call_replaces_an_earlier_one_and_nothing_else(self):
        folder = self.folder / os.fsdecode(b"caf\xe9")
        for tensors in (attend(random_inputs()), only(RIGHT)):
            ringbench.capture(folder, **tensors, causal=True)
        assert judged(ringbench.check(folder).json["results"][0]) == ["out", "lse"]
        assert os.listdir(folder) == ["rank0.safetensors"]
        for content in (b"", b"notes", safetensors_bytes(RIGHT)):
            (folder / "rank0.safetensors").write_bytes(content)
            with pytest.raises(FileExistsError, match="not a capture"):
                ringbench.capture(folder, **RIGHT)
            assert (folder / "rank0.safetensors").read_bytes() == content

    @pytest.mark.parametrize(
        ("settings", "phrase"),
        [
            ({"layout": "thd"}, r"shape \[1, 24, 4, 8\]"),
            ({"layout": "hbsd"}, "use one of bshd"),
            ({"shards": "round"}, "use one of ring"),
            ({"window_size": 8}, "pass a pair"),
            ({"causal_align": "left"}, "use one of bottom-right"),
            ({"kv_dtype": "fp8_e5m2"}, "use 'fp8' for e4m3"),
            ({"documents": 24}, "an integer for each document"),
            ({"lengths": [1.5]}, "an integer for each"),
            ({"is_causal": True}, "is_causal=True, which is neither"),
            ({"group": "cp"}, "not initialised"),
            ({"position_ids": [[1], [1, 2]]}, "not an array of numbers"),
            ({"attn_mask": np.zeros(2, complex)}, "dtype complex128"),
        ],
    )
    def test_what_cannot_be_recorded_is_an_error(self, settings, phrase):
        with pytest.raises((TypeError, ValueError), match=phrase):
            self.capture(RIGHT, **settings)
        assert not (self.folder / "dump").exists()
