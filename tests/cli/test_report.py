"""report's CSV and Markdown, and what it and compare accept as results."""

import copy
import csv
import html
import io
import json
import os
import random
import re

import pytest
from harness import CliTest
from saved_results import HOSTILE, SHOWN, document, made_hostile, result, steady

SWEEP = "sweep --ranks 1,2 --seq-len 64,128 --heads 2 --head-dim 16 --samples 3 --breakdown"


class ReportTest(CliTest):
    def drawn(self, content, flag="markdown"):
        return self.run_command(f"report {self.write('r.json', content)} --{flag} -")[0]

    def rows(self, content):
        return list(csv.DictReader(io.StringIO(self.drawn(content, "csv"))))


class Contents(ReportTest):
    def test_a_real_sweep_keeps_its_figures(self):
        sweep = self.report(SWEEP)
        rows = self.rows(sweep)
        assert len(rows) == len(sweep["results"])
        for row, entry in zip(rows, sweep["results"]):
            timing = entry["timing"] or {}
            flat = {**entry["case"], **timing, **(timing.get("breakdown") or {})}
            flat.update(ranks=entry["case"]["ranks"], status=entry["status"])
            assert set(entry["case"]) - set(row) <= {"layer", "only_checked_rows"}
            for name in set(flat) & set(row):
                value = " ".join(flat[name]) if name == "allow" else flat[name]
                if isinstance(value, str) or value is None:
                    assert row[name] == (value or ""), name
                else:
                    assert json.loads(row[name]) == value, name

        markdown = self.drawn(sweep)
        headings = ["Recommendation", "Verdicts", "Time breakdown", "Machine", "Every case"]
        assert re.findall("^## (.*)", markdown, re.M) == headings
        for advice in sweep["recommendations"]:
            best = f"{advice['best']['algorithm']} on {advice['best']['ranks']} rank"
            assert f"| {advice['max_length']} | **1** | {best}" in markdown

    def test_real_advice_is_marked_as_modelled(self):
        advice = self.report("advise 8 128k --heads 28 --kv-heads 4")
        best = advice["recommendations"][0]["best"]
        markdown = self.drawn(advice)
        assert "Sequence-parallel size: **8**" in markdown
        assert f"Best, modelled: **{best['algorithm']} on {best['ranks']} rank" in markdown
        rows = re.findall(r"^\| \**([a-z]+)[^|]*\| \**(\d+)\** \|", markdown, re.M)
        candidates = advice["recommendations"][0]["candidates"]
        assert sorted(rows) == sorted([(c["algorithm"], str(c["ranks"])) for c in candidates])

    def test_verdicts_count_each_outcome_and_give_its_reason(self):
        results = [
            result(),
            result(ranks=2, status="fail", reason="out is off", error=None),
            result(ranks=3, status="error", reason="rank 1 died"),
            result(ranks=4, status="skipped", reason="too large"),
            result(ranks=5, status="fail", inject="mask-leak"),
            result(ranks=6, inject="mask-short"),
        ]
        self.write("r.json", document(results, complete=False))
        out, err = self.run_command("report r.json --markdown -")
        assert "'r.json' is partial" in err
        for phrase in (
            "**Partial results.**",
            "**1 failed** (1 broke, 1 fault missed, 1 passed, 1 fault caught, 1 skipped)",
            "**Failed: ring, 2 ranks, 1k tokens.** out is off",
            "**Broke: ring, 3 ranks, 1k tokens.** rank 1 died",
            "**Skipped: ring, 4 ranks, 1k tokens.** too large",
            "**Missed: ring, 6 ranks, 1k tokens, with mask-short planted.**",
            "| not finite |",
        ):
            assert phrase in out

    def test_files_share_a_chart_unless_they_repeat_a_case_or_change_machine(self):
        def captions(*documents):
            names = [self.write(f"{i}.json", content) for i, content in enumerate(documents)]
            page = self.run_command(["report", *names, "--html", "-"])[0]
            throughput = page[page.index('id="throughput"') : page.index('id="error"')]
            return [c.split(" \u00b7 ")[1:] for c in re.findall("<figcaption>(.*?)<", throughput)]

        short, long = ([result(steady(1), seq_len=n)] for n in (1024, 2048))
        assert captions(document(short), document(long)) == [[]]
        assert captions(document(short), document(short)) == [["0.json"], ["1.json"]]
        machines = [["Test CPU, 4 cores"], ["Other, 4 cores"]]
        assert captions(document(short), document(long, cpu="Other")) == machines


