"""Plants bugs in a real ring over gloo, and counts those that `ringbench check` catches and names.

The ring without a bug must pass. Every bug must be caught, three in four must be named, and none
may be misnamed. Each bug runs in contiguous and in head-tail shards, and each run is counted.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import gloo_ring
import pytorch_attention
import torch
import torch.distributed as dist
from check_cases import Case, cases_folder, judge
from gloo_ranks import run_on_ranks, shard_positions
from ring_bugs import Bug
from safetensors.torch import load_file
from saved_run import Tensors

# Every sentence that names a cause must fit the bug's expression, in either case of letters.
NAMES = {
    Bug.BF16_POSITIONS: r"positions.*(bf16|16 bits)",
    Bug.LOCAL_ROWS: r"local row",
    Bug.MASK_ORDER: r"mask.*(order|shards)|in (zigzag|head-tail) order",
    Bug.LAST_KEY_LOST: r"last key",
    Bug.TILE_LOST: r"\btile\b",
    Bug.DOCUMENT_EDGES: r"document.*(edge|off by one)",
    Bug.DOCUMENTS_IGNORED: r"documents.*ignored|ignor.*documents",
    Bug.FP8_V: r"\bv\b.*(fp8|e4m3)",
    Bug.OFFSETS_WRAP: r"offset.*wrap",
    Bug.FORWARD_BLOCK_LOST: r"(missing|lost) block",
    Bug.FORWARD_BLOCK_TWICE: r"repeated block|twice",
    Bug.BLOCKS_AVERAGED: r"blocks.*averaged",
    Bug.BF16_LSE: r"\blse\b.*(bf16|16 bits)|(bf16|16-bit) lse",
    Bug.BACKWARD_BLOCK_LOST: r"(missing|lost) block",
    Bug.BACKWARD_WITHOUT_DIAGONAL: r"diagonal|its own key",
    Bug.BACKWARD_IGNORES_DOCUMENTS: r"documents.*ignored|ignor.*documents",
    Bug.OWN_LSE: r"own lse",
    Bug.NO_DELTA: r"delta",
    Bug.DK_WITHOUT_SCALE: r"(without|lacks) the scale|factor of 8\b|computed without it",
    Bug.GROUPS_AVERAGED: r"group.*averaged|averaged.*group|factor of 0\.5\b",
    Bug.RANK_PART_LOST: r"without the part that rank 2 adds to other ranks",
    Bug.LEFT_ON_NEIGHBOUR: r"wrong rank|neighbour",
    Bug.DK_HOLDS_DV: r"dk \+ dv|sum of dk and dv",
    Bug.DK_FACTOR: r"\b1\.02",
}

RANKS = 4
SHARDS = ("ring", "head-tail")
TOKENS = 1024
# At 1,024 tokens a shard of q has exactly 2^16 elements, so no offset would wrap. At this length
# the last third of each shard of q lies beyond that, and k and v still lie within it.
TOKENS_THAT_WRAP = 1536
CU_SEQLENS = (0, 200, 610, 700, TOKENS)
NEED_DOCUMENTS = (Bug.DOCUMENT_EDGES, Bug.DOCUMENTS_IGNORED, Bug.BACKWARD_IGNORES_DOCUMENTS)

# Errors are in roundings: the RMS error over that of the exact result rounded once to bf16.
MOST_ROUNDINGS_WITHOUT_BUG = 1.5
FEWEST_ROUNDINGS_WITH_BUG = 2.0
LSE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Run:
    shards: str
    bug: Bug | None
    documents: bool

    def tokens(self) -> int:
        return TOKENS_THAT_WRAP if self.bug is Bug.OFFSETS_WRAP else TOKENS

    def inputs(self) -> Tensors:
        """The whole sequence, as [batch, heads, tokens, dim]."""
        return pytorch_attention.drawn(
            batch=1, heads=4, kv_heads=2, tokens=self.tokens(), dim=64, dtype=torch.bfloat16
        )

    def positions(self, rank: int) -> torch.Tensor:
        return shard_positions(self.shards, rank, RANKS, self.tokens())

    def title(self) -> str:
        if self.bug:
            return str(self.bug.value)
        return "no bug, with documents" if self.documents else "no bug"

    def case(self, root: Path) -> Case:
        flags = f"--shards {self.shards}"
        if self.bug:
            label = self.bug.name.lower().replace("_", "-")
            return Case(root / f"{label}.{self.shards}", flags, "fail", f"(?i){NAMES[self.bug]}")
        label = "no-bug-documents" if self.documents else "no-bug"
        return Case(root / f"{label}.{self.shards}", flags)


def all_runs() -> list[Run]:
    right = [Run(shards, None, documents) for documents in (False, True) for shards in SHARDS]
    return right + [Run(shards, bug, bug in NEED_DOCUMENTS) for bug in Bug for shards in SHARDS]


def run_rank(cases: dict[Run, Case]) -> None:
    """Takes this rank's part in every run, and saves its file in each case's folder."""
    rank, group = dist.get_rank(), dist.group.WORLD
    assert group is not None
    for run, case in cases.items():
        rows = run.positions(rank)
        saved = {name: whole.transpose(1, 2)[:, rows] for name, whole in run.inputs().items()}
        if run.documents:
            saved["cu_seqlens"] = torch.tensor(CU_SEQLENS, dtype=torch.int32)
        q, k, v = (saved[name].requires_grad_() for name in "qkv")
        out, lse = gloo_ring.attention(
            q,
            k,
            v,
            group=group,
            causal=True,
            cu_seqlens=saved.get("cu_seqlens"),
            shards=run.shards,
            bug=run.bug,
        )
        dq, dk, dv = torch.autograd.grad(out, (q, k, v), saved["dout"])
        case.save(saved | {"out": out, "lse": lse, "dq": dq, "dk": dk, "dv": dv}, f"rank{rank}")


def gathered(run: Run, case: Case) -> Tensors:
    """The ranks' results in the order of the sequence, with the heads before the tokens."""
    files = [load_file(path) for path in case.files()]
    order = torch.cat([run.positions(rank) for rank in range(RANKS)]).argsort()
    results = {"lse": torch.cat([file["lse"] for file in files], 2)}
    for name in ("out", "dq", "dk", "dv"):
        results[name] = torch.cat([file[name] for file in files], 1).transpose(1, 2)
    return {name: tensor[:, :, order] for name, tensor in results.items()}


