"""compare: what is a regression, what is only noise, and what could not be judged."""

import itertools
import json
import re
import shutil
import statistics
from pathlib import Path

import pytest
from harness import CliTest
from saved_results import HOSTILE, SHOWN, document, result, steady


def sweep(*times):
    return [result(steady(time), seq_len=1024 << i) for i, time in enumerate(times)]


def killed(results):
    return document(results, complete=False)


def dry_run(results):
    return killed([result(status="skipped", **r["case"]) for r in results])


def doubts(changes):
    return [(e["case"] and e["case"]["seq_len"], e["reason"]) for e in changes["inconclusive"]]


class CompareTest(CliTest):
    def save(self, name, results):
        return self.write(name, results if isinstance(results, dict) else document(results))

    def compare(self, old, new, code=0, flags=""):
        self.save("old.json", old)
        self.save("new.json", new)
        return self.report(f"compare old.json new.json {flags}", code)

    def compare_folders(self, old, new, code=0):
        for name, runs in (("old", old), ("new", new)):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir()
            for i, results in enumerate(runs):
                self.save(f"{name}/{i}.json", results)
        return self.report("compare old new", code)

    def summary(self, code=0):
        """What the last comparison of two files prints, as one line."""
        return " ".join(self.run_command("compare old.json new.json", code)[0].split())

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
            both = [*broken, result(ranks=2)]
            assert self.verdicts(both, both) == ["still not passing", "still passing"]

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


