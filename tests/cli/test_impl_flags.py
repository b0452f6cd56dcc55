"""--impl on the command line, as far as that needs no PyTorch: its cases, and what is refused."""

import json

import pytest
from harness import ROOT, CliTest

FUNCTIONS = "def attention(q, k, v): ...\ndef other(q, k, v): ...\n"


class ImplFlagsTest(CliTest):
    @pytest.fixture(autouse=True)
    def functions(self, scratch_folder):
        for name in ("a.py", "b.py"):
            self.write(name, FUNCTIONS)

    def listed(self, command, *keys):
        """These fields of each case of a dry run. It has an interpreter that cannot be started."""
        words = command.split() if isinstance(command, str) else command
        out, _ = self.run_command([*words, "--dry-run", "--json", "-"], RINGBENCH_PYTHON="/absent")
        cases = [result["case"] for result in json.loads(out)["results"]]
        if len(keys) == 1:
            return [case[keys[0]] for case in cases]
        return [tuple(case[key] for key in keys) for case in cases]


class Cases(ImplFlagsTest):
    def test_validate_runs_only_the_functions_on_the_counts_that_were_given(self):
        command = "validate --impl a.py,b.py:other,Torch --ranks 2,3"
        names = ("a.py", "b.py:other", "torch")
        expected = [(name, name, ranks, 384) for name in names for ranks in (2, 3)]
        assert self.listed(command, "impl", "algorithm", "ranks", "seq_len") == expected

    def test_a_function_runs_once_however_it_is_spelt(self):
        command = "validate --impl a.py,./a.py,a.py:attention,a.py:other,torch,TORCH --ranks 2"
        assert self.listed(command, "impl") == ["a.py", "a.py:other", "torch"]

    def test_given_algorithms_get_the_functions_problem(self):
        found = self.listed(
            "validate --impl a.py --algorithm zigzag", "algorithm", "impl", "seq_len"
        )
        assert found == [("a.py", "a.py", 384), ("zigzag", None, 384)]

    @pytest.mark.parametrize(
        ("flags", "algorithms"),
        [
            ("", ["ring", "striped"]),
            ("--backward", ["ring", "striped"]),
            ("--query-len 1", ["tree"]),
            ("--strided", []),
            ("--algorithm none", []),
            ("--algorithm ulysses,naive", ["ulysses", "naive"]),
        ],
    )
    def test_a_sweep_adds_the_algorithms_that_solve_the_same_problem(self, flags, algorithms):
        command = f"sweep --impl a.py --ranks 1 --seq-len 64 {flags}"
        assert self.listed(command, "algorithm") == ["a.py", *algorithms]

    def test_an_algorithms_options_do_not_multiply_a_function(self):
        command = "validate --impl a.py --algorithm hybrid --ulysses-size 2,4 --layout bhsd,sbhd"
        found = self.listed(command, "impl", "ulysses_size", "layout")
        assert [case for case in found if case[0]] == [("a.py", None, "bshd")]
        assert len(found) == 5
        _, err = self.run_command(f"{command} --dry-run")
        assert "--layout applies only to" in err
        assert "--ulysses-size applies only to" in err

    def test_a_path_may_hold_commas_and_an_algorithms_name(self):
        for name in ("x,y.py", "ring"):
            self.write(name, FUNCTIONS)
        command = "validate --impl a.py,x,y.py:other,ring --algorithm ring --ranks 2"
        assert self.listed(command, "algorithm") == ["a.py", "x,y.py:other", "./ring", "ring"]

    def test_a_path_in_a_suite_is_relative_to_the_suite(self):
        (self.folder / "x,y").mkdir()
        self.write("x,y/a.py", FUNCTIONS)
        self.write("x,y/s.json", {"impl": ["a.py", "torch", "a.py:other"], "ranks": 2})
        found = self.listed("validate --config x,y/s.json", "impl")
        assert found == ["x,y/a.py", "torch", "x,y/a.py:other"]
        assert self.listed("validate --config x,y/s.json --impl a.py", "impl") == ["a.py"]


