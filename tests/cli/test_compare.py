"""compare: what is a regression, and what is only noise."""

import itertools
import json
import re
import statistics
from pathlib import Path

import pytest
from harness import CliTest
from saved_results import HOSTILE, SHOWN, document, result, steady


def sweep(*times):
    return [result(steady(time), seq_len=1024 << i) for i, time in enumerate(times)]


class CompareTest(CliTest):
    def compare(self, old, new, code=0, flags=""):
        for name, results in (("old.json", old), ("new.json", new)):
            self.write(name, results if isinstance(results, dict) else document(results))
        return self.report(f"compare old.json new.json {flags}", code)

    def verdicts(self, *arguments):
        return [change["verdict"] for change in self.compare(*arguments)["comparisons"]]


class Verdicts(CompareTest):
    def test_each_case_is_faster_slower_or_too_close_to_call(self):
        changes = self.compare(sweep(10, 40, 160), sweep(8, 40.2, 176), 1)["comparisons"]
        found = [(c["verdict"], round(c["ratio"], 3), c["regression"]) for c in changes]
        expected = [("faster", 0.8, False), ("too close to call", 1.005, False)]
        assert found == [*expected, ("slower", 1.1, True)]
        out, err = self.run_command("compare old.json new.json", 1)
        assert re.search(r"4k +160 ms +176 ms +1\.10x +1\.02x +slower: REGRESSION", out)
        assert "1 regression at a threshold of 5%." in out
        assert err == ""

    @pytest.mark.parametrize(
        ("flags", "time", "code"),
        [
            ("", 10.4, 0),
            ("", 10.6, 1),
            ("--threshold 3", 10.4, 1),
            ("--threshold 25%", 12, 0),
            ("--threshold 15%", 12, 1),
        ],
    )
    def test_only_a_slowdown_past_the_threshold_fails(self, flags, time, code):
        assert self.verdicts(sweep(10), sweep(time), code, flags) == ["slower"]

    def test_a_threshold_that_is_likely_a_mistake_is_pointed_out_or_refused(self):
        self.write("old.json", document(sweep(10)))
        self.write("new.json", document(sweep(12)))
        err = self.run_command("compare old.json new.json --threshold 0.3", 1)[1]
        assert "0.3 is 0.3%; for 30%, give 30" in err
        for word in ("-1", "fast", "%", "nan"):
            self.refused(f"compare old.json new.json --threshold={word}", "--threshold")

    @pytest.mark.parametrize("slowed", [1, 6, 12])
    def test_a_slowdown_of_any_share_of_the_cases_is_seen(self, slowed):
        times = [12 if i < slowed else 10 + i / 500 for i in range(12)]
        assert self.compare(sweep(*[10] * 12), sweep(*times), 1)["regressions"] == slowed

    def test_a_case_that_stopped_passing_fails(self):
        for status in ("fail", "error", "skipped"):
            broken = [result(status=status, reason="it is off")]
            assert self.verdicts(sweep(10), broken, 1) == ["stopped passing"]
            assert "it is off" in self.run_command("compare old.json new.json", 1)[0]
            assert self.verdicts(broken, sweep(10)) == ["started passing"]
            assert self.verdicts(broken, broken) == ["still not passing"]
        assert self.verdicts(sweep(10), [result()]) == ["still passing"]

    def test_a_planted_fault_passes_by_being_caught(self):
        caught, missed = ([result(status=s, inject="mask-leak")] for s in ("fail", "pass"))
        assert self.verdicts(caught, caught) == ["still passing"]
        assert self.verdicts(caught, missed, 1) == ["stopped passing"]

    def test_cases_match_in_any_order_and_the_others_are_listed(self):
        old = [*sweep(10, 40), result(steady(5), window=7)]
        new = [result(steady(5), window=9), *reversed(sweep(10, 40))]
        new[1]["case"]["seed"] = 3
        changes = self.compare(old, new)
        assert [c["ratio"] for c in changes["comparisons"]] == [1, 1]
        assert [c["window"] for c in changes["only_old"] + changes["only_new"]] == [7, 9]
        out = self.run_command("compare old.json new.json")[0]
        assert re.search(r"only in the old results\n  ring, 1 rank, 1k tokens, window 7\n", out)
        assert re.search(r"only in the new results\n  ring, 1 rank, 1k tokens, window 9\n", out)
        assert len(self.compare(old[2:], new[:1], 2)["only_new"]) == 1

    def test_what_differs_between_the_machines_is_a_warning(self):
        there = document([result(steady(10), kernel="neon")], environment={"NCCL_ALGO": "Tree"})
        there["context"]["devices"] = [{"name": "Test GPU"}]
        self.compare(sweep(10), there)
        err = self.run_command("compare old.json new.json")[1]
        assert re.search("machines differ: 'Test CPU, 4 cores' before, and '1 x Test GPU", err)
        assert re.search("kernels differ: .*avx2.*neon", err)
        assert "NCCL_ALGO differs: 'unset' before, and 'Tree' now" in err

    def test_partial_results_are_compared_as_far_as_they_go(self):
        changes = self.compare(sweep(10, 40), document(sweep(20), complete=False), 1)
        assert (changes["complete"], len(changes["only_old"])) == (False, 1)
        assert "'new.json' is partial" in changes["warnings"][0]

    def test_text_from_a_file_cannot_drive_the_terminal(self):
        old = [result(algorithm=HOSTILE), result(algorithm=HOSTILE, ranks=2, inject=HOSTILE)]
        new = [result(algorithm=HOSTILE, status="fail", reason=HOSTILE, kernel=HOSTILE)]
        self.compare(old, document(new, cpu=HOSTILE, libraries={HOSTILE: HOSTILE}), 1)
        out, err = self.run_command("compare old.json new.json", 1)
        assert SHOWN in out
        assert not re.search("[\x1b\x9b\u202e]|\n# h", out + err)

    def test_the_output_is_never_an_input(self):
        self.compare(sweep(10), sweep(10))
        self.refused("compare old.json new.json --json ./new.json", "is an input")
        self.refused("compare old.json", "two files or folders")


