"""How `advise` searches a whole job's layouts, judges their fit and helps when none fits."""

import math
import shlex

import pytest
from harness import CliTest

GIB = 1 << 30
SMALL = "--model llama-3.1-8b"
LARGE = "--model llama-3.1-70b"
UNSPLIT = "--tensor-parallel 1 --pipeline-parallel 1"
SIZES = ("tensor_parallel", "pipeline_parallel", "data_parallel", "ranks")


class SearchTest(CliTest):
    def advice(self, words):
        (advice,) = self.report(f"advise {words}")["recommendations"]
        return advice

    def feasible(self, advice):
        return [c for c in advice["candidates"] if c["feasible"]]

    def is_within_limit(self, advice):
        limit = advice["hardware"]["memory_bytes"] * advice["job"]["memory_utilization"]
        return advice["best"] is not None and advice["best"]["job_bytes_per_rank"] <= limit


class Fit(SearchTest):
    @pytest.mark.parametrize("words", ["", "--heads 32 --layers 32", "--reserved-memory 10"])
    def test_a_job_that_was_not_counted_is_never_said_to_fit(self, words):
        advice = self.advice(f"8 64k {words}")
        assert {c["fit"] for c in advice["candidates"]} == {"unknown"}
        assert (advice["best"]["job_memory"], advice["longest_length"]) == (None, None)
        assert "fit" not in advice["why_best"]

    def test_attention_alone_can_rule_a_job_out(self):
        advice = self.advice("1 1m --heads 32 --layers 32")
        assert (advice["best"], advice["closest"]["fit"]) == (None, "no")
        assert {remedy["best"]["fit"] for remedy in advice["remedies"]} == {"unknown"}

    def test_the_verdict_follows_the_sum_of_the_items(self):
        words = f"1 4k {SMALL} --finetune lora"
        best = self.advice(f"{words} --memory 1000")["best"]
        needed = best["job_bytes_per_rank"]
        assert needed == sum(best["job_memory"].values())
        for share, fit in (
            (0.94, "no"),
            (0.96, "tight"),
            (1.01, "tight"),
            (1.14, "tight"),
            (1.16, "fits"),
        ):
            candidate = self.advice(f"{words} --memory {round(needed * share)}")["candidates"][0]
            assert (candidate["fit"], candidate["feasible"]) == (fit, fit != "no")

    @pytest.mark.parametrize(("size", "fit"), [(1, "fits"), (2, "tight")])
    def test_a_server_that_splits_the_sequence_needs_more_room_to_spare(self, size, fit):
        words = f"2 64k {SMALL} --phase decode --tensor-parallel 1 --sequence-parallel {size}"
        needed = self.advice(f"{words} --memory 40")["best"]["job_bytes_per_rank"]
        assert self.advice(f"{words} --memory {round(needed * 1.1)}")["best"]["fit"] == fit

    def test_a_near_miss_is_not_advised_but_is_called_one(self):
        words = f"1 4k {SMALL} --finetune lora"
        needed = self.advice(f"{words} --memory 1000")["best"]["job_bytes_per_rank"]
        for share, is_near in ((0.9, True), (0.8, False)):
            advice = self.advice(f"{words} --memory {round(needed * share)}")
            assert (advice["best"], "may still run" in advice["why_best"]) == (None, is_near)

    def test_a_job_just_above_the_limit_is_tight_and_gets_remedies(self):
        words = f"1 4k {SMALL} --finetune lora"
        needed = self.advice(f"{words} --memory 1000")["best"]["job_bytes_per_rank"]
        advice = self.advice(f"{words} --memory {round(needed * 0.97)}")
        assert (advice["best"]["fit"], advice["remedies"][0]["change"]) == ("tight", "--recompute")
        assert advice["longest_length"] < 4096

    def test_one_gpu_gathers_no_weights(self):
        sharded, whole = (
            self.advice(f"1 2k {SMALL} --finetune qlora --zero {stage}")["best"]["job_memory"]
            for stage in (3, 0)
        )
        assert sharded["communication_buffers"] == whole["communication_buffers"]

    def test_reserved_memory_below_the_weights_is_warned_of(self):
        words = f"2 8k {SMALL} --phase prefill --tensor-parallel 1 --pipeline-parallel 1"
        assert "15.0 GiB" in self.advice(f"{words} --reserved-memory 1")["warnings"][0]
        assert self.advice(f"{words} --reserved-memory 20")["warnings"] == []

    def test_the_limit_is_the_share_that_the_job_may_use(self):
        words = f"1 64k {SMALL} --phase decode"
        half = self.advice(f"{words} --memory 144 --memory-utilization 50%")
        small = self.advice(f"{words} --memory 72")
        assert half["best"]["cached_tokens"] == small["best"]["cached_tokens"]
        assert half["longest_length"] == small["longest_length"]

    def test_reserved_memory_replaces_all_but_attention(self):
        advice = self.advice(f"8 128k {LARGE} --reserved-memory 20 --recompute")
        for candidate in self.feasible(advice):
            assert candidate["job_memory"]["weights"] == 0
            total = candidate["bytes_per_rank"] + 20 * GIB
            assert candidate["job_bytes_per_rank"] == pytest.approx(total, abs=4)
        assert advice["best"]["fit"] == "fits"

    def test_a_tight_job_is_best_only_if_none_has_room(self):
        words = f"8 8k {SMALL}"
        fastest = self.advice(f"{words} --memory 1000")["best"]
        advice = self.advice(f"{words} --memory {round(fastest['job_bytes_per_rank'] * 1.02)}")
        assert (advice["candidates"][0]["fit"], advice["best"]["fit"]) == ("tight", "fits")
        assert "but is tight" in advice["why_best"]


