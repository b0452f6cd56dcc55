"""Every reader opens the whole of what earlier versions wrote. released/README.md lists the files.

The expected values come from the files themselves, so a reader that drops one fails here.
"""

import copy
import csv
import html
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, CliTest
from jsonschema import Draft202012Validator
from tensors import load_tensors

RELEASED = Path(__file__).parent / "released"

# The flags that describe each saved case. Its shapes, dtype and layout are in the file.
TENSOR_FLAGS = {"plain": "", "backward": "--sinks --alibi", "paged": "--lengths 12,5"}
RESULT_TENSORS = {"out", "lse", "dq", "dk", "dv"}
# These fields of a case say where it ran, which differs from one machine to another.
PLACEMENT = {
    "device",
    "transport",
    "kernel",
    "backward_kernel",
    "threads",
    "hosts",
    "oversubscribed",
}
# These say how it was judged. Like the placement, they play no part in matching two cases.
JUDGING = {"only_checked_rows", "input_std", "inputs", "verdict"}


def load(path):
    return json.loads(path.read_text())


def for_each(*patterns, having=None):
    """Runs a test on each released file that matches, and whose JSON has something in `having`."""
    paths = sorted(path for pattern in patterns for path in RELEASED.glob(f"*/{pattern}"))
    if having:
        paths = [path for path in paths if load(path).get(having)]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


def without(fields, names):
    return {name: value for name, value in fields.items() if name not in names}


def assert_holds(actual, expected):
    """A later version may add fields, but each expected one must keep its value."""
    assert {name: actual[name] for name in expected} == expected


def largest(checks, field, tensors=None):
    """JSON has null for an error that is not finite."""
    values = [check[field] for check in checks if not tensors or check["tensor"] in tensors]
    return max((np.inf if value is None else value for value in values), default=None)


def csv_values(document, result):
    """What the CSV's row for a result must hold, by column."""
    values = without(result["case"], {"layer", "only_checked_rows"})
    if layer := result["case"]["layer"]:
        values |= without(layer, {"dim"}) | {"layer_dim": layer["dim"]}
    if timing := result["timing"]:
        values |= without(timing, {"samples_ms", "breakdown", "rehearsal"})
        values["samples"] = len(timing["samples_ms"])
        values |= without(timing["breakdown"] or {}, {"sentence", "ranks"})
        values |= without(timing.get("rehearsal") or {}, {"compute_ms", "busiest_rank"})
    checks = result["checks"]
    return values | {
        "status": result["status"],
        "reason": result["reason"],
        "out_row_error": largest(checks, "max_row_error", {"out"}),
        "gradient_row_error": largest(checks, "max_row_error", {"dq", "dk", "dv", "dx"}),
        "lse_error": largest(checks, "max_row_error", {"lse"}),
        "share_of_bound": largest(checks, "share_of_bound"),
        "peak_bytes_per_rank": result["peak_bytes_per_rank"] or None,
        "date": document["context"]["date"],
        "command": document["command"],
        "complete": document["complete"],
    }


def parse_cell(text, like):
    """A cell of the CSV, as the same kind of value as `like`."""
    if isinstance(like, bool):
        return {"true": True, "false": False}[text]
    if isinstance(like, list):
        return [int(word) for word in text.split()]
    if isinstance(like, (int, float)):
        return float(text)
    return text if like == "" else text or None


def page_phrases(document):
    """The words and figures of a file that its page must show."""
    context = document["context"]
    yield from (context["version"], context["date"], context["cpu"])
    yield " ".join(context["argv"][1:])
    yield from (device["name"] for device in context["devices"])
    for name, value in (context["libraries"] | context["environment"]).items():
        yield f"{name} {value}"
    for result in document["results"]:
        yield from result.get("diagnosis", ())
        if result["planted"]:
            yield result["planted"]["fault"]
        elif result["reason"]:
            yield result["reason"]
    for advice in document["recommendations"]:
        best = advice["best"]
        if best:
            yield f"{best['algorithm']} on {best['ranks']} rank"
        if "candidates" in advice:
            yield from (advice["why"], advice["why_best"], advice["confirm"], advice["framework"])
            yield from (advice["model"]["name"], advice["hardware"]["name"])
            yield from advice["settings"] + advice["assumptions"]
            yield from map(candidate_phrase, advice["candidates"])
    if doctor := document.get("doctor"):
        for finding in doctor["conditions"] + doctor["trials"]:
            yield f"{'ok' if finding['ok'] else 'unmet'} {finding['name']} {finding['detail']}"
    if profile := document.get("profile"):
        attention = profile["attention"]
        yield f"forward {attention['forward']['tflops']:#.3g} TFLOP/s"
        yield f"forward and backward {attention['forward_backward']['tflops']:#.3g} TFLOP/s"
        yield f"decode {attention['decode']['gb_per_s']:#.3g} GB/s"
        for name, link in profile["links"].items():
            yield f"{name} link {link['gb_per_s']:#.3g} GB/s"