class Noise(CompareTest):
    def test_samples_that_overlap_or_are_too_few_decide_nothing(self):
        wide = [8, 9, 9.5, 10, 11, 12, 14]
        for old in (wide, [10]):
            new = [1.2 * sample for sample in old]
            assert self.verdicts([result(old)], [result(new)]) == ["too close to call"]
            new = [2 * sample for sample in old]
            assert self.verdicts([result(old)], [result(new)], 1) == ["slower"]
        assert "Noise could hide" in self.run_command("compare old.json new.json", 1)[0]

    def test_a_slowdown_is_excused_only_if_the_machine_slowed_too(self):
        def timed(time, limit, **case):
            return [result(steady(time), timing={"share_of_limit": 1 / time / limit}, **case)]

        assert self.verdicts(timed(10, 1), timed(13, 0.9)) == ["too close to call"]
        assert self.verdicts(timed(10, 1), timed(40, 0.26)) == ["too close to call"]
        assert self.verdicts(timed(10, 1), timed(13, 0.999), 1) == ["slower"]
        assert self.verdicts(timed(10, 1), timed(25, 0.9), 1) == ["slower"]
        # Another instruction set has another limit, which says nothing of the machine's state.
        other = timed(20, 0.5, kernel="portable")
        assert self.verdicts(timed(10, 1), other, 1) == ["slower"]

    @pytest.mark.parametrize(
        ("old", "new", "device", "verdict"),
        [
            (1, 1.4, "cpu", "too close to call"),
            (1, 2, "cpu", "slower"),
            (0.01, 0.03, "cpu", "too close to call"),
            (0.01, 0.011, "cuda", "slower"),
        ],
    )
    def test_a_cpu_with_no_limit_measured_is_taken_to_be_disturbed(self, old, new, device, verdict):
        sides = [[result(steady(t), algorithm="tree", device=device)] for t in (old, new)]
        assert self.verdicts(*sides, int(verdict == "slower")) == [verdict]

    def test_cases_that_scatter_widen_each_other_s_margins(self):
        times = [8.8, 9.1, 9.4, 9.7, 10, 10.3, 10.6, 10.9, 11.2]
        assert set(self.verdicts(sweep(*[10] * 9), sweep(*times))) == {"too close to call"}

    def test_a_folder_is_judged_by_its_fastest_run_and_any_failure(self):
        def folder(name, *runs):
            (self.folder / name).mkdir()
            for i, results in enumerate(runs):
                self.write(f"{name}/{i}.json", document(results))

        folder("old", sweep(10), sweep(10.1), sweep(15))
        folder("same", sweep(16), sweep(10.1), sweep(10))
        folder("slow", sweep(11), sweep(11.1), sweep(12))
        folder("unsteady", sweep(11), sweep(13))
        folder("flaky", sweep(10), [result(status="fail")])
        for name, code, verdict in [
            ("same", 0, "too close to call"),
            ("slow", 1, "slower"),
            ("unsteady", 0, "too close to call"),
            ("flaky", 1, "stopped passing"),
        ]:
            (change,) = self.report(f"compare old {name}", code)["comparisons"]
            assert (change["verdict"], change["old"]["runs"]) == (verdict, 3)


class RecordedNoise(CompareTest):
    """Recorded runs of one build on a noisy machine."""

    RECORDED = json.loads(Path(__file__).with_name("noisy_runs.json").read_text())
    PAIRS = tuple(itertools.permutations(RECORDED["runs"], 2))

    def recorded(self, name, factor=1):
        results = []
        for case, (share, samples) in zip(self.RECORDED["cases"], self.RECORDED["runs"][name]):
            timing = {"share_of_limit": share and share / factor}
            results.append(result([factor * s for s in samples], timing=timing, **case))
        return results

    @pytest.mark.parametrize(("old", "new"), PAIRS)
    def test_only_a_real_slowdown_fails(self, old, new):
        self.compare(self.recorded(old), self.recorded(new))
        if old.startswith("idle") and new.startswith("idle"):
            self.compare(self.recorded(old), self.recorded(new, 2.5), 1)

    def test_the_samples_alone_would_have_raised_the_alarm(self):
        runs = self.RECORDED["runs"]
        deceptive = 0
        for old, new in self.PAIRS:
            deceptive += any(
                min(b) > 1.2 * statistics.median(a) and min(b) > max(a)
                for (_, a), (_, b) in zip(runs[old], runs[new])
            )
        assert deceptive > 10