class Conformance(ImplFlagsTest):
    FIELDS = ("impl", "ranks", "seq_len", "heads", "kv_heads", "mask", "window", "backward")

    @pytest.mark.parametrize(
        "flags",
        [
            "",
            "--seed 3 --pattern random --timeout 9 --allow 16-bit-sums --rows all --no-shrink",
            "--algorithm none --device cpu",
        ],
    )
    def test_it_runs_unless_a_flag_describes_a_case(self, flags):
        suite = ROOT / "configs/suites/conformance.json"
        expected = self.listed(["validate", "--impl", "a.py", "--config", suite], *self.FIELDS)
        assert len(expected) > 10
        self.write("conformance", {"ranks": 1})
        assert self.listed(f"validate --impl a.py {flags}", *self.FIELDS) == expected

    @pytest.mark.parametrize(
        "flag", ["--ranks 4", "--causal", "--backward", "--save o.safetensors"]
    )
    def test_one_such_flag_gives_one_case(self, flag):
        assert self.listed(f"validate --impl a.py {flag}", "ranks", "seq_len") == [(4, 384)]

    def test_each_function_gets_the_whole_suite_in_turn(self):
        alone = [self.listed(f"validate --impl {name}", *self.FIELDS) for name in ("b.py", "a.py")]
        assert self.listed("validate --impl b.py,a.py", *self.FIELDS) == alone[0] + alone[1]

    def test_it_holds_nothing_that_a_function_must_have_been_written_for(self):
        """A function that takes `case` or `**kwargs` would be given such cases, and blamed."""
        off = {
            **dict.fromkeys(["window_size", "chunk", "block_causal", "query_documents"]),
            "causal_align": "bottom-right",
            "latent": False,
        }
        assert set(self.listed("validate --impl a.py", *off)) == {tuple(off.values())}
        assert "fp8" not in self.listed("validate --impl a.py", "kv_dtype")

    def test_a_flag_beside_it_wins(self):
        found = self.listed("validate --impl a.py --config conformance --ranks 2", "ranks")
        assert len(found) > 10
        assert set(found) == {2}


class Refusals(ImplFlagsTest):
    @pytest.mark.parametrize(
        ("command", "phrase"),
        [
            ("validate --impl absent.py", "no such file"),
            ("validate --impl troch", "did you mean torch?"),
            ("validate --impl zigzag", "use --algorithm zigzag"),
            ("validate --impl a.py,,b.py", "empty item"),
            ("validate --impl a.py --inject drop-block", "--inject plants a fault"),
            ("validate --impl a.py --self-test", "does not go with --impl"),
            ("sweep --impl a.py --rehearse", "does not go with --impl"),
            ("validate --impl a.py --transport gloo --device cuda", "needs --device cpu"),
            ("validate --impl a.py --algorithm none,ring", "not part of a list"),
            ("validate --impl a.py --allow anything", "--allow"),
            ("validate --python python3", "add --impl"),
            ("validate --no-shrink", "add --impl"),
            ("sweep --allow 16-bit-sums", "never loosens ringbench's own algorithms"),
            ("sweep --algorithm none", "without --impl"),
            ("plan --algorithm none", "without --impl"),
            ("validate --transport gloo", "only for --impl"),
            ("doctor --transport gloo", "only for --impl"),
        ],
    )
    def test_a_flag_that_makes_no_sense_is_refused_with_the_reason(self, command, phrase):
        self.refused(command, phrase)

    @pytest.mark.parametrize(
        "flag",
        ["--breakdown", "--trace t.json", "--kernel portable", "--transport shm", "--nccl x"],
    )
    def test_a_flag_of_the_algorithms_says_so_and_needs_one(self, flag):
        said = f"{flag.split()[0]} applies only to ringbench's own algorithms"
        self.refused(f"sweep --impl a.py --algorithm none {flag}", said, "none runs")
        assert said in self.run_command(f"sweep --impl a.py --dry-run {flag}")[1]

    @pytest.mark.parametrize("output", ["--json", "--save", "--save-inputs"])
    def test_no_output_replaces_the_function_or_the_interpreter(self, output):
        # Any output may replace an empty file, so only being an input protects these two.
        for name in ("empty.py", "python"):
            self.write(name, "")
        for name in ("empty.py", "python"):
            command = f"validate --impl empty.py:f --python ./python {output} {name}"
            self.refused(command, "which is an input")

    def test_algorithms_do_not_run_for_a_function_that_cannot(self):
        command = "sweep --impl a.py --layer --ranks 1 --seq-len 32 --json r.json --device cpu"
        _, err = self.run_command(command, 2)
        assert "no case of 'a.py' can run" in err
        results = json.loads((self.folder / "r.json").read_text())["results"]
        assert [result["status"] for result in results] == ["skipped"]

    def test_gradients_of_a_dout_that_fp16_rounds_to_zero_do_not_pass(self):
        flags = "--algorithm ring --ranks 2 --seq-len 8 --backward --dout-scale 1e-9"
        self.refused(f"validate {flags} --dtype fp16", "vanishes in fp16")
        self.passes(flags)

    def test_no_skip_fails_for_a_case_that_no_function_can_run(self):
        command = "validate --impl a.py --packing separate,kvpacked --dry-run"
        self.run_command(command)
        assert "the run skipped 1 case" in self.run_command(f"{command} --no-skip", 1)[1]