def candidate_phrase(candidate):
    words = [candidate["algorithm"], str(candidate["ranks"])]
    if candidate["ulysses_size"]:
        words.append(f"groups of {candidate['ulysses_size']}")
    words.append(candidate["reason"] or f"{candidate['predicted_ms']:.0f} ms")
    return " ".join(words)


def plain_words(text):
    """Text without Markdown's marks and escapes, in lower case and with single spaces."""
    return " ".join(re.sub(r"[\\*`]|\(best\)", "", text).replace("|", " ").lower().split())


class Results(CliTest):
    @for_each("*.json", having="schema")
    def test_the_schema_still_describes_it(self, path):
        Draft202012Validator(load(ROOT / "schema" / "results.schema.json")).validate(load(path))

    @for_each("*.json", having="results")
    def test_the_csv_has_every_result_with_its_values(self, path):
        document = load(path)
        out, _ = self.run_command(["report", path, "--csv", "-"])
        rows = list(csv.DictReader(io.StringIO(out)))
        assert len(rows) == len(document["results"])
        for row, result in zip(rows, document["results"]):
            expected = csv_values(document, result)
            actual = {name: parse_cell(row[name], value) for name, value in expected.items()}
            assert actual == expected

    @pytest.mark.parametrize("form", ["html", "markdown"])
    @for_each("*.json", having="context")
    def test_the_page_shows_what_the_csv_has_no_column_for(self, path, form):
        page, _ = self.run_command(["report", path, f"--{form}", "-"])
        if form == "html":
            page = html.unescape(re.sub(r"<[^>]*>", " ", page))
        page = plain_words(page)
        assert [text for text in page_phrases(load(path)) if plain_words(text) not in page] == []

    @for_each("*.json", having="results")
    def test_compare_finds_every_case_on_both_sides(self, path):
        results = load(path)["results"]
        shutil.copy(path, self.folder)
        # check.json holds one failure, and where nothing passes a comparison is inconclusive.
        code = 4 if path.name == "check.json" else 0
        comparisons = self.report(f"compare {path.name} {path.name}", code)["comparisons"]
        assert len(comparisons) == len(results)
        for comparison, result in zip(comparisons, results):
            assert_holds(comparison["case"], without(result["case"], PLACEMENT | JUDGING))
            expected = {"status": result["status"], "reason": result["reason"], "median_ms": None}
            if result["timing"]:
                expected["median_ms"] = result["timing"]["median_ms"]
            assert_holds(comparison["old"], expected)
            assert_holds(comparison["new"], expected)

    @for_each("suite.json")
    def test_a_suite_gives_the_same_cases_and_they_match_the_old_results(self, path):
        shutil.copy(path, self.folder)
        old_path = path.with_name("validate.json")
        self.run_command("validate --config suite.json --json new.json", 1)
        old, new = load(old_path)["results"], load(self.folder / "new.json")["results"]
        assert len(new) == len(old)
        for now, then in zip(new, old):
            assert_holds(now["case"], without(then["case"], PLACEMENT))
            assert now["status"] == then["status"]
        out, _ = self.run_command(["compare", old_path, "new.json", "--json", "-"])
        assert len(json.loads(out)["comparisons"]) == len(old)


