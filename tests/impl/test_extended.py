"""A function under the newer masks, with large heads, latent attention and an fp8 cache."""

import json
import random
import re
import shlex
import sys
from types import SimpleNamespace

import functions
import pytest
import torch
from harness import ROOT
from impl_harness import HERE, ImplTest, shared_report

sys.path.insert(0, str(ROOT / "tool/python"))
from ringbench_rank.adapters._whole_mask import whole_mask
from ringbench_rank.call import mask_keywords

SUITE = json.loads((ROOT / "configs/suites/conformance-extended.json").read_text())
RIGHT = str(HERE / "functions.py")
BUGS = HERE / "extended_bugs.py"

SHARDED = f"""
import sys
sys.path.insert(0, {str(HERE)!r})
from functions import attention
shards = {{!r}}
"""
SHARDS = ("ring", "striped", "zigzag", "head-tail")
RANDOM_CASES = 80

PLAIN = {"ranks": 2, "seq-len": 48, "heads": 4, "head-dim": 16, "pattern": "random"}
DOCUMENTS = {"documents": [20, 4, 24]}
FP8 = {"kv-dtype": "fp8"}

# Each has a case that shows it, words of its diagnosis, and the flags of its smallest case.
PLANTED = {
    "swaps_the_window": (
        {"window-size": [9, 3], "mask": "none"},
        "(--window-size 3,9)",
        "--seq-len 2 --heads 1 --head-dim 8 --window 2",
    ),
    "takes_no_bound_for_no_window": (
        {"window-size": [-1, 3], "mask": "none"},
        "window",
        "--seq-len 4 --heads 1 --head-dim 8 --mask none --window-size=-1,1",
    ),
    "ignores_chunks": (
        {"chunk": 10},
        "ignores the chunks",
        "--seq-len 2 --heads 1 --head-dim 8 --chunk 1",
    ),
    "counts_chunks_across_documents": (
        {"chunk": 10, **DOCUMENTS},
        "counted from the start of the sequence",
        "--heads 1 --head-dim 8 --documents 2,2 --chunk 3",
    ),
    "keeps_the_causal_edge": (
        {"block-causal": 10},
        "ignores the blocks",
        "--seq-len 2 --heads 1 --head-dim 8 --block-causal 2",
    ),
    "ignores_the_alignment": (
        {"causal-align": "top-left", "query-len": 20},
        "(--causal-align bottom-right)",
        "--seq-len 4 --query-len 2 --heads 1 --head-dim 8 --causal-align top-left",
    ),
    "ignores_query_documents": (
        {"query-documents": [7, 1, 4], **DOCUMENTS},
        "(without --query-documents)",
        "--heads 1 --head-dim 8 --documents 2,2 --query-documents 1,1",
    ),
    "takes_the_last_columns": (
        {"latent": True, "head-dim": 576, "value-dim": 512},
        "the last 512 columns of K",
        "--seq-len 2 --heads 1 --head-dim 16 --value-dim 8 --latent",
    ),
    "forgets_k_scale": (
        FP8,
        "without k_scale",
        "--seq-len 2 --heads 1 --head-dim 8 --kv-dtype fp8",
    ),
    "forgets_v_scale": (
        FP8,
        "without v_scale",
        "--seq-len 2 --heads 1 --head-dim 8 --kv-dtype fp8",
    ),
    "scales_by_the_first_head": (
        FP8,
        "the first KV head's",
        "--seq-len 2 --heads 2 --head-dim 8 --kv-dtype fp8",
    ),
}


def random_mask(draw, seq_len, batch):
    def sometimes(chance=0.4):
        return draw.random() < chance

    flags = {"mask": draw.choice(["none", "causal"])}
    if sometimes():
        flags["mask"] = draw.choice(["padding", "padding-causal"])
        flags["lengths"] = [draw.randint(1, seq_len) for _ in range(batch)]
    if sometimes(0.6):
        ends = [0, *sorted(draw.sample(range(1, seq_len), draw.randint(0, 3))), seq_len]
        flags["documents"] = [end - start for start, end in zip(ends, ends[1:])]
    if "documents" in flags and sometimes(0.6):
        flags["query-documents"] = [draw.randint(1, length) for length in flags["documents"]]
    elif sometimes(0.6):
        flags["query-len"] = draw.randint(1, seq_len + 9)
        if "lengths" in flags and sometimes():
            flags["query-lengths"] = [draw.randint(1, flags["query-len"]) for _ in range(batch)]
    if sometimes():
        flags["window-size"] = [draw.choice([-1, 0, 2, 7]), draw.choice([-1, 0, 3, 11])]
    elif sometimes(0.2):
        flags["window"] = draw.randint(1, 9)
    flags |= {name: draw.randint(1, 12) for name in ("chunk", "block-causal") if sometimes()}
    if sometimes():
        flags["causal-align"] = "top-left"
    return flags


