"""The default suite, on right functions and on a few of the planted bugs of tests/peers."""

import shlex
import subprocess
import sys

import pytest
from harness import BUILD, ROOT, strict_json

RING = "impl_head_tail.py"
GATHERED = "impl_keywords.py"


def run(arguments, code):
    done = subprocess.run(
        [BUILD / "ringbench", *arguments, "--json", "-"],
        cwd=ROOT / "tests/peers",
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == code, done.stderr
    return strict_json(done.stdout)["results"]


@pytest.fixture(scope="module")
def results():
    """Each function's results. They share one run, which imports PyTorch once."""
    impls = [RING, GATHERED, f"{RING}:fp16_gradients", f"{GATHERED}:ignores_both_masks"]
    flags = ["--python", sys.executable, "--device", "cpu"]
    everything = run(["validate", "--impl", ",".join(impls), *flags], code=1)
    return {
        impl.split(":")[-1]: [each for each in everything if each["case"]["impl"] == impl]
        for impl in impls
    }


def smallest_cases(results):
    return [result["smallest"]["case"] for result in results if result.get("smallest")]


def test_a_function_that_takes_every_keyword_is_right_in_every_case(results):
    assert {result["outcome"] for result in results[GATHERED]} == {"right"}


def test_a_right_ring_fails_nowhere(results):
    outcomes = [result["outcome"] for result in results[RING]]
    assert set(outcomes) == {"right", "unsupported"}
    assert outcomes.count("right") >= 30


def test_a_bug_that_needs_a_small_dout_keeps_it(results):
    smallest = smallest_cases(results["fp16_gradients"])[0]
    assert (smallest["dout_scale"], smallest["dtype"]) == (1e-6, "bf16")
    assert (smallest["ranks"], smallest["heads"], smallest["head_dim"]) == (1, 1, 8)


def test_the_command_of_a_smallest_case_shows_it_again(results):
    smallest = next(each["smallest"] for each in results["fp16_gradients"] if each.get("smallest"))
    (again,) = run([*shlex.split(smallest["command"])[1:], "--no-shrink"], code=1)
    assert smallest["case"].items() <= again["case"].items()
    assert again["diagnosis"] == smallest["diagnosis"]


def test_two_ignored_masks_are_shrunk_apart(results):
    window, documents = smallest_cases(results["ignores_both_masks"])
    assert (window["window"], window["documents"]) == (2, None)
    assert (documents["window"], documents["documents"]) == (None, [2, 2])