class NothingFits(SearchTest):
    def test_405b_does_not_train_on_one_gpu(self):
        advice = self.advice("1 8k --model llama-3.1-405b")
        assert (advice["best"], advice["longest_length"]) == (None, 0)
        assert (advice["sequence_parallel_size"], advice["heuristic_feasible"]) == (1, False)
        assert "largest item is optimiser state" in advice["why_best"]
        assert advice["remedies"][-1]["gpu_count"] * 80e9 > 405e9 * 16

    @pytest.mark.parametrize(
        ("gpus", "words", "first"),
        [
            (8, f"256k {SMALL}", "--recompute"),
            (1, f"64k {SMALL} --finetune lora --recompute --loss full", "--loss chunked"),
            (8, f"8k {SMALL} --zero 0 {UNSPLIT}", "other parallel"),
            (1, f"512k {SMALL} --phase decode", "--kv-dtype fp8"),
            (4, f"256k {LARGE}", "24 GPUs with --recompute"),
        ],
    )
    def test_each_remedy_is_what_advise_says_after_it(self, gpus, words, first):
        advice = self.advice(f"{gpus} {words}")
        assert advice["best"] is None
        assert advice["remedies"][0]["change"].startswith(first)
        for remedy in advice["remedies"]:
            flags = remedy["change"].partition("--")
            flags = "".join(flags[1:]).replace(" and ", " ").replace(", ", " ")
            before = words.replace("--loss full", "") if "--loss" in flags else words
            before = before.replace("--zero 0", "") if "--zero" in flags else before
            before = before.replace(UNSPLIT, "") if "other" in remedy["change"] else before
            after = self.advice(f"{remedy['gpu_count']} {before} {flags}")["best"]
            assert after == {**remedy["best"], "device": "cuda"}

    def test_no_smaller_power_of_two_than_the_remedy_fits(self):
        remedies = self.advice(f"1 8k {LARGE}")["remedies"]
        remedy = next(r for r in remedies if r["change"].endswith("GPUs"))
        assert remedies[-1]["best"]["fit"] == "fits"
        fewer = 2 ** math.ceil(math.log2(remedy["gpu_count"]) - 1)
        assert not self.is_within_limit(self.advice(f"{fewer} 8k {LARGE}"))

    def test_a_rule_that_stops_a_larger_split_is_named(self):
        advice = self.advice("64 1m --model qwen2.5-7b --recompute --framework deepspeed")
        assert advice["closest"]["ranks"] == 4
        assert [(r["gpu_count"], r["best"]["ranks"]) for r in advice["remedies"]] == [(112, 28)]
        assert "divides the 28 heads" in advice["why_best"]

    def test_more_gpus_are_combined_with_the_options_that_they_need(self):
        words = f"2 2k {LARGE} --finetune qlora --recompute --hardware rtx-4090 --framework axolotl"
        (remedy,) = self.advice(words)["remedies"]
        assert (remedy["gpu_count"], "--zero 3" in remedy["change"]) == (4, True)

    def test_a_batch_is_halved_only_as_far_as_it_must_be(self):
        advice = self.advice(f"8 32k {LARGE} --phase decode --batch 64")
        assert advice["remedies"][0]["change"] == "--batch 32"

    def test_offloading_beyond_a_hosts_memory_is_warned_of_and_not_suggested(self):
        words = "8 1m --model qwen3-8b --tensor-parallel 1 --pipeline-parallel 1"
        assert "host memory" in self.advice(f"{words} --offload activations")["warnings"][0]
        assert self.advice(f"{words} --offload activations --recompute")["warnings"] == []
        changes = [remedy["change"] for remedy in self.advice(words)["remedies"]]
        assert changes
        assert all("--recompute" in change for change in changes if "--offload" in change)

    def test_a_length_that_the_framework_cannot_split_is_padded(self):
        words = f"{SMALL} --recompute --framework torchtitan --tensor-parallel 1"
        advice = self.advice(f"8 200001 {words} --pipeline-parallel 1")
        assert (advice["best"], advice["remedies"][0]["change"]) == (None, "a length of 200064")
        assert self.advice(f"8 200064 {words} --pipeline-parallel 1")["best"] is not None

    @pytest.mark.parametrize(
        "words",
        [
            SMALL,
            f"{SMALL} --recompute --framework megatron",
            f"{SMALL} --recompute --framework torchtitan --tensor-parallel 1",
            f"{LARGE} --finetune qlora --framework axolotl",
            f"{LARGE} --phase decode",
            "--model qwen3-235b-a22b --phase decode --framework vllm --weights fp8",
            "--model gemma-3-27b --phase prefill",
            "--layers 32 --reserved-memory 30",
        ],
    )
    def test_the_longest_length_fits_and_a_little_more_does_not(self, words):
        longest = self.advice(f"8 4k {words}")["longest_length"]
        assert self.is_within_limit(self.advice(f"8 {longest} {words}"))
        beyond = self.advice(f"8 {longest + 1024} {words}")
        assert beyond["longest_length"] == longest
        assert not self.is_within_limit(beyond)

    def test_the_longest_length_may_be_short(self):
        words = f"{SMALL} --phase decode --memory 17 --batch 64"
        longest = self.advice(f"1 1k {words}")["longest_length"]
        assert 0 < longest < 128
        assert self.advice(f"1 {longest + 4} {words}")["best"] is None

    def test_the_longest_length_is_for_documents_like_those_given(self):
        words = f"8 256k {SMALL} --framework megatron --recompute {UNSPLIT}"
        advice = self.advice(f"{words} --documents 131071,131073")
        assert (advice["best"], "each document padded" in advice["why_best"]) == (None, True)
        assert advice["longest_length"] < self.advice(words)["longest_length"] / 4

    def test_a_remedy_for_a_rule_is_printed(self):
        out, _ = self.run_command(f"advise 8 8191 {SMALL} --framework torchtitan")
        assert "a length of 8192" in out