class Advice(CliTest):
    def advice(self, flags):
        return self.report(f"advise {flags}")["recommendations"][0]

    @for_each("doctor.json")
    def test_every_figure_that_the_model_uses_is_taken_from_a_profile(self, path):
        document = load(path)
        profile = document["profile"]

        def answers(changed):
            name = self.write("doctor.json", document | {"profile": changed})
            phases = ("train", "prefill", "decode")
            return [self.advice(f"2 4k --hardware {name} --phase {phase}") for phase in phases]

        original = answers(profile)
        expected = {name: profile[name] for name in ("name", "device", "memory_bytes")}
        assert_holds(original[0]["hardware"], expected | {"gpus_per_node": profile["ranks"]})
        assert profile["attention"]["kernel"] in original[0]["best"]["kernel"]

        # The figures are not printed, so each is changed in turn, and some answer has to move.
        figures = ["memory_gb_per_s", "shared_gb_per_s"]
        figures += ["attention.launch_us", "attention.decode.tflops"]
        for name in ("forward", "forward_backward"):
            figures += [f"attention.{name}.{key}" for key in profile["attention"][name]]
        for name in profile["links"]:
            figures += [f"links.{name}.latency_us", f"links.{name}.gb_per_s"]
        ignored = []
        for figure in figures:
            changed = parent = copy.deepcopy(profile)
            *keys, last = figure.split(".")
            for key in keys:
                parent = parent[key]
            parent[last] = 64 if last == "seq_len" else 0.001
            if answers(changed) == original:
                ignored.append(figure)
        assert ignored == []

    @for_each("sweep.json", "gpu-sweep.json")
    def test_every_measured_time_replaces_a_prediction(self, path):
        shutil.copy(path, self.folder)
        for result in load(path)["results"]:
            case = result["case"]
            phase = "train" if case["backward"] else "prefill"
            if case["query_len"] == 1:
                phase = "decode"
            advice = self.advice(f"2 {case['seq_len']} --results {path.name} --phase {phase}")
            measured = {
                (candidate["algorithm"], candidate["ranks"]): candidate["predicted_ms"]
                for candidate in advice["candidates"]
                if candidate["source"] == "measured"
            }
            assert measured[case["algorithm"], case["ranks"]] == result["timing"]["median_ms"]


class Tensors(CliTest):
    @for_each(*(f"{name}.safetensors" for name in TENSOR_FLAGS))
    def test_check_lists_every_tensor_and_judges_every_row(self, path):
        shutil.copy(path, self.folder)
        tensors = load_tensors(path)
        out, _ = self.run_command(f"check {path.name} {TENSOR_FLAGS[path.stem]} --json r.json")
        # The cache is read only in place of k and v, which the next test covers.
        for name, tensor in without(tensors, {"k_cache", "v_cache", "block_tables"}).items():
            assert re.search(rf"(?m)^ +{name} +\w+ +{re.escape(str(list(tensor.shape)))}", out)
        checks = load(self.folder / "r.json")["results"][0]["checks"]
        assert {check["tensor"] for check in checks} == RESULT_TENSORS & set(tensors)
        assert all(check["rows_checked"] == check["rows"] > 0 for check in checks)

    @for_each("paged.safetensors")
    def test_a_cache_stands_in_for_k_and_v(self, path):
        tensors = load_tensors(path)
        cached = without(tensors, {"k", "v"})
        self.run_command(f"check {self.write('cached.safetensors', cached)} --lengths 12,5")
        again = self.saved("--algorithm ring --ranks 2 --lengths 12,5", cached)
        for name in ("k", "v"):
            for row, length in enumerate((12, 5)):
                assert again[name][row, :length].tobytes() == tensors[name][row, :length].tobytes()

    @for_each("check.json")
    def test_check_gives_the_same_diagnosis(self, path):
        shutil.copy(path.with_name("plain.safetensors"), self.folder)
        result = self.report("check plain.safetensors --mask none", 1)["results"][0]
        old = load(path)["results"][0]
        assert_holds(result["case"], without(old["case"], PLACEMENT))
        assert "--mask causal" in result["diagnosis"][-1]
        errors = [[check["max_abs_error"] for check in r["checks"]] for r in (result, old)]
        assert errors[0] == pytest.approx(errors[1])

    @for_each("*.safetensors")
    def test_validate_takes_every_input_bit_for_bit(self, path):
        shutil.copy(path, self.folder)
        tensors = load_tensors(path)
        flags = "--backward --sinks --alibi" if "dout" in tensors else TENSOR_FLAGS[path.stem]
        # Under another seed, a tensor that was generated and not read would differ.
        again = self.saved(f"--inputs {path.name} --algorithm ring --ranks 2 --seed 99 {flags}")
        for name, tensor in without(tensors, {"k_cache", "v_cache", "block_tables"}).items():
            assert (again[name].dtype, again[name].shape) == (tensor.dtype, tensor.shape), name
            if name in RESULT_TENSORS:  # Another CPU's kernel may round differently.
                np.testing.assert_allclose(
                    again[name].astype(float), tensor.astype(float), atol=0.02, err_msg=name
                )
            else:
                assert again[name].tobytes() == tensor.tobytes(), name