def random_case(seed):
    draw = random.Random(seed)
    seq_len, batch = draw.randint(5, 40), draw.randint(1, 2)
    case = {
        "impl": f"{SHARDS[seed % len(SHARDS)]}.py",
        "seed": seed,
        "ranks": 2,
        "seq-len": seq_len,
        "batch": batch,
        "heads": 4,
        "kv-heads": draw.choice([1, 2, 4]),
        "head-dim": 16,
        "value-dim": draw.choice([8, 16]),
        "dtype": draw.choice(["bf16", "fp16", "fp32"]),
        "pattern": draw.choice(["random", "peaked", "needle"]),
        **{name: draw.random() < 0.25 for name in ("alibi", "sinks", "strided")},
        **random_mask(draw, seq_len, batch),
    }
    passes = [{"backward": True}] * 3 + [{"latent": True}, FP8, {"latent": True, **FP8}]
    return case | draw.choice(passes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each function's results, from one run. It has two ranks, since each imports PyTorch."""
    folder = tmp_path_factory.mktemp("extended")
    for shards in SHARDS:
        (folder / f"{shards}.py").write_text(SHARDED.format(shards))
    shared = {key: value for key, value in SUITE.items() if key != "cases"}
    cases = [shared | case | {"impl": RIGHT, "ranks": 2} for case in SUITE["cases"]]
    cases += map(random_case, range(RANDOM_CASES))
    cases += [PLAIN | flags | {"impl": f"{BUGS}:{name}"} for name, (flags, *_) in PLANTED.items()]
    by_name = {}
    for result in shared_report(folder, "validate", cases=cases, code=1)["results"]:
        by_name.setdefault(re.split("[/:]", result["case"]["impl"])[-1], []).append(result)
    return by_name


def assert_right(results, count):
    assert [(r["case"], r["reason"]) for r in results if r["outcome"] != "right"] == []
    assert len(results) == count


def test_a_right_function_passes_the_extended_suite(results):
    assert_right(results["functions.py"], len(SUITE["cases"]))
    assert {result["feature"] for result in results["functions.py"]} == {
        "two ranks",
        "left and right windows",
        "chunked attention",
        "block-causal mask",
        "top-left alignment",
        "query documents",
        "head dims above 256",
        "latent attention",
        "K and V in fp8",
        "several features together",
    }


@pytest.mark.parametrize("shards", SHARDS)
def test_it_is_right_in_random_combinations(results, shards):
    assert_right(results[f"{shards}.py"], RANDOM_CASES // len(SHARDS))


def test_the_adapters_mask_is_that_of_the_right_function(results):
    for result in (result for shards in SHARDS for result in results[f"{shards}.py"]):
        case, cpu = SimpleNamespace(**result["case"]), torch.device("cpu")
        given = mask_keywords(case, "bshd", cpu)
        tokens = torch.arange(case.query_len), torch.arange(case.seq_len)
        wanted, _ = functions.dense_mask(case, given["causal"], *tokens, given)
        mask = whole_mask(case, given["causal"], given["window_size"], given["cu_seqlens"], cpu)
        assert torch.equal(mask, wanted), case


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_is_named_and_shrunk(results, name):
    (result,) = results[name]
    _, words, flags = PLANTED[name]
    assert result["outcome"] == "wrong"
    assert words in " ".join(result["diagnosis"])
    assert f":{name} --ranks 1 {flags} --pattern random" in result["smallest"]["command"]


def flags_in(command):
    """The flags of a printed command, as a suite's case."""
    flags = {}
    for word in shlex.split(command)[2:]:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            flags[name] = value or True
        else:
            flags[name] = word
    return flags


class SmallestCommands(ImplTest):
    def test_each_fails_again(self, results):
        """They share one run, since each run imports PyTorch."""
        smallest = [results[name][0]["smallest"] for name in PLANTED]
        cases = [flags_in(each["command"]) for each in smallest]
        suite = self.write("suite.json", {"cases": cases})
        again = self.report(f"validate --config {suite} --no-shrink", 1)["results"]
        assert [result["outcome"] for result in again] == ["wrong"] * len(PLANTED)
        for each, result in zip(smallest, again):
            assert each["case"].items() <= result["case"].items()