class Layouts(SearchTest):
    def test_all_four_sizes_are_searched_for_throughput(self):
        advice = self.advice(f"64 32k {LARGE} --recompute")
        feasible = self.feasible(advice)
        for size in SIZES:
            assert {1, 2, 4} <= {c[size] for c in feasible}
        assert {math.prod(c[size] for size in SIZES) for c in feasible} == {64}
        rates = [c["tokens_per_s_per_gpu"] for c in feasible]
        assert (advice["goal"], rates) == ("throughput", sorted(rates, reverse=True))
        roomy = [c["tokens_per_s_per_gpu"] for c in feasible if c["fit"] == "fits"]
        assert advice["best"]["tokens_per_s_per_gpu"] == max(roomy)

    def test_given_sizes_are_kept_and_the_heuristic_gets_the_rest(self):
        advice = self.advice(f"64 1m {SMALL} --tensor-parallel 4 --pipeline-parallel 2 --recompute")
        sizes = {(c["tensor_parallel"], c["pipeline_parallel"]) for c in advice["candidates"]}
        assert (sizes, advice["sequence_parallel_size"]) == ({(4, 2)}, 8)

    def test_a_given_sequence_size_is_kept(self):
        advice = self.advice(f"16 128k {SMALL} --recompute --context-parallel 4")
        assert {c["ranks"] for c in advice["candidates"]} == {4}
        assert {c["tensor_parallel"] for c in advice["candidates"]} == {1, 2, 4}
        assert (advice["sequence_parallel_size"], advice["heuristic_feasible"]) == (16, None)

    def test_a_length_beyond_the_models_positions_is_an_assumption(self):
        for length, assumed in (("128k", False), ("256k", True)):
            advice = self.advice(f"8 {length} {SMALL} --recompute")
            assert ("131,072 of its config" in str(advice["assumptions"])) == assumed

    def test_without_a_model_only_the_sequence_is_split(self):
        advice = self.advice("16 128k")
        sizes = {(c["tensor_parallel"], c["pipeline_parallel"]) for c in advice["candidates"]}
        assert (sizes, advice["goal"]) == ({(1, 1)}, "latency")

    def test_the_global_batch_caps_the_replicas(self):
        advice = self.advice(f"64 8k {SMALL} --global-batch 12 --batch 2")
        for c in self.feasible(advice):
            assert c["data_parallel"] * c["micro_batches"] * 2 == 12
        assert {c["data_parallel"] for c in self.feasible(advice)} == {1, 2}

    def test_latency_splits_a_sequence_further_than_throughput(self):
        quick, busy = (
            self.advice(f"64 128k {SMALL} --recompute --goal {goal}")["best"]
            for goal in ("latency", "throughput")
        )
        assert quick["batch_ms"] < busy["batch_ms"]
        assert quick["tokens_per_s_per_gpu"] < busy["tokens_per_s_per_gpu"]
        assert quick["efficiency"] >= 0.8

    def test_a_heuristic_size_that_cannot_run_is_still_reported(self):
        advice = self.advice("8 64k --model qwen2.5-7b --framework deepspeed --recompute")
        assert (advice["sequence_parallel_size"], advice["heuristic_feasible"]) == (8, False)
        assert "ruled out: DeepSpeed" in advice["against_heuristic"]
        assert advice["best"]["ranks"] < 8

    def test_a_large_search_keeps_each_layout_and_the_best(self):
        advice = self.advice("16384 128k --model llama-3.1-405b")
        layouts = {tuple(c[size] for size in SIZES) for c in advice["candidates"]}
        assert (8, 16, 8, 16) in layouts
        assert len(advice["candidates"]) < 1000
        assert {k: v for k, v in advice["best"].items() if k != "device"} in advice["candidates"]

    def test_documents_are_costed_and_confirmed(self):
        whole, packed = (self.advice(f"1 64k {more}") for more in ("", "--documents 16x4k"))
        assert packed["best"]["predicted_ms"] < whole["best"]["predicted_ms"] / 8
        sweep = " ".join(shlex.split(packed["confirm"])[1:])
        assert self.report(f"{sweep} --dry-run")["results"][-1]["case"]["documents"] == [4096] * 16


