"""What `advise` prints, and what `report` shows of saved advice, against the same JSON."""

import re
import shlex

import pytest
from advice_runs import (
    DECODE,
    FITTING,
    LISTS,
    OTHER_SIZE,
    SMALL,
    TOO_LARGE,
    AdviceTest,
    item_name,
    one_line,
    size_text,
)
from harness import ROOT

UNCOUNTED_OTHER_SIZE = "8 64k --heads 28 --kv-heads 4 --framework deepspeed"


class Summary(AdviceTest):
    def test_a_job_that_fits_has_its_layout_memory_speed_and_longest_length(self):
        out, (advice,) = self.advise(FITTING)
        best, words = advice["best"], one_line(out)
        assert out.startswith(f"Sequence-parallel size {best['ranks']} for 8 G")
        assert f"Best for training: size {best['ranks']}, " in words
        layout = "sequence {ranks}, tensor {tensor_parallel}, pipeline {pipeline_parallel}, data"
        assert f"{layout.format(**best)} {best['data_parallel']}" in words
        limit = size_text(advice["hardware"]["memory_bytes"])
        assert (
            f"Fits: {size_text(best['job_bytes_per_rank'])} of a GPU's {limit} (modelled)" in words
        )
        assert f"{best['tokens_per_s_per_gpu']:,.0f} tokens a second for each GPU" in words
        assert f"{advice['longest_length']:,} tokens" in words
        for key, count in best["job_memory"].items():
            assert (f"{item_name(key)} {size_text(count)}" in words) == (count > 0)
        assert "--zero 3, --finetune full, --loss chunked, --recompute, no --offload" in words

    def test_decode_has_the_time_of_a_token_the_cache_and_the_usable_limit(self):
        out, (advice,) = self.advise(DECODE)
        words = one_line(out)
        time = float(re.search(r"Speed: ([\d.]+) ms a token", words)[1])
        assert time == pytest.approx(advice["best"]["step_ms"], rel=0.005)
        assert f"room to cache {advice['best']['cached_tokens']:,} tokens" in words
        usable = advice["hardware"]["memory_bytes"] * advice["job"]["memory_utilization"]
        assert f"of the usable {size_text(usable)}, which is 90% of a GPU's" in words

    def test_a_sequence_that_takes_no_gpus_of_its_own_says_so(self):
        note = "The sequence is split among the tensor-parallel GPUs."
        out, (advice,) = self.advise("8 1m --model qwen3-235b-a22b --framework vllm --weights fp8")
        assert advice["best"]["ranks"] > 1
        assert note in one_line(out)
        assert note not in one_line(self.advise(OTHER_SIZE)[0])

    @pytest.mark.parametrize(
        ("flags", "ending"),
        [
            ("8 128k --model llama-3.1-8b --recompute", "8, which reaches"),
            ("8 64k --model llama-3.1-8b", "8 too."),
            (OTHER_SIZE, "8, which is ruled out: "),
        ],
    )
    def test_a_counted_job_leads_with_the_best_size_and_mentions_the_heuristic(self, flags, ending):
        out, (advice,) = self.advise(flags)
        assert advice["sequence_parallel_size"] == 8
        assert out.startswith(f"Sequence-parallel size {advice['best']['ranks']} for 8 GPUs")
        assert out.count("heuristic") == 1
        assert out.index("Speed:") < out.index("heuristic")
        assert f"The power-of-two heuristic gives size {ending}" in one_line(out)

    def test_if_the_heuristics_size_cannot_run_the_first_line_leads_with_one_that_can(self):
        out, (advice,) = self.advise(UNCOUNTED_OTHER_SIZE)
        first, rest = out.split("\n", 1)
        assert (advice["sequence_parallel_size"], advice["heuristic_feasible"]) == (8, False)
        assert first.startswith(f"Sequence-parallel size {advice['best']['ranks']} ")
        assert "the heuristic's size 8 cannot run" in first
        assert one_line(rest).startswith(f"Why: {advice['against_heuristic']}.")

    @pytest.mark.parametrize(
        "flags", ["8 512m", f"2 256 --results {ROOT}/tests/cli/released/96ece24/sweep.json"]
    )
    def test_a_size_that_was_not_costed_is_not_said_to_be_unable_to_run(self, flags):
        out, (advice,) = self.advise(flags)
        assert out.startswith(f"Sequence-parallel size {advice['sequence_parallel_size']} ")
        assert advice["best"] is None
        assert "cannot run" not in out

    def test_a_frameworks_refusal_is_not_put_down_to_memory(self):
        flags = "--model gpt-oss-120b --framework axolotl --tensor-parallel 8"
        out, (advice,) = self.advise(f"8 128k {flags}")
        assert out.startswith("No size can be advised")
        assert advice["why_best"] in one_line(out)
        assert "not fit" not in out
        assert "No length" not in out

    def test_a_job_that_is_too_large_has_its_largest_item_longest_length_and_remedies(self):
        out, (advice,) = self.advise(TOO_LARGE)
        assert out.startswith("This job does not fit")
        assert "heuristic" not in out.split("\n\n")[0]
        opening = one_line(out.split("\n\n")[0])
        memory = advice["closest"]["job_memory"]
        assert f"largest item is {item_name(max(memory, key=memory.get))}" in opening
        longest = advice["longest_length"]
        assert (f"{longest:,} tokens" if longest else "No length would fit") in opening
        assert advice["remedies"]
        for remedy in advice["remedies"]:
            assert f"{remedy['change']}: " in opening

    @pytest.mark.parametrize(
        "flags",
        [
            "8 128k",
            "8 128k --all",
            "8 128k --goal throughput",
            "8 128k --phase decode --framework vllm",
            "8 128k --reserved-memory 20",
            "2 16m --layers 80",
            "2,8 32k,16m --layers 8",
            TOO_LARGE,
            f"{TOO_LARGE} --all",
            "1,2 8k --model llama-3.1-405b",
        ],
    )
    def test_it_never_says_fits_of_a_job_that_is_uncounted_or_too_large(self, flags):
        out, answers = self.advise(flags)
        shown = [advice["best"] or advice["closest"] for advice in answers]
        assert {candidate["fit"] for candidate in shown} <= {"unknown", "no"}
        saved, _ = self.run_command("report advice.json --markdown -")
        for words in (one_line(out), saved.replace("\\", "")):
            assert not re.search(r"(?i)\bfits\b", words)
            if not shown[0]["job_memory"]:
                assert "attention's memory was counted; --model counts the rest" in words

    def test_tight_is_explained_and_is_not_called_a_fit(self):
        out, (advice,) = self.advise(self.tight_flags())
        assert advice["best"]["fit"] == "tight"
        assert "\nTight: " in out
        assert "Fits" not in out
        assert one_line(out).count("may still run out of memory") == 1

    @pytest.mark.parametrize("framework", ["megatron-lm", "deepspeed", "axolotl"])
    def test_each_block_of_settings_can_be_copied(self, framework):
        out, (advice,) = self.advise(f"{FITTING} --framework {framework}")
        assert f"Settings for {advice['framework']} {advice['framework_version']}" in out
        for block in advice["setting_blocks"]:
            assert f"{block['title']}:" in one_line(out)
            if block["format"] == "flags":
                assert one_line(" ".join(block["lines"])) in one_line(out)
            else:
                assert "\n".join(f"  {line}" if line else "" for line in block["lines"]) in out
        sweep = re.search(r"  ringbench sweep(.*\\\n)*.*", out)[0]
        assert shlex.split(sweep.replace("\\\n", "")) == shlex.split(advice["confirm"])

    @pytest.mark.parametrize(
        "flags",
        [
            FITTING,
            TOO_LARGE,
            "16384 128k --model llama-3.1-405b",
            "2048 1m --model qwen3-235b-a22b --recompute --goal latency",
            "64 1m --model gpt-oss-120b --phase decode",
            "64 1m --model gemma-3-27b --phase prefill",
            "1024 16m --window 4k --layers 4 --sliding-layers 2",
            "8,4096 8k,4m --model deepseek-v3 --recompute",
        ],
    )
    def test_it_is_short_and_narrow_however_large_the_search(self, flags):
        lines = self.advise(flags)[0].splitlines()
        assert len(lines) <= 50
        assert max(map(len, lines)) <= 100

    def test_the_ranking_has_a_row_for_each_of_several_layouts(self):
        out, (advice,) = self.advise(f"64 64k {SMALL} --recompute")
        heading, *lines = out[out.index("  size  algorithm") :].splitlines()
        sizes_end = heading.index("  tokens/s/GPU")
        algorithm = slice(heading.index("algorithm"), re.search(r"  [TPD]P", heading).start())
        rows = [line[:sizes_end] for line in lines if re.match(r" +\d+  [a-z]", line)]
        assert len({row.replace(row[algorithm], "") for row in rows}) == len(rows) == 6
        assert sum(line.endswith(" best") for line in lines) == 1
        everything, _ = self.advise(f"64 64k {SMALL} --recompute --all")
        listed = [c for c in advice["candidates"] if not c["same_as"]]
        assert len(re.findall(r"(?m)^ +\d+  [a-z]|^  [a-z][\w ]* at \d", everything)) == len(listed)

    def test_several_answers_share_a_table_and_their_caveats(self):
        out, answers = self.advise(LISTS)
        rows = re.findall(r"(?m)^ +(\d+) +(\d+[km]) +(\w+) +(\*?)(\d+) +(\d+|none) ", out)
        assert len(rows) == len(answers) == 6
        for (gpus, _, fit, star, heuristic, size), advice in zip(rows, answers):
            best = advice["best"]
            assert (int(gpus), int(heuristic)) == (
                advice["gpu_count"],
                advice["sequence_parallel_size"],
            )
            assert (star == "") == advice["heuristic_feasible"]
            assert (size, fit) == ((str(best["ranks"]), best["fit"]) if best else ("none", "no"))
        for assumption in set.intersection(*(set(advice["assumptions"]) for advice in answers)):
            assert one_line(out).count(assumption) == 1
        assert out.count("Assumed:") == 1
        assert out.count("Settings for DeepSpeed") == sum(bool(a["best"]) for a in answers)
        assert out.count("import deepspeed") < out.count("Settings for DeepSpeed")
        everything, _ = self.advise(f"{LISTS} --all")
        assert everything.count("import deepspeed") == out.count("Settings for DeepSpeed")
        for advice in answers:
            assert f"Assumed: {'; '.join(advice['assumptions'])}." in one_line(everything)


