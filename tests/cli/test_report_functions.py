"""What report makes of users' functions, from files that are written for the purpose."""

import csv
import io
import re

from harness import CliTest
from pages import PageTest
from saved_results import HOSTILE, SHOWN, document, result, steady

STATUS = {
    "right": "pass",
    "wrong": "fail",
    "unsupported": "skipped",
    "crashed": "error",
    "hung": "error",
}
PLAIN = {"ranks": 4, "seq_len": 96, "heads": 4, "head_dim": 32}

FEATURES = [
    ({"ranks": 1, "seq_len": 97}, "one rank"),
    ({"ranks": 2, "backward": True}, "two ranks"),
    ({"head_dim": 64, "seed": 3}, "three ranks and more"),
    ({"mask": "none"}, "no causal mask"),
    ({"seq_len": 101}, "lengths that do not divide"),
    ({"seq_len": 100}, "shards of odd length"),
    ({"seq_len": 3}, "very short sequences"),
    ({"seq_len": 1024, "head_dim": 16}, "long sequences"),
    ({"kv_heads": 2, "head_dim": 128}, "grouped heads"),
    ({"heads": 3}, "heads that do not divide"),
    ({"batch": 2}, "batch above 1"),
    ({"dtype": "fp16"}, "fp16"),
    ({"dtype": "fp32"}, "fp32"),
    ({"head_dim": 80}, "other head dims"),
    ({"head_dim": 512}, "head dims above 256"),
    ({"value_dim": 16}, "value dim unlike head dim"),
    ({"latent": True, "kv_heads": 1, "head_dim": 576, "value_dim": 512}, "latent attention"),
    ({"kv_dtype": "fp8"}, "K and V in fp8"),
    ({"query_len": 48, "mask": "none"}, "unequal query and key lengths"),
    ({"query_len": 48, "causal_align": "top-left"}, "top-left alignment"),
    ({"scale": 0.3}, "scale"),
    ({"documents": [1, 95]}, "documents"),
    ({"documents": [1, 95], "query_documents": [1, 4], "query_len": 5}, "query documents"),
    ({"window": 7, "mask": "none"}, "window"),
    ({"window_size": [-1, 7], "mask": "none"}, "left and right windows"),
    ({"chunk": 8, "mask": "none"}, "chunked attention"),
    ({"block_causal": 8}, "block-causal mask"),
    ({"mask": "padding", "batch": 2, "lengths": [96, 5]}, "padding"),
    ({"softcap": 3}, "soft cap"),
    ({"alibi": True, "mask": "none"}, "ALiBi"),
    ({"sinks": True}, "sinks"),
    ({"dout_scale": 1e-6, "backward": True}, "small dout"),
    ({"dout_scale": 1e3, "backward": True}, "large dout"),
    ({"strided": True}, "inputs not contiguous"),
    ({"micro_batches": 2}, "two forward passes, one backward"),
    ({"ranks": 2, "groups": 2}, "a group that is not the world"),
    ({"dropout": 0.1}, "dropout, paging, packing or layer"),
    ({"seq_len": 101, "window": 30}, "several features together"),
]


def ran(outcome="right", impl="mine.py", samples=None, reason=None, fields=(), **case):
    case = {**PLAIN, "algorithm": impl, "impl": impl, "kernel": "pytorch", **case}
    entry = result(samples, STATUS[outcome], reason, transport="gloo", **case)
    return {**entry, "outcome": outcome, "diagnosis": [], **dict(fields)}


def wrong_in(*tensors, fields=(), **case):
    checks = [{"tensor": tensor, "passed": False, "max_row_error": 1} for tensor in tensors]
    fields = {"checks": checks, "symptom": ", ".join(tensors), "kind": 1, **dict(fields)}
    return ran("wrong", reason="it is off", fields=fields, **case)


def validation(results, **context):
    return {**document(results, **context), "command": "validate"}


def hostile_validation():
    smallest = {"case": ran(impl=HOSTILE)["case"], "command": f"```\n{HOSTILE}"}
    fields = {
        "symptom": HOSTILE,
        "tracebacks": [{"ranks": [0], "text": f"```\n{HOSTILE}\n{'x' * 100_000}"}],
        "smallest": smallest,
        "notes": [HOSTILE],
        "diagnosis": [HOSTILE * 1000],
        "read_as": [{"topic": "layout", "words": HOSTILE}],
    }
    results = [
        ran("crashed", HOSTILE, reason=HOSTILE, fields=fields),
        ran("wrong", HOSTILE, reason=HOSTILE, fields=fields, batch=2),
        ran("unsupported", HOSTILE, reason=HOSTILE, window=3),
    ]
    return validation(results, libraries={HOSTILE: HOSTILE})


def feature_table(markdown):
    """The table's rows, by their first cells, without Markdown's marks."""
    section = re.search(r"^## Features\n(.*?)^## ", markdown, re.M | re.S)[1]
    lines = [re.sub(r"[\\*]", "", line) for line in section.splitlines() if line.startswith("| ")]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: row[1:] for row in rows}


