import re

import pytest
from harness import CliTest
from planted_faults import FAULTS, missed, self_test
from tensors import load_tensors

SMALL = "--heads 4 --kv-heads 2 --head-dim 16"


class SelfTest(CliTest):
    def test_every_fault_is_caught_at_1k_on_8_ranks(self):
        planted = self_test(self, "")
        assert missed(planted) == set()
        assert {r["case"]["ranks"] for r in planted.values()} == {8}
        assert "bf16-accumulator" in missed(planted, "caught_by_allclose")
        assert "zero-output" not in missed(planted, "caught_by_allclose")

    def test_above_32k_only_the_checked_rows_are_computed_and_allclose_goes_blind(self):
        planted = self_test(self, "--seq-len 33k --ranks 3")
        assert missed(planted) == set()
        assert all(r["case"]["only_checked_rows"] for r in planted.values())
        assert {"unweighted-merge", "window-edge"} <= missed(planted, "caught_by_allclose")

    def test_it_fails_when_a_fault_is_missed(self):
        out, _ = self.run_command("validate --self-test --ranks 3 --seq-len 64 --pattern random", 1)
        assert re.search(r"bf16-accumulator .* missed +MISSED", out)
        assert re.search(r"zero-output .* caught +caught +random", out)

    def test_it_fails_when_a_control_fails(self):
        out, _ = self.run_command(
            "validate --self-test --ranks 3 --seq-len 64 --atol 0 --rtol 0", 1
        )
        assert "Control (ring, 64): out (random): not allclose" in out

    def test_it_refuses_what_would_hide_a_fault(self):
        self.refused("validate --self-test --ranks 2", "--ranks 3 or more")
        self.refused("validate --self-test --seq-len 8", "--seq-len 32 or more")
        self.refused("validate --self-test --head-dim 7", "even --head-dim")
        self.refused("validate --self-test --mask none", "does not go with --mask")
        self.refused("validate --self-test --inject zero-output", "does not go with --inject")


