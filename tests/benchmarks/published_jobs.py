"""Holds the advisor's estimates of whole jobs against published ones, and prints results/jobs.md.

Exits 1 if it misses a target job's memory by over 15%, or its tokens a second by over 30%.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

PRESETS = Path(__file__).resolve().parents[2] / "configs/models"
GIB = 1 << 30
PAGE_WIDTH = 132


class Figure(NamedTuple):
    name: str
    tolerance: float
    read: Callable[[Any, Any], float]  # It takes the recommendation and the job's candidate.


MEMORY = Figure("GiB a GPU", 0.15, lambda _, c: c["job_bytes_per_rank"] / GIB)
WEIGHTS = Figure("GiB of weights", 0.15, lambda _, c: c["job_memory"]["weights"] / GIB)
CACHE = Figure("cached tokens", 0.15, lambda _, c: c["cached_tokens"])
LONGEST = Figure("longest length", 0.15, lambda advice, _: advice["longest_length"])
SPEED = Figure("tokens/s a GPU", 0.3, lambda _, c: c["tokens_per_s_per_gpu"])


class Job(NamedTuple):
    name: str
    words: str  # These follow `ringbench advise`.
    published: dict[Figure, float]
    framework: str = ""
    tensor: int = 1
    pipeline: int = 1
    sequence: int = 1
    algorithm: str = ""  # Without it, the job's candidate is the first of its sizes.


class Row(NamedTuple):
    job: str
    figure: Figure
    published: float
    predicted: float
    fit: str

    def error(self) -> float:
        return self.predicted / self.published - 1

    def is_met(self) -> bool:
        return abs(self.error()) <= self.figure.tolerance


def torchtitan(name: str, words: str, published: dict[Figure, float], **sizes: Any) -> Job:
    """pytorch/torchtitan, benchmarks/llama3_h100_202412_torchtitan.md."""
    words += " --hardware h100-sxm-fa2 --memory 95 --recompute --loss full"
    return Job(name, words, published, "torchtitan", **sizes)


def simumax(name: str, words: str, length: int, gib: float, ms: float, **sizes: Any) -> Job:
    """MooreThreads/SimuMax, docs/b200/b200_release_v1.2_summary.md, with 4 micro-batches."""
    replica = sizes.get("tensor", 1) * sizes.get("pipeline", 1) * sizes.get("sequence", 1)
    sequences = 4 * 8 // replica
    words = f"8 {length} {words} --hardware b200 --zero 1 --loss full --global-batch {sequences}"
    speed = sequences * length / 8 / (ms / 1e3)
    algorithm = "ulysses" if "sequence" in sizes else ""
    return Job(name, words, {MEMORY: gib, SPEED: speed}, "megatron", algorithm=algorithm, **sizes)


def trl(name: str, words: str, published: dict[Figure, float], **sizes: Any) -> Job:
    """TRL's long_context_training page, and the script of its example."""
    words += " --hardware h100-sxm --recompute --loss chunked --offload activations"
    algorithm = "allgather" if "sequence" in sizes else ""
    return Job(name, words, published, "trl", algorithm=algorithm, **sizes)


def axolotl(hardware: str, gpus: int, length: int) -> Job:
    """Axolotl's post on sequence parallelism."""
    words = f"{gpus} {gpus * length} --model llama-3.1-8b --hardware {hardware}"
    words += " --finetune qlora --loss chunked --zero 0"
    name = f"Llama 3.1 8B, QLoRA, {gpus} x {hardware}"
    return Job(name, words, {LONGEST: gpus * length}, "axolotl", sequence=gpus)


def llm_d(name: str, words: str, published: dict[Figure, float], sequence: int) -> Job:
    """llm-d's post on decode context parallelism."""
    words = f"8 34816 {words} --phase decode --weights fp8 --hardware h200 --expert-parallel 8"
    name += f", decode size {sequence}"
    return Job(name, words, published, "vllm", tensor=8, sequence=sequence)


