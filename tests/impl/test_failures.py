"""A function that crashes, hangs or breaks the contract: what is said, and that the run goes on."""

import signal
from pathlib import Path

import pytest
from harness import wait_for
from impl_harness import HERE, ImplTest, shared_report

MISHAPS = HERE / "mishaps.py"
SMALL = "--seq-len 12 --heads 2 --head-dim 8 --pattern random --backward --no-shrink"
NAMES = [
    "raises_on_rank_1",
    "not_implemented",
    "segfaults_on_rank_1",
    "exits",
    "deadlocks",
    "dozes",
    "returns_nothing",
    "transposes_out",
    "returns_fp32",
    "flattens_lse",
    "returns_lse_on_rank_0",
    "changes_k",
    "detaches",
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each function's results: in the case that goes wrong, and in the one after it."""
    impls = ",".join(f"{MISHAPS}:{name}" for name in NAMES)
    report = shared_report(
        tmp_path_factory.mktemp("failures"),
        f"validate --impl {impls} {SMALL} --ranks 2",
        cases=[{"seed": 1}, {"seed": 2}],
        code=1,
    )
    assert report["complete"]
    by_name = {}
    for result in report["results"]:
        by_name.setdefault(result["case"]["impl"].rpartition(":")[2], []).append(result)
    return by_name


def test_the_run_goes_on_after_each(results):
    assert {name: pair[1]["outcome"] for name, pair in results.items()} == dict.fromkeys(
        NAMES, "right"
    )


def test_an_exception_shows_the_traceback_of_its_rank_alone(results):
    result = results["raises_on_rank_1"][0]
    assert (result["outcome"], result["status"]) == ("crashed", "error")
    assert result["reason"] == "rank 1 raised KeyError: 'the missing key'"
    (traceback,) = result["tracebacks"]
    assert traceback["ranks"] == [1]
    assert 'return {}["the missing key"]' in traceback["text"]
    assert "about to look" in traceback["text"]
    assert "ringbench_rank" not in traceback["text"]


def test_not_implemented_is_a_crash(results):
    result = results["not_implemented"][0]
    assert result["outcome"] == "crashed"
    assert [traceback["ranks"] for traceback in result["tracebacks"]] == [[0, 1]]


def test_a_death_is_named_and_not_the_errors_that_it_gives_the_others(results):
    result = results["segfaults_on_rank_1"][0]
    assert result["outcome"] == "crashed"
    assert result["reason"].startswith("rank 1 was killed by signal 11")
    assert " at mishaps.py:" in result["reason"]
    (traceback,) = result["tracebacks"]
    assert traceback["ranks"] == [1]
    assert "ctypes.string_at(0)" in traceback["text"]
    assert "exited with status 7" in results["exits"][0]["reason"]


def test_a_hang_shows_where_each_rank_was(results):
    result = results["deadlocks"][0]
    assert (result["outcome"], result["status"]) == ("hung", "error")
    waiting, finished = result["tracebacks"]
    assert waiting["ranks"] == [0]
    assert "dist.recv(torch.empty(1), 1)" in waiting["text"]
    assert finished == {"ranks": [1], "text": "It had finished.\n"}


def test_a_short_sleep_is_no_hang(results):
    assert results["dozes"][0]["outcome"] == "right"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("returns_nothing", "returned NoneType, but must return out or (out, lse)"),
        ("transposes_out", "out has the shape [1, 2, 6, 8], but must have [1, 6, 2, 8]"),
        ("returns_fp32", "out has the dtype torch.float32, but must have that of q"),
        ("flattens_lse", "lse has the shape [12], but must have [1, 2, 6]"),
        ("returns_lse_on_rank_0", "lse on only some of the ranks"),
        ("changes_k", "writes into k on ranks 0-1"),
        ("detaches", "gave k, q and v no gradient"),
    ],
)
def test_a_broken_contract_is_wrong(results, name, words):
    result = results[name][0]
    assert (result["outcome"], result["status"]) == ("wrong", "fail")
    assert words in " ".join(result["diagnosis"])


def test_no_command_is_printed_for_a_failure_that_needs_an_earlier_case(tmp_path):
    command = f"validate --impl {MISHAPS}:remembers_the_scale --ranks 1 {SMALL}"
    cases = [{"scale": 0.25}, {"scale": 2}]
    report = shared_report(tmp_path, command.replace(" --no-shrink", ""), cases, code=1)
    first, second = report["results"]
    assert (first["outcome"], second["outcome"]) == ("right", "wrong")
    assert not second.get("smallest")
    assert "an earlier case has left something behind" in second["diagnosis"][-1]


def processes_with(marker):
    """The processes that have the marker in their environment, as all those of a run do."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if str(marker).encode() in environment.read_bytes():
                found.append(environment.parent.name)
        except OSError:
            continue
    return found


class NoProcessIsLeft(ImplTest):
    command = f"validate --impl {MISHAPS}:spins_with_a_daemon {SMALL} --ranks 1 --seed 1"

    def test_after_a_busy_hang(self):
        marker = self.folder / "daemon"
        (result,) = self.report(f"{self.command} --timeout 2", 3, DAEMON_MARKER=marker)["results"]
        assert result["outcome"] == "hung"
        assert "in spins_with_a_daemon" in result["tracebacks"][0]["text"]
        assert processes_with(marker) == []

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
    def test_after_a_signal(self, ending):
        marker = self.folder / "daemon"
        process = self.start(self.command, DAEMON_MARKER=marker)
        wait_for((self.folder / "daemon.0").exists, 120)
        assert len(processes_with(marker)) == 5  # The coordinator, worker, server, rank and daemon.
        process.send_signal(ending)
        assert process.wait(60) in (130, -signal.SIGKILL)
        wait_for(lambda: not processes_with(marker))
