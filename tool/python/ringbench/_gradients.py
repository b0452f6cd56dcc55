"""Records attention's own gradients while a job's backward pass runs.

A hook on q would see the sum over all of q's uses. These hooks are on the nodes between the inputs
and the output instead, and add up only what those nodes send to each input. That is attention's
gradient for dout as long as nothing else enters the nodes, so each one's incoming gradient is
compared with what the nodes before it sent.

The hooks return nothing and keep only copies in host memory, so the job's numbers, its device
memory and the lives of its tensors stay as they were.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Optional, cast

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ._attention_graph import AttentionGraph, Edge, View, attention_graph
from ._capture_file import CaptureFile
from ._tensors import host_copy, is_torch_tensor

_INPUTS = ("q", "k", "v", "sinks")

# An edge with the node's place in a list for the node itself, or -1 for a leaf or another node.
_Slot = tuple[int, int]
_Gradients = Sequence[Optional[torch.Tensor]]


def hidden_from_job() -> AbstractContextManager[Any]:
    """Selective checkpointing replays operations by their order, so it must not see ours."""
    return cast("AbstractContextManager[Any]", _disable_current_modes())


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def watch_gradients(tensors: Mapping[str, Any], file: CaptureFile) -> tuple[bool, list[str]]:
    """Has the gradients added to the file after each backward pass through `out`.

    Returns whether any are awaited, and a reason for each one that cannot be had.
    """
    needing = {
        name: value
        for name, value in tensors.items()
        if is_torch_tensor(value) and value.requires_grad
    }
    inputs = {name: needing[name] for name in _INPUTS if name in needing}
    if not inputs:
        return False, []
    if "out" not in needing:
        if not torch.is_grad_enabled():
            return False, []
        return False, ["out does not require a gradient, though its inputs do"]
    others = [value for name, value in needing.items() if name not in (*_INPUTS, "out", "lse")]
    graph = attention_graph(needing["out"], inputs, others)
    file.lost_gradients = [f"d{name}" for name in graph.strays]
    if graph.inputs:
        _Watcher(graph, inputs, file)
    return bool(graph.inputs), graph.omissions


@dataclass(frozen=True)
class _Input:
    slot: _Slot
    view: View | None
    shape: torch.Size


@dataclass
class _Pass:
    """What has been seen of one backward pass."""

    task: int
    dout: torch.Tensor
    is_whole: bool  # It is for all leaves, unlike torch.autograd.grad or backward(inputs=...).
    sums: dict[_Slot, torch.Tensor] = field(default_factory=dict)
    arrivals: Counter[_Slot] = field(default_factory=Counter)
    fault: str = ""  # Why none of its gradients can be used.


class _Watcher:
    """The graph keeps it alive through the hooks, and it keeps no part of the graph."""

    def __init__(
        self, graph: AttentionGraph, inputs: Mapping[str, torch.Tensor], file: CaptureFile
    ) -> None:
        numbers = {node: number for number, node in enumerate(graph.nodes)}
        targets = list(dict.fromkeys(place.edge for place in graph.inputs.values()))

        def slot_of(edge: Edge) -> _Slot | None:
            if edge in targets:
                return (-1, targets.index(edge))
            if edge[0] in numbers:
                return (numbers[edge[0]], edge[1])
            return None

        self._file = file
        self._omissions = graph.omissions
        self._out = (numbers[graph.out.edge[0]], graph.out.edge[1])
        self._out_view = graph.out.view
        self._inputs = {
            name: _Input((-1, targets.index(place.edge)), place.view, inputs[name].shape)
            for name, place in graph.inputs.items()
        }
        self._senders: Counter[_Slot | None] = Counter()
        self._pass: _Pass | None = None
        self._passes = 0
        self._most_recorded = 0
        for node, edges in graph.nodes.items():
            slots = [slot_of(edge) for edge in edges]
            self._senders.update(slots)
            node.register_prehook(partial(self._guarded, self._receive, numbers[node]))
            node.register_hook(partial(self._guarded, self._send, slots))

    def _guarded(self, step: Callable[..., None], *arguments: Any) -> None:
        """The job's backward pass must go on, whatever becomes of the capture."""
        try:
            with torch.no_grad(), hidden_from_job():
                step(*arguments)
        except Exception as error:
            if self._pass:
                self._pass.fault = f"they could not be copied: {error}"
            warnings.warn(f"ringbench.capture cannot add the gradients: {error}", stacklevel=1)

    def _sound_pass(self) -> _Pass | None:
        """The running pass, if it has gone through `out` and has no fault."""
        if self._pass and self._pass.task == torch._C._current_graph_task_id():
            return None if self._pass.fault else self._pass
        return None

    def _begin(self, dout: torch.Tensor | None) -> None:
        self._pass = None
        if dout is None or not self._file.is_current():
            return
        self._pass = _Pass(
            task=torch._C._current_graph_task_id(),
            dout=_on_host(dout),
            is_whole=torch.autograd._is_checkpoint_valid(),
        )
        self._pass.sums[self._out] = self._pass.dout
        torch.autograd.Variable._execution_engine.queue_callback(
            partial(self._guarded, self._finish)
        )

    def _receive(self, node: int, gradients: _Gradients) -> None:
        if node == self._out[0]:
            self._begin(gradients[self._out[1]])
        if not (running := self._sound_pass()):
            return
        for number, gradient in enumerate(gradients):
            if not _is_same(gradient, running.sums.pop((node, number), None)):
                running.fault = (
                    "the loss also depends on the LSE, the weights or another tensor from inside "
                    "attention, so the gradients are not those of out alone"
                )

    def _send(self, slots: list[_Slot | None], gradients: _Gradients, _: _Gradients) -> None:
        if not (running := self._sound_pass()):
            return
        for slot, gradient in zip(slots, gradients):
            if slot is None or gradient is None:
                continue
            running.arrivals[slot] += 1
            # They are added in autograd's order and dtype, which gives autograd's very sum.
            if slot in running.sums:
                running.sums[slot] += _on_host(gradient)
            else:
                running.sums[slot] = _on_host(gradient)

    def _finish(self) -> None:
        finished, self._pass = self._pass, None
        if finished is None:
            return
        self._passes += 1
        gradients, omissions = self._gradients_of(finished)
        # A later pass may be a partial one, as for a gradient penalty.
        if len(gradients) < self._most_recorded:
            return
        self._most_recorded = len(gradients)
        self._file.add_gradients(gradients, self._passes, "; ".join(omissions))

    def _gradients_of(self, finished: _Pass) -> tuple[dict[str, Any], list[str]]:
        if finished.fault:
            return {}, [finished.fault]
        gradients, omissions = {}, list(self._omissions)
        for name, given in self._inputs.items():
            # A pass that does not need the input skips some of its senders, but not custom ones.
            if not finished.is_whole and finished.arrivals[given.slot] < self._senders[given.slot]:
                omissions.append(f"the backward pass did not ask for d{name}")
            elif given.slot in finished.sums:
                gradients[f"d{name}"] = _part(finished.sums[given.slot], given.view)
            else:
                # Autograd takes a missing gradient for zeros, and so the job trains on those.
                gradients[f"d{name}"] = finished.dout.new_zeros(given.shape)
        if gradients:
            gradients["dout"] = _part(finished.dout, self._out_view)
        return {name: host_copy(name, value) for name, value in gradients.items()}, omissions


def _part(gradient: torch.Tensor, view: View | None) -> torch.Tensor:
    return view.part_of(gradient) if view else gradient


def _on_host(gradient: torch.Tensor) -> torch.Tensor:
    # PyTorch's own context parallelism passes DTensors between its nodes.
    if hasattr(gradient, "to_local"):
        gradient = gradient.to_local()
    return gradient.detach().to("cpu", copy=True)


def _is_same(received: torch.Tensor | None, sent: torch.Tensor | None) -> bool:
    if received is None:
        return sent is None
    if sent is None:
        return not received.any()
    return bool(torch.allclose(_on_host(received), sent, rtol=0, atol=0, equal_nan=True))