def llama_405b(name: str, flags: str) -> Job:
    """arXiv 2407.21783. A token is six FLOPs for each parameter, and causal attention's."""
    flops = 6 * 405e9 + 6 * 126 * 16384 * 131072
    words = f"16384 128k --model llama-3.1-405b --hardware h100-sxm {flags}"
    published = {SPEED: 380e12 / flops}
    return Job(name, words, published, tensor=8, pipeline=16, sequence=16, algorithm="allgather")


def targets() -> Iterator[Job]:
    yield torchtitan(
        "Llama 3.1 8B, 256k", "8 256k --model llama-3.1-8b", {MEMORY: 84.5}, sequence=8
    )
    cut = "--model llama-3.1-70b --layers 12"
    yield simumax("Llama 3 70B, 12 layers, 32k", cut, 32768, 104.5, 1768, sequence=8)
    speed = 2**20 / 8 / 380
    yield trl("Qwen3-8B, 1m", "8 1m --model qwen3-8b", {MEMORY: 56, SPEED: speed}, sequence=8)
    for gpus in (1, 8):
        yield axolotl("rtx-4090", gpus, 4096)
        yield axolotl("h100-sxm", gpus, 16500)
    qwen = "--model qwen3-235b-a22b --memory-utilization 0.45"
    yield llm_d("Qwen3-235B", qwen, {WEIGHTS: 27.7, CACHE: 686_272}, 1)
    yield llm_d("Qwen3-235B", qwen, {CACHE: 1_372_640}, 2)
    yield llama_405b("Llama 3 405B, 128k", "")
    yield llama_405b("Llama 3 405B, 128k, recomputed", "--recompute")


def other_torchtitan_jobs() -> Iterator[Job]:
    for size, gib, speed in ((1, 83.9, 3890), (2, 84.2, 2540), (4, 84.0, 1071)):
        words = f"8 {32 * size}k --model llama-3.1-8b"
        published = {MEMORY: gib, SPEED: speed}
        yield torchtitan(f"Llama 3.1 8B, {32 * size}k", words, published, sequence=size)
    yield torchtitan("Llama 3.1 8B, 256k", "8 256k --model llama-3.1-8b", {SPEED: 548}, sequence=8)
    words = "256 8k --model llama-3.1-70b --batch 16 --global-batch 512"
    yield torchtitan("Llama 3.1 70B, 8k", words, {MEMORY: 71.9, SPEED: 829}, tensor=8)
    for size, gib, speed in ((1, 75.3, 76), (2, 75.9, 47), (4, 77.1, 31), (8, 84.9, 16)):
        words = f"512 {32 * size}k --model llama-3.1-405b --global-batch {64 // size}"
        name, published = f"Llama 3.1 405B, {32 * size}k", {MEMORY: gib, SPEED: speed}
        yield torchtitan(name, words, published, tensor=8, pipeline=8, sequence=size)


