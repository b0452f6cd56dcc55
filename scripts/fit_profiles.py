"""Fits the advisor's kernel and link models to measured times, and rewrites the profiles.

FOLDER holds attention-GPU.csv for each profile GPU, and nccl.csv. These are their columns:

    attention-GPU.csv: phase, kernel, batch, seq_len, heads, kv_heads, head_dim, window,
        kv_dtype, ms
    nccl.csv: gpu, operation, gpus, bytes (of the larger buffer), ms

The errors that it prints are on the rows that it holds out of the fit. It needs NumPy.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from fitting.kernels import Profile, fit_decode, fit_prefill
from fitting.links import fit_links
from fitting.solver import Array, Parameters
from fitting.tables import Row, attention_tables, read_rows

PROFILES = Path(__file__).resolve().parent.parent / "configs/hardware"

# The H800 is an H100 with fewer links, so it takes those curves at this share of their rates.
BORROWED_CURVES = {"h800": ("h100-sxm", 160 / 370)}


def json_text(value: Any, indent: str = "") -> str:
    """Puts an object or a list on one line if that is short."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, (dict, list)):
        return json.dumps(value)
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {json_text(item, inner)}" for key, item in value.items()]
        opening, closing = "{}"
    else:
        items = [json_text(item, inner) for item in value]
        opening, closing = "[]"
    line = opening + ", ".join(items) + closing
    if len(line) <= 100 and "\n" not in line:
        return line
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"


class Profiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def own(self, name: str) -> Profile:
        profile: Profile = json.loads((self.folder / f"{name}.json").read_text())
        return profile

    def with_base(self, name: str) -> Profile:
        own = self.own(name)
        if "base" not in own:
            return own
        base = self.with_base(own["base"])
        return base | own | {"attention": base["attention"] | own.get("attention", {})}

    def rewrite(self, name: str, attention: Profile, curves: dict[str, list[Parameters]]) -> None:
        profile = self.own(name)
        if attention:
            profile.setdefault("attention", {}).update(attention)
        for exchange, of_exchange in curves.items():
            profile.setdefault("links", {}).setdefault(exchange, {})["curves"] = of_exchange
        profile["sources"] = profile.pop("sources")
        (self.folder / f"{name}.json").write_text(json_text(profile) + "\n")


def report(gpu: str, what: str, errors: Array) -> None:
    median, high = np.percentile(np.abs(errors), [50, 90])
    print(f"| {gpu} | {what} | {len(errors)} | {median:.1%} | {high:.1%} |")


def fit_attention(gpu: str, rows: list[Row], profile: Profile) -> Profile:
    def rows_of(phase: str, dtype: str) -> list[Row]:
        return [row for row in rows if (row["phase"], row["kv_dtype"]) == (phase, dtype)]

    attention, errors = fit_prefill(gpu, rows_of("prefill", "bf16"), profile)
    report(gpu, "prefill", errors)
    attention["paged_decode"], errors = fit_decode(rows_of("decode", "bf16"), profile, {})
    if fp8_rows := rows_of("decode", "fp8"):
        # Some fp8 kernels never reach the memory's bandwidth, so their rows cannot give these.
        known = {name: attention["paged_decode"][name] for name in ("read_share", "l2_mib")}
        attention["paged_decode_fp8"], fp8_errors = fit_decode(fp8_rows, profile, known)
        errors = np.concatenate([errors, fp8_errors])
    report(gpu, "decode", errors)
    return attention


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--profiles", type=Path, default=PROFILES, help="the folder to rewrite")
    arguments = parser.parse_args()
    profiles = Profiles(arguments.profiles)
    tables = attention_tables(arguments.folder)
    if not tables or not (arguments.folder / "nccl.csv").is_file():
        parser.error(f"{arguments.folder} must hold nccl.csv and an attention-GPU.csv")
    for gpu in tables:
        if not (profiles.folder / f"{gpu}.json").is_file():
            parser.error(f"write {profiles.folder / gpu}.json first, with the datasheet's figures")

    nccl = read_rows(arguments.folder / "nccl.csv")
    print("| GPU | Model | Rows held out | Median error | 90th percentile |\n|---|---|---|---|---|")
    for gpu, path in tables.items():
        attention = fit_attention(gpu, read_rows(path), profiles.with_base(gpu))
        curves: dict[str, list[Parameters]] = {}
        if rows := [row for row in nccl if row["gpu"] == gpu]:
            curves, errors = fit_links(rows)
            report(gpu, "NCCL", errors)
        profiles.rewrite(gpu, attention, curves)
        for borrower, (lender, share) in BORROWED_CURVES.items():
            if lender == gpu:
                slower = {
                    exchange: [c | {"gb_per_s": round(c["gb_per_s"] * share)} for c in of_exchange]
                    for exchange, of_exchange in curves.items()
                }
                profiles.rewrite(borrower, {}, slower)


if __name__ == "__main__":
    main()
