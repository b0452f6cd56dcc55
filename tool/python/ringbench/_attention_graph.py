"""Finds the part of the autograd graph that lies between attention's inputs and its output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

# Where a tensor's gradient goes: a node and the number of its input, or None and a leaf's id.
Edge = tuple[Any, int]


@dataclass(frozen=True)
class View:
    """Where a view lies in its base, and so where its gradient lies in the base's."""

    base_shape: tuple[int, ...]
    base_strides: tuple[int, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def empty_base(self, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(self.base_shape, self.base_strides, dtype=dtype, device="cpu")

    def within(self, base: torch.Tensor) -> torch.Tensor:
        return base.as_strided(self.shape, self.strides, self.offset)

    def part_of(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.within(self.empty_base(gradient.dtype).copy_(gradient))


@dataclass(frozen=True)
class Place:
    """A tensor's gradient is all that goes along the edge, or the part of it in the view."""

    edge: Edge
    view: View | None = None


@dataclass
class AttentionGraph:
    """It refers to nodes, so no hook may keep it: that cycle would never be freed."""

    out: Place
    inputs: dict[str, Place] = field(default_factory=dict)
    nodes: dict[Any, list[Edge]] = field(default_factory=dict)  # Each with its outgoing edges.
    omissions: list[str] = field(default_factory=list)  # Why an input that needs one has no place.
    strays: list[str] = field(default_factory=list)  # No gradient can reach these from the output.


def attention_graph(
    out: torch.Tensor, inputs: Mapping[str, torch.Tensor], others: Iterable[torch.Tensor]
) -> AttentionGraph:
    """All the tensors require gradients. `others` also enter attention, as a learned bias does."""
    graph = AttentionGraph(_place_of_output(out))
    root = graph.out.edge[0]
    places = {name: Place(_edge_of(tensor)) for name, tensor in inputs.items()}
    stops = {*map(_edge_of, others), *(place.edge for place in places.values())}
    # A view that was made only for the capture, such as qkv[:, :, 0], is found through its base.
    reached = _edges_of(_walk(root, stops))
    for name, tensor in inputs.items():
        if places[name].edge not in reached:
            places[name] = _place_in_base(tensor) or places[name]
    stops.update(place.edge for place in places.values())

    walked = _walk(root, stops)
    reached = _edges_of(walked)
    strays = graph.strays = [name for name, place in places.items() if place.edge not in reached]
    # A stray may be a copy of the true input. If that was made from another input, as V is from K
    # in latent attention, its gradient cannot be told from the other's.
    behind_strays = {
        edge for name in strays for edge in _edges_of(_walk(inputs[name].grad_fn, stops))
    }
    for name, place in places.items():
        sharing = [other for other in places if places[other].edge == place.edge]
        if name in strays:
            graph.omissions.append(
                f"autograd has no path from out to {name}, so d{name} is left out; either "
                "attention loses that gradient, which is a bug (dist.all_gather and dist.recv do "
                "that), or capture got a copy or ran inside a compiled function"
            )
        elif place.edge in behind_strays:
            graph.omissions.append(
                f"{' or '.join(strays)} is computed from {name}, so d{name} is left out too"
            )
        elif not _are_apart([places[n].view for n in sharing]):
            graph.omissions.append(
                f"{name} also enters attention as another input, so d{name} is left out; give "
                f"attention and capture {name}.view_as({name}) to tell them apart"
            )
        else:
            graph.inputs[name] = place
    graph.nodes = _leading_to({place.edge for place in graph.inputs.values()}, walked, stops)
    return graph


def _edge_of(tensor: torch.Tensor) -> Edge:
    if tensor.grad_fn is None:
        return (None, id(tensor))
    return (tensor.grad_fn, tensor.output_nr)


def _next_edges(node: Any) -> list[Edge]:
    return [
        (None, id(after.variable)) if type(after).__name__ == "AccumulateGrad" else (after, number)
        for after, number in node.next_functions
    ]


def _walk(root: Any, stops: Collection[Edge]) -> dict[Any, list[Edge]]:
    """The nodes from the root on that come before any of the stops, each with its edges."""
    walked: dict[Any, list[Edge]] = {}
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in walked:
            walked[node] = _next_edges(node)
            waiting += [edge[0] for edge in walked[node] if edge not in stops]
    return walked


def _edges_of(nodes: Mapping[Any, list[Edge]]) -> set[Edge]:
    return {edge for edges in nodes.values() for edge in edges}


def _leading_to(
    targets: Collection[Edge], walked: Mapping[Any, list[Edge]], stops: Collection[Edge]
) -> dict[Any, list[Edge]]:
    before: dict[Hashable, list[Any]] = defaultdict(list)
    waiting = []
    for node, edges in walked.items():
        for edge in edges:
            if edge in targets:
                waiting.append(node)
            elif edge not in stops:
                before[edge[0]].append(node)
    leading = {}
    while waiting:
        node = waiting.pop()
        if node not in leading:
            # What goes to another stop leaves attention, and counts as going nowhere.
            leading[node] = [
                (None, 0) if edge in stops and edge not in targets else edge
                for edge in walked[node]
            ]
            waiting += before[node]
    return leading


def _place_of_output(out: torch.Tensor) -> Place:
    """Gradients bypass a view that is changed in place or never used, but not its base."""
    place = _place_in_base(out)
    if place and out._base.numel() == out.numel() and _are_apart([place.view]):
        return place
    return Place(_edge_of(out))


def _place_in_base(tensor: torch.Tensor) -> Place | None:
    base = tensor._base
    if base is None or not base.requires_grad or base.dtype != tensor.dtype:
        return None
    # A custom function may return a view, and its backward is then part of what is judged.
    edge, base_edge = _edge_of(tensor), _edge_of(base)
    while edge != base_edge:
        if edge[0] is None or isinstance(edge[0], torch.autograd.function.BackwardCFunction):
            return None
        edge = _next_edges(edge[0])[0]
    offset = int(tensor.storage_offset() - base.storage_offset())
    view = View(tuple(base.shape), base.stride(), tuple(tensor.shape), tensor.stride(), offset)
    return Place(base_edge, view)


def _are_apart(views: list[View | None]) -> bool:
    """Whether no element of their base is in two of the views, or twice in one. None is all."""
    parts = [view for view in views if view]
    if len(parts) < len(views):
        return len(views) == 1
    marks = parts[0].empty_base(torch.bool).fill_(False)
    elements = sum(view.within(marks).fill_(True).numel() for view in parts)
    return int(marks.count_nonzero()) == elements