class Inconclusive(CompareTest):
    WIDE = (8, 9, 9.5, 10, 11, 12, 14)

    def unsteady(self, factor):
        return [result([factor * sample for sample in self.WIDE])]

    def test_a_slowdown_past_the_threshold_but_within_the_noise(self):
        changes = self.compare(self.unsteady(1), self.unsteady(1.2), 4)
        assert doubts(changes) == [(1024, "slower within the noise")]
        assert changes["inconclusive"][0]["ratio"] == pytest.approx(1.2)
        assert changes["regressions"] == 0
        out = self.summary(4)
        assert "too close to call: INCONCLUSIVE" in out
        assert "ring, 1 rank, 1k tokens: 1.20x the old time" in out
        assert "by turns" in out
        assert "No regression" not in out
        assert doubts(self.compare(self.unsteady(1), self.unsteady(1.2), 0, "--threshold 25")) == []
        assert doubts(self.compare(self.unsteady(1.2), self.unsteady(1))) == []

    @pytest.mark.parametrize("status", ["pass", "fail"])
    def test_the_case_at_which_the_old_run_broke(self, status):
        old = killed([*sweep(10), result(status="error", seq_len=2048)])
        new = [*sweep(10), result(status=status, seq_len=2048)]
        assert doubts(self.compare(old, new, 4)) == [(2048, "missing from an incomplete old run")]

    def test_the_limit_on_files_is_for_each_side(self):
        runs = [sweep(10)] * 130
        assert doubts(self.compare_folders(runs, runs)) == []

    def test_a_regression_comes_first_and_the_doubts_are_still_listed(self):
        changes = self.compare(sweep(10, 40), killed(sweep(20)), 1)
        assert doubts(changes) == [(2048, "missing from an incomplete new run")]

    @pytest.mark.parametrize(
        ("partial", "missing"),
        [
            (killed(sweep(10)), [2048, 4096]),
            (killed([]), [1024, 2048, 4096]),
            (dry_run(sweep(10, 40, 160)), [1024, 2048, 4096]),
        ],
        ids=["killed", "killed at once", "dry run"],
    )
    def test_cases_that_an_incomplete_run_lacks(self, partial, missing):
        whole = sweep(10, 40, 160)
        for old, new, side in ((whole, partial, "new"), (partial, whole, "old")):
            reason = f"missing from an incomplete {side} run"
            assert doubts(self.compare(old, new, 4)) == [(length, reason) for length in missing]
            out = self.summary(4)
            assert f"Inconclusive: {reason}" in out
            assert "Repeat that run to its end." in out
            assert "No regression" not in out

    def test_a_complete_run_may_have_fewer_cases(self):
        changes = self.compare(sweep(10, 40, 160), sweep(10))
        assert (len(changes["only_old"]), changes["inconclusive"]) == (2, [])
        assert "of 5% in the 1 of 3 cases that could be compared." in self.summary()

    def test_an_incomplete_run_that_lacks_nothing_that_passed_is_judged(self):
        self.compare([*sweep(10), result(status="fail", ranks=2)], killed(sweep(10)))
        self.compare(killed(sweep(10, 40)), sweep(10))

    def test_two_runs_that_stopped_at_the_same_case(self):
        changes = self.compare(killed(sweep(10)), killed(sweep(10)), 4)
        assert doubts(changes) == [(None, "no run finished")]
        assert "cases that neither side reached" in self.summary(4)
        self.compare(dry_run(sweep(10)), dry_run(sweep(10)), 2)

    def test_a_case_that_a_folder_s_killed_run_lacks_is_judged_from_the_others(self):
        old = [sweep(10, 40)]
        self.compare_folders(old, [killed(sweep(10)), sweep(10, 40)])
        for other in (killed(sweep(10)), dry_run(sweep(10, 40))):
            changes = self.compare_folders(old, [other, sweep(10)], 4)
            assert doubts(changes) == [(2048, "missing from an incomplete new run")]

    def test_a_time_that_was_not_taken_again(self):
        assert doubts(self.compare(sweep(10), [result()], 4)) == [(1024, "no longer timed")]
        for new in ([result()], sweep(10)):
            assert self.verdicts([result()], new) == ["still passing"]
            assert self.summary().endswith("No regression. No times were compared.")
        self.compare([*sweep(10), result(ranks=2)], [*sweep(10), result(steady(5), ranks=2)])
        assert self.summary().endswith("of 5%. Times were compared for 1 case.")

    @pytest.mark.parametrize("status", ["fail", "error", "skipped"])
    def test_results_in_which_nothing_passes(self, status):
        broken = [result(status=status, reason="it is off")]
        assert doubts(self.compare(broken, broken, 4)) == [(1024, "passes on neither side")]

    def test_a_new_case_that_fails_is_said_to(self):
        self.compare(sweep(10), [*sweep(10), result(status="fail", reason="it is off", ranks=2)])
        assert "2 ranks, 1k tokens, which does not pass: it is off" in self.summary()

    def test_a_failure_in_one_old_run_excuses_nothing(self):
        failed = [result(status="fail")]
        old = [sweep(10), failed]
        self.compare_folders(old, [sweep(10)])
        assert self.compare_folders(old, [sweep(20)], 1)["comparisons"][0]["verdict"] == "slower"
        assert doubts(self.compare_folders(old, [[result()]], 4)) == [(1024, "no longer timed")]
        changes = self.compare_folders(old, [failed], 4)
        assert doubts(changes) == [(1024, "failed in some old runs too")]