class SavedAdvice(AdviceTest):
    @pytest.mark.parametrize("flags", [FITTING, TOO_LARGE, DECODE, OTHER_SIZE, "8 128k"])
    def test_a_report_gives_the_answer_that_the_terminal_gave(self, flags):
        out, (advice,) = self.advise(flags)
        saved, _ = self.run_command("report advice.json --markdown -")
        saved = one_line(re.sub(r"[\\*\u2060]|(?m:^- )", "", saved))
        answer = re.split(r"\n(?:Settings for|Confirm|\S+: [\d.]+ billion)", out)[0]
        assert one_line(answer) in saved
        assert f"Sequence-parallel size: {advice['best'] and advice['best']['ranks']} (" in saved

    def test_a_report_marks_a_heuristic_size_that_cannot_run(self):
        self.advise(UNCOUNTED_OTHER_SIZE)
        assert "8 cannot run**" in self.run_command("report advice.json --markdown -")[0]

    @pytest.mark.parametrize("path", sorted(ROOT.glob("tests/cli/released/*/advise.json")))
    def test_an_older_file_shows_nothing_that_it_did_not_judge(self, path):
        saved, _ = self.run_command(["report", path, "--markdown", "-"])
        assert "counted only attention's memory" in saved.replace("\\", "")
        unjudged = (
            r"Fits|Tight|Layout|pipeline|ZeRO|zero|[Ll]ongest|tokens/s|cannot run|\| (fit|DP) \|"
        )
        assert re.findall(unjudged, saved) == []