class TextStaysText(ReportTest):
    def test_in_a_spreadsheet(self):
        reasons = ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", '"=1', "a;=1", 'a,"b"\r\nc', "é"]
        rows = self.rows(document([result(status="error", reason=r) for r in reasons]))
        expected = ["'=1+1", "'+1", "'-1", "'@SUM(1)", "' =1", "' =1", "'\"=1", "a;'=1"]
        assert [row["reason"] for row in rows] == [*expected, r'a,"b"\x0d c', "é"]
        (row,) = self.rows(made_hostile(document([result(scale=-2, inputs="x", inject="x")])))
        assert [v for v in row.values() if v.startswith(tuple("=+-@"))] == ["-2"]

    def test_in_a_summary(self):
        model = {"num_attention_heads": 8, "hidden_size": 512, "num_hidden_layers": 2}
        path = self.write("a\x1b[31m\x9b\u202e.json", model)
        out, _ = self.run_command(f"advise 2 4k --model {path}")
        assert r"a\x1b[31m\u009b\u202e.json" in out
        assert not re.search("[\x1b\x9b\u202e]", out)

    @pytest.mark.parametrize("command", [SWEEP, "advise 8 128k"])
    def test_in_markdown(self, command):
        markdown = self.drawn(made_hostile(self.report(command)))
        assert not re.search("[\x1b\x9b\u202e]|\n# h", markdown)
        prose = re.sub(r"(?ms)^```text\n.*?^```$", "", markdown)
        unescaped = re.sub(r"\\.|\*\*|(?m:^#+ )", "", prose)
        assert not re.search(r"[<>`*\[\]$]|\b_|://|@\w", unescaped)
        for table in re.findall(r"(?m)(?:^\|.*\n)+", unescaped):
            assert len({line.count("|") for line in table.splitlines()}) == 1, table
        read = html.unescape(re.sub(r"\\(.)", r"\1", prose)).replace("\u2060", "")
        assert SHOWN in read


class Inputs(ReportTest):
    @pytest.fixture(autouse=True)
    def good_results(self):
        self.good = document([result(steady(10))], cpu="Caf\u00e9")
        self.write("good.json", self.good)

    def both_refuse(self, content, *phrases):
        self.write("bad.json", content)
        self.refused("report good.json bad.json --html out.html", "'bad.json'", *phrases)
        self.refused("compare good.json bad.json", "'bad.json'", *phrases)
        assert not (self.folder / "out.html").exists()

    def test_a_file_saved_another_way_reads_the_same(self):
        plain = self.drawn(self.good)
        text = json.dumps(self.good, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        added = copy.deepcopy(self.good)
        added["results"][0]["case"].update(ranks=1.0, dtype="BFloat16", later=[{"x": 1}])
        added["results"][0]["checks"][0]["tensor"] = "Out "
        added["results"][0]["timing"]["speedup"] = None
        for content in (text.encode("utf-8-sig"), text.encode("utf-16"), added):
            assert self.drawn(content) == plain

    def test_a_check_of_a_tensor_that_this_version_lacks_is_read(self):
        later = copy.deepcopy(self.good)
        checks = later["results"][0]["checks"]
        checks.append({**checks[0], "tensor": "from_a_later_version", "max_row_error": 0.5})
        assert self.drawn(later) == self.drawn(self.good)

    def test_what_is_not_results_is_refused_with_the_cause(self):
        self.both_refuse({"schema": 2, "results": 7}, "schema 2", "newer ringbench")
        self.both_refuse("", "is empty")
        self.both_refuse(json.dumps(self.good)[:99], "not valid JSON", "line 1")
        self.both_refuse(document([result([1, float("nan")])]), "JSON has no NaN", "null")
        self.both_refuse({"traceEvents": []}, "not a result file")
        self.both_refuse(self.report("plan"), "written by 'plan'")
        self.both_refuse("[" * 100_000, "deeper than 64")
        self.both_refuse(document([result(ranks="2")]), "results[0].case.ranks", "whole number")
        self.both_refuse(document([result([1, -1, 2])]), "timing.samples_ms[1] is -1")
        self.both_refuse(document([result(dtype=HOSTILE)]), "bf16, fp16 or fp32", r"\u009b\u202e")
        os.truncate(self.folder / "bad.json", 1 << 40)
        self.refused("report bad.json --csv -", "limit of 128 MiB")
        self.refused("report absent.json --csv -", "cannot read 'absent.json'")

    def test_an_output_never_replaces_an_input_or_another_output(self):
        before = (self.folder / "good.json").read_bytes()
        (self.folder / "soft").symlink_to("good.json")
        os.link(self.folder / "good.json", self.folder / "hard")
        for name in ("good.json", "./good.json", "soft", "hard"):
            self.refused(f"report good.json --csv fine.csv --markdown {name}", "is an input")
        self.refused("report . --html soft", "is an input")
        self.refused("report --html good.json " + self.write("2.json", self.good), "like results")
        self.refused("report good.json --html a --csv ./a", "both name")
        self.refused("report good.json --html - --csv /dev/stdout", "both name")
        self.refused("report good.json --csv fine.csv --html no/folder", "cannot write", code=3)
        self.refused("report good.json", "--html, --csv or --markdown")
        assert (self.folder / "good.json").read_bytes() == before
        assert not (self.folder / "fine.csv").exists()

    def test_any_value_anywhere_is_drawn_or_refused(self):
        def places(node):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield node, key
                if isinstance(node[key], (dict, list)):
                    yield from places(node[key])

        real = self.report(
            "sweep --algorithm ring --ranks 1,2 --seq-len 32 --samples 3 --breakdown"
        )
        real["recommendations"] += self.report("advise 2 64k")["recommendations"]
        self.write("real.json", real)
        draw = random.Random(7)
        values = [None, 0, 0, -1, 1e-300, 1e11, 1e308, 2**62, "", "x", [], {}, True]
        for node, key in draw.sample(list(places(real)), 100):
            kept, node[key] = node[key], draw.choice(values)
            self.write("odd.json", real)
            for command in ("report odd.json --html - --csv c", "compare real.json odd.json"):
                process = self.start(command)
                out, err = process.communicate()
                assert process.returncode in (0, 1, 2, 4), f"{key} = {node[key]!r}: {err}"
                assert not re.search(r"nan%|inf%", out), f"{key} = {node[key]!r}"
            node[key] = kept