class Noise(CompareTest):
    def test_samples_that_overlap_or_are_too_few_decide_nothing(self):
        wide = [8, 9, 9.5, 10, 11, 12, 14]
        for old in (wide, [10]):
            new = [1.2 * sample for sample in old]
            assert self.verdicts([result(old)], [result(new)], 4) == ["too close to call"]
            new = [2 * sample for sample in old]
            assert self.verdicts([result(old)], [result(new)], 1) == ["slower"]
        assert "Noise could hide" in self.run_command("compare old.json new.json", 1)[0]

    def test_a_slowdown_is_excused_only_if_the_machine_slowed_too(self):
        def timed(time, limit, **case):
            return [result(steady(time), timing={"share_of_limit": 1 / time / limit}, **case)]

        assert self.verdicts(timed(10, 1), timed(13, 0.9), 4) == ["too close to call"]
        assert self.verdicts(timed(10, 1), timed(40, 0.26), 4) == ["too close to call"]
        assert self.verdicts(timed(10, 1), timed(13, 0.999), 1) == ["slower"]
        assert self.verdicts(timed(10, 1), timed(25, 0.9), 1) == ["slower"]
        # Another instruction set has another limit, which says nothing of the machine's state.
        other = timed(20, 0.5, kernel="portable")
        assert self.verdicts(timed(10, 1), other, 1) == ["slower"]

    @pytest.mark.parametrize("time", [0.02, 1, 50])
    @pytest.mark.parametrize(
        ("case", "factor", "code"),
        [
            ({}, 1.1, 4),
            ({}, 1.3, 1),
            ({"ranks": 2}, 1.4, 4),
            ({"threads": 2}, 1.4, 4),
            ({"ranks": 2}, 1.7, 1),
            ({"ranks": 2, "device": "cuda"}, 1.1, 1),
        ],
    )
    def test_a_cpu_with_no_limit_measured_may_be_disturbed_unseen(self, time, case, factor, code):
        sides = [[result(steady(t), algorithm="tree", **case)] for t in (time, factor * time)]
        self.compare(*sides, code)

    def test_repeats_that_agree_rule_out_an_unseen_disturbance(self):
        def runs(*times):
            return [[result(steady(time), algorithm="tree", ranks=2)] for time in times]

        self.compare_folders(runs(*[10] * 5), runs(*[13] * 5), 1)
        self.compare_folders(runs(10, 10, 10, 10, 13), runs(*[13] * 5), 4)

    def test_samples_that_spread_widen_the_margins_of_steady_cases(self):
        wide = [result([8, 9, 9.5, 10, 11, 12, 14], ranks=ranks) for ranks in (2, 4)]
        self.compare(sweep(10) + wide[:1], sweep(13) + wide[:1], 1)
        self.compare(sweep(10) + wide, sweep(13) + wide, 4)

    def test_cases_that_scatter_widen_each_other_s_margins(self):
        times = [8.8, 9.1, 9.4, 9.7, 10, 10.3, 10.6, 10.9, 11.2]
        assert set(self.verdicts(sweep(*[10] * 9), sweep(*times), 4)) == {"too close to call"}

    @pytest.mark.parametrize(
        ("times", "code", "verdict", "median"),
        [
            ((16, 10.1, 10), 0, "too close to call", 10.1),
            ((11, 11.1, 12), 1, "slower", 11.1),
            ((9, 9.1, 12), 0, "faster", 9.1),
            ((11, 13), 4, "too close to call", 12),
            ((10, 10, 17, 17, 17), 4, "too close to call", 17),
        ],
    )
    def test_a_folder_is_judged_by_its_typical_run(self, times, code, verdict, median):
        old = [sweep(10), sweep(10.1), sweep(15)]
        (change,) = self.compare_folders(old, map(sweep, times), code)["comparisons"]
        assert (change["verdict"], change["old"]["runs"]) == (verdict, 3)
        assert change["new"]["median_ms"] == pytest.approx(median)
        assert change["ratio"] == pytest.approx(median / 10.1)

    def test_disturbed_old_runs_do_not_hide_a_slowdown(self):
        changes = self.compare_folders(map(sweep, (10, 10, 15, 15, 15)), [sweep(15)] * 5, 4)
        assert doubts(changes) == [(1024, "slower only in the fastest run")]

    def test_a_failure_in_any_new_run_counts(self):
        changes = self.compare_folders([sweep(10)], [sweep(10), [result(status="fail")]], 1)
        assert changes["comparisons"][0]["verdict"] == "stopped passing"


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
        runs = self.RECORDED["runs"]
        looks_slower = any(
            statistics.median(b) > 1.05 * statistics.median(a)
            for (_, a), (_, b) in zip(runs[old], runs[new])
        )
        self.compare(self.recorded(old), self.recorded(new), 4 if looks_slower else 0)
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