class Requests(SearchTest):
    def test_lists_give_the_answers_of_their_members(self):
        answers = self.report(f"advise 4:8 16k,256k {SMALL}")["recommendations"]
        pairs = [(4, 16384), (4, 262144), (8, 16384), (8, 262144)]
        assert answers == [self.advice(f"{gpus} {length} {SMALL}") for gpus, length in pairs]

    def test_a_given_mask_replaces_the_models(self):
        words = "1 32k --model wan-2.1-14b --phase prefill"
        whole, causal = (self.advice(f"{words} {more}")["best"] for more in ("", "--mask causal"))
        assert causal["predicted_ms"] == pytest.approx(whole["predicted_ms"] / 2, rel=0.1)

    def test_a_flag_of_another_phase_is_named_and_changes_nothing(self):
        plain, flagged = (self.advice(f"8 8k {SMALL} {more}") for more in ("", "--weights int4"))
        assert flagged["candidates"] == plain["candidates"]
        assert flagged["warnings"] == ["--weights has no effect on --phase train"]

    @pytest.mark.parametrize(
        ("words", "phrase"),
        [
            (f"8 8k {SMALL} --pipeline-parallel 33", "more than the model's 32 layers"),
            (f"8 8k {SMALL} --tensor-parallel 4 --pipeline-parallel 4", "more than the 8 GPUs"),
            (f"8 8k {SMALL} --expert-parallel 2", "mixture of experts"),
            ("8 8k --model mixtral-8x7b --expert-parallel 3", "8 experts"),
            ("8 8k --sequence-parallel 16", "more than the 8 GPUs"),
            ("8 8k --zero 4", "--zero"),
            ("8 8k --offload weights", "--offload"),
            ("8 8k --finetune loar", "did you mean lora"),
            ("8 8k --weights int3", "--weights"),
            ("8 8k --global-batch 3 --batch 2", "not a multiple of --batch 2"),
            ("8 8k --memory-utilization 0", "more than 0"),
            ("8 8k --documents 2x2k", "the length is 8,192"),
            ("8 8k --documents 2x4k --phase decode", "use --batch"),
            ("8 8k --model wan-2.1-14b --phase decode", "does not decode"),
            ("1:1024 1k:1m", "more than the 64 answers"),
        ],
    )
    def test_bad_requests(self, words, phrase):
        self.refused(f"advise {words}", phrase)
