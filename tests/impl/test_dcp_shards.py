"""Functions with `shards = "dcp"`, and their captures."""

import pytest
from impl_harness import HERE, ImplTest, shared_report

FILE = HERE / "dcp_functions.py"
SHAPE = {"ranks": 2, "seq-len": 21, "query-len": 3, "heads": 4, "kv-heads": 2, "head-dim": 8}

# It places the keys itself, and captures what it computes.
CAPTURING = f"""
import sys
sys.path[:0] = [{str(HERE)!r}, {str(HERE.parent / "cli")!r}]
import dcp_functions
from built_package import ringbench

shards = "dcp"

def token_index(case, rank):
    return range(5 * rank, case.seq_len if rank else 5)

def attention(q, k, v, *, group, token_index, case):
    out, lse = dcp_functions.attention(q, k, v, group=group, token_index=token_index, case=case)
    ringbench.capture(
        "dump", q, k, v, out, group=group, shards="dcp", lse=lse, token_index=token_index[1]
    )
    return out, lse
"""

CASES = {
    "right": {"batch": 2},
    "interleaved": {"ring-seq-size": 4, "query-len": 1},
    "rank without keys": {"ring-seq-size": 32},
    "prefill": {"query-len": 21},
    "backward": {"backward": True},
    "uneven heads": {"heads": 3, "kv-heads": 1},
    "without weights": {"impl": f"{FILE}:without_weights"},
    "wrong heads": {"impl": f"{FILE}:next_ranks_heads"},
    "capturing": {"impl": "capturing.py", "pattern": "random"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dcp")


@pytest.fixture(scope="module")
def results(folder):
    (folder / "capturing.py").write_text(CAPTURING)
    cases = [{"impl": str(FILE), **SHAPE, **case} for case in CASES.values()]
    return dict(zip(CASES, shared_report(folder, "validate --no-shrink", cases, 1)["results"]))


@pytest.mark.parametrize("name", ["right", "interleaved", "rank without keys", "capturing"])
def test_a_right_function_is_right_in_every_head(results, name):
    result = results[name]
    assert result["outcome"] == "right"
    case = result["case"]
    rows = case["batch"] * case["query_len"] * case["heads"]
    assert {check["rows_checked"] for check in result["checks"]} == {rows}


@pytest.mark.parametrize(
    ("name", "reason"),
    [("prefill", "for decode"), ("backward", "for decode"), ("uneven heads", "divide --heads")],
)
def test_other_cases_are_unsupported(results, name, reason):
    assert results[name]["outcome"] == "unsupported"
    assert reason in results[name]["reason"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("without weights", "added up, not weighted"), ("wrong heads", "heads on the wrong ranks")],
)
def test_a_mistake_is_named(results, name, words):
    assert results[name]["outcome"] == "wrong"
    assert words in " ".join(results[name]["diagnosis"])


class Capture(ImplTest):
    @pytest.mark.usefixtures("results")
    def test_it_is_checked_without_a_flag(self, folder):
        (result,) = self.report(f"check {folder / 'dump'}")["results"]
        case = result["case"]
        assert (case["algorithm"], case["heads"], case["seq_len"]) == ("dcp", 4, 21)
