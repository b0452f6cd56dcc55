import pytest
from harness import BUILD, ROOT, CliTest, strict_json

CASE = "--heads 1 --head-dim 32 --samples 2 --pattern random"


class Explaining:
    def test_a_trace_has_a_compute_and_a_transfer_track_for_each_rank(self):
        self.run_command(f"sweep {CASE} --algorithm striped --ranks 3 --seq-len 99 --trace t.json")
        events = strict_json((self.folder / "t.json").read_text())["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        assert sorted(names.values()) == ["compute"] * 3 + ["transfer"] * 3
        for thread, name in names.items():
            slices = [e for e in events if e["ph"] == "X" and e["tid"] == thread]
            steps = ["step 0", "step 1"] + (["step 2"] if name == "compute" else [])
            assert [e["name"] for e in slices] == steps
            for before, after in zip(slices, slices[1:]):
                assert before["ts"] + before["dur"] <= after["ts"] + 1e-6

    def test_a_breakdown_has_each_ranks_parts_and_a_sentence(self):
        flags = f"sweep {CASE} --algorithm ring,tree --ranks 1,2 --seq-len 64 --breakdown"
        out, _ = self.run_command(f"{flags} --json r.json")
        assert out.count("Bound by") + out.count("Unexplained:") == 4
        for result in strict_json((self.folder / "r.json").read_text())["results"]:
            breakdown, ranks = result["timing"]["breakdown"], result["case"]["ranks"]
            assert len(breakdown["ranks"]) == ranks
            assert (breakdown["transfer_ms"] > 0) == (ranks > 1)
            assert breakdown["compute_ms"] == max(r["compute_ms"] for r in breakdown["ranks"])


class ImpossibleFigures(CliTest):
    def disturbed_sweep(self, runs):
        """The first `runs` timings on one rank come out a thousand times too long."""
        case = "--device cpu --algorithm zigzag --ranks 1,2 --heads 1 --head-dim 16 --seq-len 4k"
        out, _ = self.run_command(
            f"sweep {case} --samples 3 --timeout 1e6 --json r.json",
            LD_PRELOAD=BUILD / "libfast_clock.so",
            FAST_CLOCK_RUNS=runs,
        )
        assert (self.folder / "one-rank-runs").read_text() == "xx"
        results = strict_json((self.folder / "r.json").read_text())["results"]
        return out, *(result["timing"] for result in results)

    def test_a_disturbed_baseline_is_timed_again(self):
        _, baseline, sharded = self.disturbed_sweep(runs=1)
        assert sharded["efficiency"] < 30
        assert sharded["speedup"] == pytest.approx(baseline["median_ms"] / sharded["median_ms"])

    def test_what_stays_impossible_is_said_to_be(self):
        out, _, sharded = self.disturbed_sweep(runs=2)
        assert "above ceiling" in out
        assert "Figures not to be trusted" in out
        assert "above the plan's ceiling" in sharded["impossible_figures"][0]

    def test_a_report_marks_them(self):
        saved = strict_json((ROOT / "tests/cli/released/96ece24/sweep.json").read_text())
        timings = [r["timing"] for r in saved["results"] if r["case"]["ranks"] == 2]
        for share, marked in ((0.5, False), (1.25, True)):
            for result in saved["results"]:
                result["timing"].update(efficiency=0.4, share_of_limit=0.4)
            timings[0].update(efficiency=share, share_of_limit=share)
            page, _ = self.run_command(f"report {self.write('r.json', saved)} --markdown -")
            assert ("Figures not to be trusted" in page) == marked
            assert ("above ceiling, above peak" in page) == marked


class OnTheCpu(Explaining, CliTest):
    def test_the_doctor_measures_a_profile(self):
        profile = self.report("doctor", code=1)["profile"]
        assert (profile["device"], profile["source"]) == ("cpu", "measured")
        assert list(profile["links"]) == ["ring", "all_gather", "all_to_all", "all_reduce"]
        for link in profile["links"].values():
            assert min(link["latency_us"], link["gb_per_s"]) > 0
        assert profile["attention"]["forward"]["tflops"] > 0
        assert profile["attention"]["decode"]["gb_per_s"] > 0
