"""sweep --impl, the commands that read its results, and the exit codes of runs with functions."""

import contextlib
import copy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from captures import metadata_of
from dense_attention import only, random_inputs
from harness import BUILD, strict_json
from impl_harness import ImplTest
from tensors import safetensors_bytes

FUNCTIONS = Path(__file__).with_name("small_functions.py")
SHAPE = "--heads 2 --head-dim 16 --seq-len 32 --device cpu"
RIGHT, SLOWER = "f.py", "f.py:twice"
WRONG, CRASHING = "f.py:sees_only_its_own_keys", "f.py:raises_on_the_last_rank"
DECLINING = """
    def supports(case):
        return "it needs a GPU"

    def attention(q, k, v): ...
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The text and the JSON of one sweep, which all the tests of its figures share."""
    with contextlib.ExitStack() as cleanups:
        test = ImplTest()
        test.folder, test.cleanups = tmp_path_factory.mktemp("sweep"), cleanups
        shutil.copy(FUNCTIONS, test.folder / "f.py")
        flags = "--ranks 1,2 --backward --samples 3 --threads 1 --no-shrink --allow 16-bit-sums"
        functions = f"{RIGHT},{SLOWER},{WRONG},{CRASHING}"
        out, _ = test.run_command(f"sweep --impl {functions} {SHAPE} {flags} --json r.json", 1)
        return out, strict_json((test.folder / "r.json").read_text())


def by_case(report):
    return {(r["case"]["algorithm"], r["case"]["ranks"]): r for r in report["results"]}


class Figures(ImplTest):
    def test_only_what_is_right_is_timed_beside_the_algorithms(self, sweep):
        out, report = sweep
        results = by_case(report)
        failures = {(WRONG, 2): "fail", (CRASHING, 1): "error", (CRASHING, 2): "error"}
        names = (RIGHT, SLOWER, WRONG, CRASHING, "ring", "striped")
        assert list(results) == [(name, ranks) for name in names for ranks in (1, 2)]
        for case, result in results.items():
            assert result["status"] == failures.get(case, "pass")
            assert case[0] in out
            if case in failures:
                assert result["timing"] is None
            else:
                assert len(result["timing"]["samples_ms"]) == 3
        assert report["complete"]
        assert {"python", "torch"} <= set(report["context"]["libraries"])

    def test_a_speedup_is_against_the_same_function_on_one_rank(self, sweep):
        results = by_case(sweep[1])
        for name in (RIGHT, SLOWER, "ring"):
            one, two = (results[name, ranks]["timing"] for ranks in (1, 2))
            assert one["speedup"] == 1
            assert two["speedup"] == pytest.approx(one["median_ms"] / two["median_ms"], rel=1e-3)
            assert two["efficiency"] == pytest.approx(two["speedup"] / 2, rel=1e-3)

    def test_functions_and_algorithms_compete_for_the_best(self, sweep):
        report = sweep[1]
        (recommendation,) = report["recommendations"]
        timed = [r for r in report["results"] if r["timing"] and not r["case"]["oversubscribed"]]
        fastest = min(result["timing"]["median_ms"] for result in timed)
        assert recommendation["best"]["median_ms"] == fastest

    def test_allow_loosens_only_the_functions(self, sweep):
        for result in sweep[1]["results"]:
            allowed = ["16-bit-sums"] if result["case"]["impl"] else []
            assert result["case"].get("allow", []) == allowed