def other_simumax_jobs() -> Iterator[Job]:
    models = {
        "70B": "--model llama-3.1-70b --layers 12",
        "405B": "--model llama-3.1-405b --layers 4 --kv-heads 16",
    }
    for model, length, tensor, pipeline, sequence, gib, ms in (
        ("70B", 4, 1, 2, 1, 66.55, 843.0),
        ("70B", 4, 2, 1, 1, 60.68, 725.5),
        ("70B", 4, 4, 1, 1, 39.07, 409.8),
        ("70B", 4, 8, 1, 1, 28.29, 280.9),
        ("70B", 32, 2, 1, 4, 68.43, 1758.0),
        ("70B", 128, 2, 1, 4, 112.67, 11315.7),
        ("70B", 128, 1, 1, 8, 147.99, 11301.9),
        ("405B", 4, 1, 2, 1, 87.08, 1074.6),
        ("405B", 4, 2, 1, 1, 81.59, 907.3),
        ("405B", 4, 4, 1, 1, 52.89, 476.0),
        ("405B", 4, 8, 1, 1, 38.57, 258.8),
        ("405B", 32, 2, 1, 4, 87.03, 1984.7),
        ("405B", 32, 1, 1, 8, 139.22, 2003.6),
        ("405B", 128, 2, 1, 4, 118.13, 10577.6),
    ):
        name = f"Llama 3 {model}, {length}k, tensor {tensor}, pipeline {pipeline}"
        sizes = {"tensor": tensor, "pipeline": pipeline}
        if sequence > 1:
            sizes["sequence"] = sequence
        yield simumax(name, models[model], 1024 * length, gib, ms, **sizes)
    for experts, pipeline, gib, ms in ((8, 1, 104.3, 603.2), (4, 2, 114.0, 452.2)):
        words = f"--model deepseek-cut.json --expert-parallel {experts}"
        name = f"DeepSeek-V3, 4k, experts {experts}, pipeline {pipeline}"
        yield simumax(name, words, 4096, gib, ms, pipeline=pipeline)


def other_trl_jobs() -> Iterator[Job]:
    yield trl("Qwen3-4B, 1m on 4", "4 1m --model qwen3-4b.json", {MEMORY: 63.6}, sequence=4)
    yield trl("Qwen3-4B, 96k on 1", "1 96k --model qwen3-4b.json", {MEMORY: 48.8})
    speed = 2**20 / 8 / 137
    yield trl("Qwen3-0.6B, 1m on 8", "8 1m --model qwen3-0.6b.json", {SPEED: speed}, sequence=8)


def other_llm_d_jobs() -> Iterator[Job]:
    model = "--model deepseek-v3 --memory-utilization 0.9"
    yield llm_d("DeepSeek-R1", model, {WEIGHTS: 79.59, CACHE: 602_928}, 1)
    yield llm_d("DeepSeek-R1", model, {CACHE: 3_483_136}, 8)


def other_meta_jobs() -> Iterator[Job]:
    yield llama_405b("Llama 3 405B, 128k", "--global-batch 128")
    yield llama_405b("Llama 3 405B, 128k, recomputed", "--global-batch 128 --recompute")


def write_models(folder: Path) -> None:
    """These are presets with a few keys changed."""
    qwen = {"tie_word_embeddings": True}
    small = {"num_hidden_layers": 28, "num_attention_heads": 16}
    for name, preset, changes in (
        ("deepseek-cut", "deepseek-v3", {"num_hidden_layers": 4, "first_k_dense_replace": 1}),
        ("qwen3-4b", "qwen3-8b", {**qwen, "hidden_size": 2560, "intermediate_size": 9728}),
        (
            "qwen3-0.6b",
            "qwen3-8b",
            {**qwen, **small, "hidden_size": 1024, "intermediate_size": 3072},
        ),
    ):
        config = json.loads((PRESETS / f"{preset}.json").read_text())
        (folder / f"{name}.json").write_text(json.dumps(config | changes))


def rows_of(job: Job, binary: Path, folder: Path) -> Iterator[Row]:
    words = f"{job.words} --tensor-parallel {job.tensor} --pipeline-parallel {job.pipeline}"
    if job.framework:
        words += f" --framework {job.framework}"
    command = [str(binary), "advise", *words.split(), "--json", "-"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"advise {words}\n{done.stderr}")
    (advice,) = json.loads(done.stdout)["recommendations"]
    candidate = next(
        c
        for c in advice["candidates"]
        if c["ranks"] == job.sequence and job.algorithm in ("", c["algorithm"]) and c["job_memory"]
    )
    name = f"{job.name} ({job.framework or 'no framework'})"
    for figure, published in job.published.items():
        yield Row(name, figure, published, figure.read(advice, candidate), candidate["fit"])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}"


