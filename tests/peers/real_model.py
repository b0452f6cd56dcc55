"""Runs Q, K and V from layers of GPT-2 through ringbench, and compares with PyTorch's attention."""

import argparse
import sys
from pathlib import Path

import gpt2
import torch
from pytorch_attention import DTYPES
from saved_run import Tensors, saved_run, worst_row_error


def attention(inputs: Tensors, dtype: torch.dtype) -> torch.Tensor:
    q, k, v = (inputs[name].to(dtype).transpose(1, 2) for name in "qkv")
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def compare(binary: str, layer: int, activation: Tensors, dtype: str) -> bool:
    """Whether ringbench's error is at most twice PyTorch's, both measured against fp64."""
    inputs = {name: activation[name].to(DTYPES[dtype]) for name in "qkv"}
    exact, theirs = attention(inputs, torch.float64), attention(inputs, DTYPES[dtype])
    errors, gap = [], 0.0
    for ranks in (1, 3, 8):
        ours = saved_run(binary, f"--algorithm striped --ranks {ranks}", inputs)["out"]
        errors.append(worst_row_error(ours, exact))
        gap = max(gap, float((ours.double() - theirs.double()).abs().max()))
    peer = worst_row_error(theirs, exact)
    scores = torch.einsum("bqhd,bkhd->bhqk", activation["q"], activation["k"]).tril()
    largest = float(scores.abs().max()) / activation["q"].shape[-1] ** 0.5
    figures = " | ".join(f"{figure:.1e}" for figure in (*errors, peer, gap))
    print(f"| {layer} | {largest:.0f} | {dtype} | {figures} |")
    return max(errors) <= 2 * peer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--model", default=gpt2.MODEL, help="a GPT-2, or its folder")
    parser.add_argument("--layers", type=int, nargs="+", default=gpt2.LAYERS)
    parser.add_argument("--text", type=Path, help="default: a chapter of Python's own manual")
    arguments = parser.parse_args()
    text = arguments.text.read_text() if arguments.text else gpt2.TEXT
    found = gpt2.activations(arguments.model, text, arguments.layers)

    print(f"The model is {arguments.model}, and PyTorch is {torch.__version__}.")
    print("The columns for ranks and for PyTorch give the worst row's error against fp64.\n")
    print("| Layer | Largest score | dtype | 1 rank | 3 ranks | 8 ranks | PyTorch | Largest gap |")
    print("|---" * 8 + "|")
    verdicts = [compare(arguments.binary, n, found[n], dtype) for n in found for dtype in DTYPES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