class Readers(ImplTest):
    def compare(self, old, new, code):
        self.write("old.json", old)
        self.write("new.json", new)
        return self.report("compare old.json new.json", code)

    def test_a_sweep_is_no_regression_from_itself_however_the_path_is_spelt(self, sweep):
        new = copy.deepcopy(sweep[1])
        for result in new["results"]:
            if result["case"]["impl"] == RIGHT:
                result["case"] |= dict.fromkeys(("impl", "algorithm"), "./f.py:attention")
        changes = self.compare(sweep[1], new, 0)
        assert len(changes["comparisons"]) == len(new["results"])
        assert changes["warnings"] == []

    @pytest.mark.parametrize(
        ("outcome", "status"),
        [("wrong", "fail"), ("crashed", "error"), ("hung", "error"), ("unsupported", "skipped")],
    )
    def test_a_case_that_was_right_and_is_no_longer_is_a_regression(self, sweep, outcome, status):
        new = copy.deepcopy(sweep[1])
        by_case(new)[RIGHT, 2].update(outcome=outcome, status=status, timing=None, checks=[])
        changes = self.compare(sweep[1], new, 1)["comparisons"]
        assert [c["case"]["impl"] for c in changes if c["regression"]] == [RIGHT]

    @pytest.mark.parametrize("renamed", [[RIGHT, SLOWER, WRONG, CRASHING], [RIGHT]])
    def test_nothing_else_answers_for_a_function_with_another_name(self, sweep, renamed):
        new = copy.deepcopy(sweep[1])
        for result in new["results"]:
            if (name := result["case"]["impl"]) in renamed:
                result["case"] |= dict.fromkeys(("impl", "algorithm"), f"new-{name}")
        (doubt,) = self.compare(sweep[1], new, 4)["inconclusive"]
        assert doubt["reason"] == "a function was not compared"

    def test_a_function_may_be_added_or_dropped(self, sweep):
        fewer = copy.deepcopy(sweep[1])
        fewer["results"] = [r for r in fewer["results"] if r["case"]["impl"] != SLOWER]
        assert len(self.compare(sweep[1], fewer, 0)["only_old"]) == 2
        assert len(self.compare(fewer, sweep[1], 0)["only_new"]) == 2

    def test_a_looser_verdict_is_a_warning(self, sweep):
        old = copy.deepcopy(sweep[1])
        for result in old["results"]:
            result["case"]["allow"] = []
        (warning,) = self.compare(old, sweep[1], 0)["warnings"]
        assert warning == "--allow differs: 'unset' before, and '16-bit-sums' now"

    def test_another_pytorch_is_a_warning_only_if_a_function_is_compared(self, sweep):
        new = copy.deepcopy(sweep[1])
        new["context"]["libraries"]["torch"] = "9.9"
        (warning,) = self.compare(sweep[1], new, 0)["warnings"]
        assert warning.startswith("torch differs")
        assert warning.endswith("'9.9' now")
        new["results"] = [result for result in new["results"] if not result["case"]["impl"]]
        assert self.compare(sweep[1], new, 0)["warnings"] == []

    def test_advise_takes_no_functions_time_for_an_algorithms(self, sweep):
        own = copy.deepcopy(sweep[1])
        own["results"] = [result for result in own["results"] if not result["case"]["impl"]]
        advice = []
        for report in (sweep[1], own):
            self.write("r.json", report)
            command = "advise 2 32 --heads 2 --head-dim 16 --results r.json"
            advice.append(self.report(command)["recommendations"])
        assert advice[0] == advice[1]


class ExitCodes(ImplTest):
    @pytest.fixture(autouse=True)
    def functions(self, scratch_folder):
        shutil.copy(FUNCTIONS, self.folder / "f.py")
        self.write_module("declining.py", DECLINING)

    def test_a_function_with_no_case_judged_is_not_a_success(self):
        command = f"validate --impl {RIGHT},declining.py --algorithm ring --ranks 1 {SHAPE}"
        _, err = self.run_command(f"{command} --json r.json", 2)
        assert "no case of 'declining.py' can run" in err
        assert "it needs a GPU" in err
        results = strict_json((self.folder / "r.json").read_text())["results"]
        assert [result["status"] for result in results] == ["pass", "skipped", "pass"]

    def test_a_command_repeats_a_flag_that_overrode_a_capture(self):
        # It crashes only on these inputs, so the smallest case keeps them.
        self.write("g.py", "def attention(q, k, v):\n    assert q.any()\n    return q\n")
        tensors = only(random_inputs(), "qkv")
        tensors["q"] *= 0
        metadata = metadata_of(0, 1, mask="none")
        self.write("c.safetensors", safetensors_bytes(tensors, metadata))
        command = "validate --impl g.py --inputs c.safetensors --ranks 1 --mask causal"
        (result,) = self.report(command, 3)["results"]
        for words in ("--inputs c.safetensors", "--mask causal"):
            assert words in result["smallest"]["command"]

    def test_a_crash_exits_3_and_its_command_runs_just_that_case_in_a_shell(self):
        name = "-it's $(touch x), `a`;\n.py"
        shutil.copy(FUNCTIONS, self.folder / name)
        self.write("r.json", self.report(f"validate {SHAPE} --ranks 1 --algorithm ring"))
        flags = f"{SHAPE} --ranks 1 --timeout 50 --allow 16-bit-sums --json r.json"
        functions = f"--impl={name}:raises_on_the_last_rank,declining.py"
        self.run_command(["sweep", functions, "--python", sys.executable, *flags.split()], 3)
        crashed = strict_json((self.folder / "r.json").read_text())["results"][0]
        command = crashed["smallest"]["command"]
        for words in ("--pattern ", "--timeout 50", "--allow 16-bit-sums", "--device cpu"):
            assert words in command

        # Only --python names an interpreter here.
        script = f"PATH={shlex.quote(str(BUILD))}:$PATH; {command} --no-shrink --json -"
        rerun = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env={"PATH": "/usr/bin:/bin", "RINGBENCH_PYTHON": "/absent"},
            capture_output=True,
            text=True,
            check=False,
        )
        assert rerun.returncode == 3, rerun.stderr
        (result,) = strict_json(rerun.stdout)["results"]
        assert result["outcome"] == "crashed"
        assert crashed["smallest"]["case"].items() <= result["case"].items()
        assert not (self.folder / "x").exists()
