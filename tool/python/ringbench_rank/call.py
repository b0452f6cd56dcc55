"""One call of the function on one rank: its arguments, and what came of it."""

from __future__ import annotations

import itertools
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .implementation import Implementation
from .tensors import DTYPES, Output, are_equal, copy_of, from_layout, to_layout

AXIS_NAMES = {"b": "batch", "s": "rows", "t": "rows", "h": "heads", "d": "dim"}
HEAD_VECTORS = ("sinks", "k_scale", "v_scale")  # Each has a number for each head or KV head.


class Malformed(Exception):
    """The function returned something that cannot be compared with the reference."""

    def __init__(self, symptom: str, reason: str) -> None:
        super().__init__(reason)
        self.symptom = symptom


def mask_keywords(case: SimpleNamespace, layout: str, device: torch.device) -> dict[str, Any]:
    """The keywords that follow from the case alone, with FlashAttention's values for "off"."""

    def integers(values: list[int] | None) -> Tensor | None:
        return None if values is None else torch.tensor(values, dtype=torch.int32, device=device)

    def offsets(lengths: list[int] | None) -> Tensor | None:
        return integers(lengths and [0, *itertools.accumulate(lengths)])

    causal = case.mask.endswith("causal")
    window_size = tuple(case.window_size or (-1, -1))
    if case.window:
        ends_at_query = causal and not case.block_causal
        window_size = (case.window - 1, 0 if ends_at_query else case.window - 1)
    documents = case.documents
    if layout == "thd" and not documents:
        documents = [case.seq_len]
    return {
        "causal": causal,
        "scale": float(case.scale),
        "window_size": window_size,
        "cu_seqlens": offsets(documents),
        "cu_seqlens_q": offsets(case.query_documents),
        "lengths": integers(case.lengths),
        "softcap": float(case.softcap or 0),
        "case": case,
    }