class Injection(CliTest):
    def test_a_fault_is_caught_or_skipped_in_every_algorithm(self):
        needs = {
            "window-edge": {"window": 9},
            "window-right-edge": {"mask": "none", "window-size": [-1, 5]},
            "window-swapped": {"mask": "none", "window-size": [5, 2]},
            "runs-from-sequence": {"documents": [20, 23], "block-causal": 3},
            "runs-from-shard": {"chunk": 7},
            "chunk-as-window": {"chunk": 7},
            "causal-in-block": {"block-causal": 4},
            "other-alignment": {"query-len": 30},
            "aligned-to-sequence": {
                "documents": [20, 23],
                "query-documents": [9, 21],
                "query-len": 30,
            },
            "document-leak": {"documents": [20, 23]},
            "attend-padding": {"mask": "padding", "lengths": [43, 30]},
            "empty-lse-zero": {"window": 9},
            "sink-per-rank": {"sinks": True},
            "local-rotary": {"layer": True, "rotary": True},
            "dkv-not-returned": {"backward": True, "packing": "qkvpacked"},
            "block-lse-backward": {"backward": True, "layout": "bhsd"},
            "gradient-times-ranks": {"backward": True, "layout": "sbhd"},
        }
        needs |= {
            f: {"backward": True} for f in ("dq-factor", "dk-factor", "dv-factor", "lost-hop")
        }
        needs |= {f: {"kv-dtype": "fp8"} for f in FAULTS if "-scale" in f}
        needs |= {f: {"latent": True, "value-dim": 5} for f in FAULTS if f.startswith("latent-")}
        cases = [{"inject": fault, **needs.get(fault, {})} for fault in FAULTS]
        cases.append({"inject": "empty-lse-zero", "window": 9, "query-len": 1})
        suite = self.write("suite.json", {"query-len": 43, "cases": cases})
        flags = f"--algorithm all --ranks 4 --seq-len 43 --batch 2 {SMALL}"
        caught = {}
        for result in self.report(f"validate --config {suite} {flags}", 1)["results"]:
            case = result["case"]
            assert result["status"] in ("fail", "skipped"), case
            if result["status"] == "fail":
                caught.setdefault(case["algorithm"], set()).add(case["inject"])
        of_dcp = {"heads-to-wrong-rank", "gather-axis", "unweighted-sum", "first-heads-lse"}
        assert set(FAULTS) - of_dcp - caught["ring"] == {"striped-diagonal", "permuted-output"}
        assert set(FAULTS) - of_dcp - caught["striped"] == {"empty-lse-zero"}
        merges = {"drop-block", "repeat-block", "unweighted-merge", "lse-base2", "empty-lse-zero"}
        assert merges | {"bf16-accumulator", "sink-per-rank"} <= caught["tree"]
        of_any_decode = (merges - {"empty-lse-zero"}) | {"gqa-modulo", "sink-per-rank"}
        assert of_dcp | of_any_decode | {"out-factor"} <= caught["dcp"]

    def test_a_fault_that_cannot_show_is_refused_with_what_it_needs(self):
        for flags, need in (
            ("window-edge", "--window"),
            ("window-edge --window 400", "--window that hides"),
            ("window-right-edge --window-size 9,3", "no causal edge"),
            ("window-swapped --mask none --window-size 3,3", "L and R differ"),
            ("runs-from-sequence --documents 8,9 --chunk 4", "does not begin at a multiple"),
            ("runs-from-shard --algorithm ring --ranks 2 --seq-len 16 --chunk 4", "inside a run"),
            ("other-alignment --algorithm ring", "more or fewer queries"),
            ("mask-leak --block-causal 4", "causal"),
            ("drop-block --ranks 1", "two or more ranks"),
            ("wrong-direction --ranks 2", "three or more ranks"),
            ("mask-leak --mask none", "causal"),
            ("mask-leak --algorithm tree", "not the last"),
            ("drop-tail --seq-len 300", "does not divide"),
            ("gqa-modulo --kv-heads 1", "--kv-heads above 1"),
            ("bf16-accumulator --alibi", "no --alibi"),
            ("dkv-not-returned", "--backward"),
            ("forget-k-scale", "--kv-dtype fp8"),
            ("swap-scales --kv-dtype fp8 --latent", "without --latent"),
            ("latent-last-columns --latent", "--value-dim below --head-dim"),
        ):
            self.refused(f"validate --inject {flags}", need)
        self.refused("validate --inject drop-blok", "did you mean drop-block?")

    def test_the_saved_output_is_what_the_faulty_ranks_computed(self):
        flags = "--algorithm striped --ranks 3 --seq-len 7 --heads 1 --head-dim 2"
        right = self.saved(flags)["out"][0].tolist()
        self.run_command(f"validate {flags} --inject permuted-output --save wrong.safetensors", 1)
        wrong = load_tensors(self.folder / "wrong.safetensors")["out"][0].tolist()
        assert wrong == right[0::3] + right[1::3] + right[2::3]

    def test_results_are_not_saved_under_the_name_of_another_format(self):
        self.refused("validate --save out.npz", "writes safetensors, not .npz")

    def test_a_fault_that_goes_unseen_is_said_to_have(self):
        out, _ = self.run_command(f"validate --inject bf16-accumulator --pattern random {SMALL}")
        assert "went unseen in 3 cases" in out

    def test_a_sweep_does_not_time_a_faulty_case(self):
        flags = f"--algorithm ring --ranks 2 --seq-len 2k --window 1k --inject window-edge {SMALL}"
        (result,) = self.report(f"sweep {flags}", 1)["results"]
        assert (result["status"], result["timing"]) == ("fail", None)


class AgainstOneRank(CliTest):
    def test_a_sweep_without_one_rank_says_how_to_get_a_speed_up(self):
        sweep = f"sweep --algorithm ring --seq-len 64 --samples 1 {SMALL} --ranks"
        assert "add 1 to --ranks" in self.run_command(f"{sweep} 2")[0]
        assert "add 1 to --ranks" not in self.run_command(f"{sweep} 1,2")[0]

    def test_several_rank_counts_are_compared_with_one_rank(self):
        flags = f"--algorithm striped --ranks 2,5 --backward {SMALL}"
        one, *others = self.passes(flags)
        assert [r["case"]["ranks"] for r in (one, *others)] == [1, 2, 5]
        assert one["error_against_one_rank"] is None
        for result in others:
            assert result["error_against_one_rank"] == pytest.approx(1, abs=0.5)
            recorded = [check["one_rank_row_error"] for check in result["checks"]]
            assert recorded == [check["max_row_error"] for check in one["checks"]]
        assert "vs 1 rank" in self.run_command(f"validate {flags}")[0]