def exact_results(run: Run) -> Tensors:
    """PyTorch's attention in fp64, under a mask that shares no code with the ring's."""
    inputs = pytorch_attention.converted(run.inputs(), torch.float64)
    lengths = torch.tensor(CU_SEQLENS).diff().tolist() if run.documents else [run.tokens()]
    visible = torch.block_diag(*(torch.ones(n, n).tril() for n in lengths)).bool()
    q, k = inputs["q"], inputs["k"]
    scores = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT / q.shape[-1] ** 0.5
    lse = scores.masked_fill(~visible, -torch.inf).logsumexp(-1)
    return pytorch_attention.attention(inputs, attn_mask=visible) | {"lse": lse}


def confirmed_errors(cases: dict[Run, Case]) -> dict[Run, float]:
    """Each run's largest error in roundings.

    It exits unless the ring without a bug agrees with PyTorch and every bug makes it disagree.
    """
    exact_by_inputs: dict[tuple[int, bool], Tensors] = {}
    errors = {}
    for run, case in cases.items():
        key = run.tokens(), run.documents
        if key not in exact_by_inputs:
            exact_by_inputs[key] = exact_results(run)
        actual, exact = gathered(run, case), exact_by_inputs[key]
        each = [roundings(actual[name], exact[name]) for name in ("out", "dq", "dk", "dv")]
        error = errors[run] = float(torch.stack(each).max())
        lse_error = float((actual["lse"] - exact["lse"]).abs().max())
        sizes = f"{error:.1f} roundings, and {lse_error:.1e} in the LSE"
        if run.bug and error < FEWEST_ROUNDINGS_WITH_BUG:
            sys.exit(f"{case.folder.name}: the bug hardly changes the result ({sizes})")
        if not run.bug and not (error < MOST_ROUNDINGS_WITHOUT_BUG and lse_error < LSE_TOLERANCE):
            sys.exit(f"{case.folder.name}: the ring disagrees with PyTorch ({sizes})")
    return errors


def roundings(actual: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return torch.dist(actual.double(), exact) / torch.dist(exact.to(actual.dtype).double(), exact)


def report(binary: Path, cases: dict[Run, Case], errors: dict[Run, float]) -> bool:
    """Prints a row for each run and then the counts, and returns whether they are good enough."""
    planted = caught = named = misnamed = false_alarms = 0
    print("| Bug | Shards | Error in roundings | Verdict | Name | What `check` says |")
    print("|---" * 6 + "|")
    for run, case in cases.items():
        verdict = judge(binary, case)
        naming = ""
        if case.name is None:
            false_alarms += verdict.status != "pass"
        else:
            fits = [bool(re.search(case.name, cause)) for cause in verdict.causes()]
            planted += 1
            caught += verdict.status == "fail"
            named += any(fits)
            misnamed += not all(fits)
            if fits:
                naming = "right" if all(fits) else "WRONG"
        said = " ".join(verdict.causes()) or verdict.reason
        cells = [run.title(), run.shards, f"{errors[run]:.1f}", verdict.status, naming, said]
        print("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |", flush=True)
    print(f"\nOf {planted} runs with a bug: {caught} caught, {named} named, {misnamed} misnamed.")
    print(f"Of {len(cases) - planted} runs without one: {false_alarms} did not pass.")
    return caught == planted and 4 * named >= 3 * planted and not misnamed and not false_alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave a folder for each case here"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with cases_folder(arguments.keep) as root:
        cases = {run: run.case(root).create() for run in all_runs()}
        run_on_ranks(RANKS, lambda: run_rank(cases))
        return 0 if report(arguments.binary, cases, confirmed_errors(cases)) else 1


if __name__ == "__main__":
    sys.exit(main())