class Functions(CliTest):
    def drawn(self, *contents, flag="markdown"):
        names = [self.write(f"{i}.json", content) for i, content in enumerate(contents)]
        return self.run_command(["report", *names, f"--{flag}", "-"])[0]

    def rows(self, content):
        return list(csv.DictReader(io.StringIO(self.drawn(content, flag="csv"))))

    def test_each_case_tests_one_feature(self):
        content = validation([ran(**case) for case, _ in FEATURES])
        names = [name for _, name in FEATURES]
        assert [row["feature"] for row in self.rows(content)] == names
        assert list(feature_table(self.drawn(content))) == [
            "feature",
            *names,
            "inputs left unchanged",
        ]

    def test_a_feature_is_right_only_if_all_that_ran_was_right(self):
        changes_k = {"symptom": "changes k", "changed_inputs": True, "checks": []}
        results = [
            ran(),
            wrong_in("dv", backward=True),
            wrong_in("dk", "dv", backward=True),
            ran(batch=2),
            ran("unsupported", reason="no autograd", batch=2, backward=True),
            ran(window=3, backward=True),
            ran("unsupported", reason="only causal", window=3, mask="none"),
            ran("unsupported", reason="no sinks", sinks=True),
            ran(softcap=3),
            ran("crashed", softcap=3, backward=True),
            ran(alibi=True),
            ran("hung", alibi=True),
            ran("crashed", alibi=True),
            ran("wrong", strided=True, fields=changes_k),
            ran(dtype="fp16", backward=True),
            ran(dtype="fp32"),
        ]
        assert feature_table(self.drawn(validation(results))) == {
            "feature": ["mine.py", ""],
            "three ranks and more": ["wrong (dk, dv)", ""],
            "batch above 1": ["right (forward only)", "no autograd"],
            "fp16": ["right", ""],
            "fp32": ["right (forward only)", ""],
            "window": ["right in 1 of 2", "only causal"],
            "soft cap": ["crashed (backward)", ""],
            "ALiBi": ["crashed, hung", ""],
            "sinks": ["unsupported", "no sinks"],
            "inputs not contiguous": ["wrong (changes k)", ""],
            "inputs left unchanged": ["wrong", ""],
        }

    def test_several_files_make_one_table(self):
        markdown = self.drawn(
            validation([ran(backward=True), ran("unsupported", reason="no sinks", sinks=True)]),
            validation([ran("crashed", "torch"), ran(impl="torch", sinks=True)]),
            validation([wrong_in("out")]),
        )
        assert feature_table(markdown) == {
            "feature": ["mine.py (0.json)", "torch", "mine.py (2.json)"],
            "three ranks and more": ["right", "crashed", "wrong (out)"],
            "sinks": ["unsupported [1]", "right (forward only)", "not run"],
            "inputs left unchanged": ["right", "right", "right"],
        }
        assert "- \\[1\\] no sinks\n" in markdown

    def test_an_algorithm_s_pass_is_not_taken_for_the_whole_verdict(self):
        markdown = self.drawn(validation([wrong_in("out"), result()]))
        assert "- mine.py: **1 wrong**\n- The other cases: **1 passed**" in markdown

    def test_a_dry_run_says_nothing_about_features(self):
        markdown = self.drawn(
            validation([{**ran("unsupported", reason="dry run"), "outcome": None}])
        )
        assert "unsupported" not in markdown
        assert "1 skipped" in markdown

    def test_each_kind_of_failure_is_told_once(self):
        smallest = {"case": ran(ranks=2, seq_len=4)["case"], "command": "ringbench validate --x"}
        first = {"smallest": smallest, "diagnosis": ["A block is left out."]}
        stuck = {"kind": 2, "tracebacks": [{"ranks": [0, 3], "text": "File a\n  wait()"}]}
        results = [wrong_in("out", fields=first), *[wrong_in("out", "dq")] * 29]
        markdown = self.drawn(validation([*results, *[ran("hung", fields=stuck)] * 30]))
        for words in (
            "**mine.py is wrong (out)** in 30 cases",
            "- it is off\n- A block is left out.\n",
            "Smallest case: 2 ranks, 4 tokens",
            "```text\nringbench validate --x\n```",
            "**mine.py hung** in 30 cases",
            "Ranks 0 and 3:\n\n```text\nFile a\n  wait()\n```",
            "- mine.py: **30 wrong** (30 hung)",
        ):
            assert markdown.count(words) == 1, words
        assert markdown.count("it is off") == 1

    def test_the_csv_has_a_function_s_fields_and_an_algorithm_leaves_them_empty(self):
        smallest = {"case": ran()["case"], "command": "ringbench validate"}
        rows = self.rows(validation([wrong_in("dk", fields={"smallest": smallest}), result()]))
        names = ["impl", "outcome", "symptom", "kind", "changed_inputs", "smallest_command"]
        assert [[row[name] for name in names] for row in rows] == [
            ["mine.py", "wrong", "dk", "1", "false", "ringbench validate"],
            [""] * len(names),
        ]

    def test_hostile_text_stays_text(self):
        markdown = self.drawn(hostile_validation())
        prose = re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", markdown)
        assert not re.search(r"<img|\x1b|\u202e|(?<!\\)`|^# h", prose, re.M)
        assert max(map(len, markdown.splitlines())) < 2000
        row = self.rows(hostile_validation())[0]
        assert row["impl"] == row["symptom"] == "'" + SHOWN.replace(";=", ";'=")


class FunctionsOnAPage(PageTest):
    def draw(self, *contents):
        names = [self.write(f"{i}.json", content) for i, content in enumerate(contents)]
        self.run_command(["report", *names, "--html", "page.html"])
        self.open_and_inspect("page.html")

    def test_each_function_has_its_own_series_beside_the_algorithms(self):
        sizes = [{"seq_len": length, "samples": steady(length)} for length in (1024, 2048)]
        names = [f"f{i}.py" for i in range(6)]
        self.draw(
            document([ran(impl=name, **size) for name in names for size in sizes]),
            document([result(**{**PLAIN, **size}) for size in sizes]),
        )
        assert self.each("#throughput .legend li") == ["ring", *names]
        colours = self.each("#throughput .panel .series", "getComputedStyle(e).stroke")
        assert len(set(colours)) == len(colours) == 7
        assert self.each("#features") == []

    def test_hostile_text_stays_text(self):
        self.draw(hostile_validation())
        assert self.each("img") == []
        assert self.each("#features th")[1] == SHOWN