class Call:
    def __init__(
        self,
        implementation: Implementation,
        case: SimpleNamespace,
        inputs: dict[str, Tensor],
        keywords: dict[str, Any],
        device: torch.device,
        timed: bool,
    ) -> None:
        """`inputs` are in shared memory. The function gets copies of them."""
        self._function = implementation.function
        self._layout = implementation.layout
        self._originals = {name: self._as_taken(name, tensor) for name, tensor in inputs.items()}
        self._leaves: dict[str, Tensor] = {}
        self._given: dict[str, Tensor] = {}
        for name, original in self._originals.items():
            has_gradient = case.backward and name in ("q", "k", "v", "sinks")
            leaf = original.to(device).detach().requires_grad_(has_gradient)
            # In a model q, k and v are no leaves, so PyTorch lets a function change them in place.
            given = copy_of(leaf, strided=case.strided and original.ndim > 1)
            if timed:  # The backward pass of the copy is not the function's.
                leaf = given = given.detach().requires_grad_(has_gradient)
            self._given[name] = given
            if has_gradient:
                self._leaves[name] = leaf

        # A latent V is a view, so a change to it shows as one to K.
        self._v = self._given["k"][..., : case.value_dim] if case.latent else self._given["v"]

        values = {name: self._given.get(name) for name in ("alibi_slopes", *HEAD_VECTORS)}
        self._keywords = implementation.taken_from(values | keywords)
        # These are checked too, since every timed run gets the same ones.
        for name in ("cu_seqlens", "cu_seqlens_q", "lengths", "token_index"):
            if isinstance(value := self._keywords.get(name), Tensor):
                self._given[name], self._originals[name] = value, value.to("cpu", copy=True)
        self._out_shape = (*self._originals["q"].shape[:-1], case.value_dim)
        self._query_shape = inputs["q"].shape

    def _as_taken(self, name: str, tensor: Tensor) -> Tensor:
        if name in HEAD_VECTORS:
            return tensor.flatten()
        if name == "alibi_slopes":
            slopes = tensor.flatten(1)  # Only those of --inputs can differ among the batch rows.
            return slopes[0] if (slopes == slopes[0]).all() else slopes
        return to_layout(tensor, self._layout)

    @property
    def dout(self) -> Tensor:
        return self._given["dout"]

    def forward(self) -> Any:
        return self._function(self._given["q"], self._given["k"], self._v, **self._keywords)

    def forget_gradients(self) -> None:
        for leaf in self._leaves.values():
            leaf.grad = None

    def gradients(self) -> list[Tensor | None]:
        return [leaf.grad for leaf in self._leaves.values()]

    def results_in(self, returned: Any) -> tuple[Tensor, list[Output]]:
        """The output that the function returned, and the readings of its LSE. Raises Malformed."""
        out, lse = returned, None
        if isinstance(returned, (tuple, list)) and len(returned) == 2:
            out, lse = returned
        if not isinstance(out, Tensor) or not (lse is None or isinstance(lse, Tensor)):
            found = type(returned).__name__
            if isinstance(returned, (tuple, list)):
                found = f"({', '.join(type(item).__name__ for item in returned)})"
            raise Malformed(
                "type of the result",
                f"the function returned {found}, but must return out or (out, lse) as tensors",
            )
        self._require_form_of_out(out)
        return out, [] if lse is None else self._readings_of(lse)

    def _require_form_of_out(self, out: Tensor) -> None:
        if out.shape != self._out_shape:
            axes = ", ".join(AXIS_NAMES[axis] for axis in self._layout)
            raise Malformed(
                "shape of out",
                f"out has the shape {list(out.shape)}, but must have {list(self._out_shape)}, "
                f'which is this rank\'s [{axes}] (layout = "{self._layout}")',
            )
        dtype = self._originals["q"].dtype
        if out.dtype != dtype:
            raise Malformed(
                "dtype of out",
                f"out has the dtype {out.dtype}, but must have that of q, {dtype}; "
                "return out.to(q.dtype)",
            )

    def _readings_of(self, lse: Tensor) -> list[Output]:
        """Libraries order its axes in several ways, and more than one may fit the shape."""
        if not lse.is_floating_point():
            raise Malformed("dtype of lse", f"lse has the dtype {lse.dtype}, but must hold floats")
        if lse.dtype not in DTYPES.values():
            lse = lse.float()
        batch, rows, heads, _ = self._query_shape
        sizes = {"b": batch, "s": rows, "h": heads}
        orders = ("hs", "sh") if self._layout == "thd" else ("bhs", "bsh", "sbh")
        readings = []
        for number, order in enumerate(orders):
            shape = tuple(sizes[axis] for axis in order)
            if lse.shape in (shape, (*shape, 1)):  # keepdim leaves a last axis of one.
                axes = order.rjust(3, "b")
                whole = lse.reshape([sizes[axis] for axis in axes])
                stored = whole.permute([axes.index(axis) for axis in "bsh"])[..., None]
                readings.append(Output("lse", stored, reading=number))
        if readings:
            return readings
        raise Malformed(
            "shape of lse",
            f"lse has the shape {list(lse.shape)}, but must have "
            f"{[sizes[axis] for axis in orders[0]]}, which is this rank's "
            f"[{', '.join(AXIS_NAMES[axis] for axis in orders[0])}]",
        )

    def outputs(self, out: Tensor, lse_readings: list[Output]) -> list[Output]:
        outputs = [Output("out", from_layout(out, self._layout)), *lse_readings]
        for name, leaf in self._leaves.items():
            # To autograd, a gradient that is missing is zero.
            gradient = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
            if name == "sinks":
                outputs.append(Output("dsinks", gradient.view(1, 1, -1, 1)))
            else:
                outputs.append(Output(f"d{name}", from_layout(gradient, self._layout)))
        return outputs

    def inputs_without_gradient(self) -> list[str]:
        return [name for name, leaf in self._leaves.items() if leaf.grad is None and leaf.numel()]

    def changed_inputs(self) -> list[str]:
        return [
            name
            for name, given in self._given.items()
            if not are_equal(given.detach().cpu(), self._originals[name])
        ]
