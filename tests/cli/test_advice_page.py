"""The page of `advise --html`, against the terminal's summary and as a real browser lays it out."""

import html
import re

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
from pages import PageTest
from saved_results import HOSTILE, SHOWN

CPU = f"2 4k --hardware {ROOT}/tests/cli/released/96ece24/doctor.json"
QUESTIONS = [FITTING, DECODE, TOO_LARGE, OTHER_SIZE, "1 4k", CPU, LISTS, "1,8 4k,64k"]

# For each bar of the first chart, where its segments end and its lines stand, in pixels from 0.
READ_BARS = """[...document.querySelector('.stacks').querySelectorAll('[role=img]')].map(track => {
  const box = e => e.getBoundingClientRect(), from = box(track).left;
  return {
    segments: [...track.querySelectorAll('i')].map(e => [e.title, box(e).width]),
    lines: [...track.querySelectorAll('.limit')].map(e => box(e).left + 1 - from),
  };
})"""


class Caveats(AdviceTest):
    def assert_the_page_has_all_that_the_terminal_has(self, flags):
        out, err = self.run_command(f"advise {flags} --html page.html")
        page = (self.folder / "page.html").read_text()
        page = one_line(html.unescape(re.sub(r"<[^>]*>", " ", page)))
        # The page has the assumptions as a list, and the answers in full whatever the flags.
        out = re.sub(
            r"(?m)^Assumed: .*(\n  .*)*", lambda m: one_line(m[0]).replace("; ", "\n")[9:-1], out
        )
        out = out.replace("--all prints each answer in full.", "").replace("\\\n", "\n")
        lines = out.splitlines() + re.findall("ringbench: warning: (.*)", err)
        assert len(lines) > 10
        assert [line for line in lines if one_line(line) not in page] == []
        return page

    @pytest.mark.parametrize("more", ["", "--all"])
    @pytest.mark.parametrize("flags", QUESTIONS)
    def test_the_page_keeps_every_line_and_warning(self, flags, more):
        self.assert_the_page_has_all_that_the_terminal_has(f"{flags} {more}")

    def test_among_them_are_the_caveats_that_matter_most(self):
        for flags, caveat in (
            (self.tight_flags(), "may still run out of memory"),
            (CPU, "a CPU's figures, and say nothing about GPUs"),
            (CPU.replace("4k", "4k,8k"), "a CPU's figures, and say nothing about GPUs"),
            ("1 4k", "ring attention needs at least 2 GPUs"),
            ("1,8 64k", "ring attention needs at least 2 GPUs, for 1 GPU and 64k tokens"),
            ("8 128k", "only attention's memory was counted; --model counts the rest"),
            (FITTING, "(modelled)"),
        ):
            assert caveat in self.assert_the_page_has_all_that_the_terminal_has(flags)

    @pytest.mark.parametrize("flags", ["8 128k", "2,8 32k,16m --layers 8"])
    def test_without_a_model_no_cell_of_the_grid_fits(self, flags):
        page, _ = self.run_command(f"advise {flags} --html -")
        assert "Fit unknown" in page
        assert not re.search(r"(?i)\bfits\b", page)


class InABrowser(AdviceTest, PageTest):
    def show(self, flags):
        _, answers = self.advise(f"{flags} --html page.html")
        self.open_and_inspect("page.html")
        return answers

    @pytest.mark.parametrize("flags", [FITTING, DECODE, TOO_LARGE, "8 128k", LISTS])
    def test_it_is_readable_and_in_order_and_its_bars_are_to_scale(self, flags):
        answers = self.show(flags)
        advice = next((answer for answer in answers if answer["best"]), answers[0])
        order = ["answer", "memory", "lengths", "settings", "assumptions", "candidates"]
        if not advice["best"]:
            order.remove("settings")
        assert self.each("section", "e.id") == order
        shown = advice["best"] or advice["closest"]
        items = {item_name(key): count for key, count in (shown["job_memory"] or {}).items()}
        card = advice["hardware"]["memory_bytes"]
        limits = sorted({card, card * advice["job"]["memory_utilization"]}, reverse=True)
        for width in (360, 1280):
            self.browser.look(width, "light")
            bar = self.browser.evaluate(READ_BARS)[0]
            pixels = bar["lines"][0] / card
            assert bar["lines"] == pytest.approx([limit * pixels for limit in limits], abs=1)
            total = shown["job_bytes_per_rank"] or shown["bytes_per_rank"]
            assert sum(size for _, size in bar["segments"]) == pytest.approx(total * pixels, abs=2)
            expected = {f"{name}: {size_text(n)}": n * pixels for name, n in items.items() if n}
            assert not items or dict(bar["segments"]) == pytest.approx(expected, abs=1)
        patterns = self.each(".stacks:first-child .legend i", "getComputedStyle(e).backgroundImage")
        assert len(set(patterns)) == len(patterns) > 1

    def test_each_cell_of_the_grid_is_the_answer_to_its_own_question(self):
        self.show(f"4 256k {SMALL} --recompute")
        cells = self.each(
            ".cards td",
            "[e.dataset.column, e.parentNode.firstChild.textContent, e.innerText, e.className]",
        )
        _, answers = self.advise(f"1,2,4,8,16 64k,128k,256k,512k,1m {SMALL} --recompute")
        answers.sort(key=lambda advice: (advice["max_length"], advice["gpu_count"]))
        assert len(cells) == len(answers)
        words = {"fits": "Fits", "tight": "Tight", "no": "Does not fit"}
        for (gpus, length, text, classes), advice in zip(cells, answers):
            best = advice["best"]
            assert int(gpus.split()[0]) == advice["gpu_count"]
            assert text.startswith(words[(best or advice["closest"])["fit"]])
            if best:
                rate = float(re.search(r"([\d,.]+) tokens/s", text)[1].replace(",", ""))
                assert rate == pytest.approx(best["tokens_per_s_per_gpu"], rel=0.005)
                assert (f"sequence {best['ranks']} " in text) == (best["ranks"] > 1)
            asked = (gpus, length) == ("4 GPUs", "256k tokens")
            assert ("asked for" in text) == ("marked" in classes) == asked
        assert {bool(advice["best"]) for advice in answers} == {True, False}

    def test_a_command_is_copied_whole_however_it_wraps(self):
        (advice,) = self.show(f"{FITTING} --framework megatron-lm")
        select = "(getSelection().selectAllChildren(e), getSelection().toString())"
        copied = self.each("#settings pre", select)
        assert copied[0] == " ".join(advice["settings"])
        assert copied[-1] == advice["confirm"]

    def test_a_users_text_stays_text(self):
        profile = self.write("profile.json", {"base": "h100-sxm", "name": HOSTILE})
        model = self.folder / "<img src=x onerror=alert(1)>&amp;.json"
        model.write_bytes((ROOT / "configs/models/llama-3.1-8b.json").read_bytes())
        flags = ["--hardware", profile, "--model", model.name, "--framework", "vllm"]
        self.run_command(["advise", "8", "64k", *flags, "--html", "page.html"])
        self.open_and_inspect("page.html")
        assert self.each("[src], [onerror], script, a") == []
        (subtitle,) = self.each("header p")
        assert SHOWN in subtitle
        assert model.name in subtitle