def show(title: str, note: str, rows: list[Row]) -> None:
    print(f"\n## {title}\n\n{textwrap.fill(note, PAGE_WIDTH)}\n")
    for kind, tolerance in (("memory", MEMORY.tolerance), ("speed", SPEED.tolerance)):
        if alike := [row for row in rows if (row.figure == SPEED) == (kind == "speed")]:
            median = statistics.median(abs(row.error()) for row in alike)
            met = f"{sum(row.is_met() for row in alike)} of {len(alike)} predictions of {kind}"
            print(f"- {met} are within {tolerance:.0%}. The median error is {median:.0%}.")
    print("\n| Job | Figure | Published | Predicted | Error | Fit |\n" + "|---" * 6 + "|")
    for row in rows:
        error = f"{row.error():+.0%}" if row.is_met() else f"**{row.error():+.0%}**"
        figures = f"{number(row.published)} | {number(row.predicted)} | {error}"
        print(f"| {row.job} | {row.figure.name} | {figures} | {row.fit} |")


INTRODUCTION = (
    "This page compares the predictions of [the job model](../docs/job-model.md) with jobs that "
    "others have published. It is printed by `python3 tests/benchmarks/published_jobs.py "
    "build/ringbench`, which holds each job's flags and source. ringbench ran nothing here on a "
    "GPU. An error beyond the tolerance is in bold. Every job really ran, so a fit of `no` means "
    "that its memory was overestimated. None of this is a blind test, because all the jobs were "
    "known when the formulas were written."
)

TARGETS = (
    "The model's rate of matrix products and its runtime overhead were chosen to match these jobs. "
    "The later sections have other jobs from the same sources. A job is predicted with its "
    "framework, and again without one. For Llama 3 405B, Meta gives 380 TFLOP/s, which is "
    "converted to tokens a second by counting attention as causal."
)

OTHER_JOBS = (
    (
        "torchtitan's benchmarks",
        "These jobs ran in fp8 on H100s limited to 500 W, but are predicted in bf16 at full power "
        "with FlashAttention-2. The advisor interleaves pipeline stages, which the 405B jobs did "
        "not. The published memory is what the allocator reserved.",
        other_torchtitan_jobs,
    ),
    (
        "SimuMax's B200 table",
        "The 70B model is cut to 12 layers, and the others to 4. The published memory counts only "
        "tensors, without the runtime's overhead.",
        other_simumax_jobs,
    ),
    (
        "TRL's long-context page",
        "The page's figures for Qwen3-4B imply that the weights and the optimiser are in bf16. "
        "The advisor counts them in fp32.",
        other_trl_jobs,
    ),
    (
        "llm-d's post",
        "The decode size is the number of GPUs that share a sequence's cache. The post shows 11 "
        "GiB more overhead at size 8 than at size 1, and the job model does not count that.",
        other_llm_d_jobs,
    ),
    (
        "Meta's own batch",
        "A training step in Meta's paper has 128 sequences. Meta interleaved the pipeline stages, "
        "but without recomputation the advisor finds too little memory to do so.",
        other_meta_jobs,
    ),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--targets", action="store_true", help="leave out the other jobs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_models(folder)

        def run(jobs: list[Job]) -> list[Row]:
            return [row for job in jobs for row in rows_of(job, arguments.binary.resolve(), folder)]

        jobs = list(targets())
        # Without a framework, a decode split has GPUs of its own, and so is another job.
        plain = [j for j in jobs if j.framework and (j.framework != "vllm" or j.sequence == 1)]
        rows = run(jobs + [job._replace(framework="") for job in plain])
        print(f"# Whole jobs\n\n{textwrap.fill(INTRODUCTION, PAGE_WIDTH)}")
        show("Targets", TARGETS, rows)
        if not arguments.targets:
            for title, note, others in OTHER_JOBS:
                show(f"Other jobs: {title}", note, run(list(others())))
    return 0 if all(row.is_met() for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
