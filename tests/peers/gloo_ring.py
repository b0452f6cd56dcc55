"""Ring attention in PyTorch, forward and backward, with switches that plant bugs.

K and V travel from each rank to the next. In the backward pass the sums of dK and dV travel with
them, and one more hop takes those home. Every sum is in fp32, and is rounded once at the end.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ring_bugs
import torch
import torch.distributed as dist
from gloo_ranks import shard_positions
from ring_bugs import Bug, CallBug
from torch import Tensor

# Only CallBug.SHARED_STATE uses this.
last_forward_pass: dict[str, Tensor] = {}


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    group: dist.ProcessGroup,
    causal: bool,
    scale: float | None = None,
    cu_seqlens: Tensor | None = None,
    shards: str = "ring",
    bug: Bug | CallBug | None = None,
) -> tuple[Tensor, Tensor]:
    """This rank's output, and its LSE as [batch, heads, rows].

    The tensors are [batch, rows, heads, dim], and every rank has the same number of rows.
    `cu_seqlens` holds the edges of the documents in the whole sequence.
    """
    if scale is None:
        scale = q.shape[-1] ** -0.5
    if bug is CallBug.WORLD_FOR_GROUP and dist.group.WORLD is not None:
        group = dist.group.WORLD
    ring = Ring(
        group=group,
        rank=dist.get_rank(group),
        ranks=dist.get_world_size(group),
        rows=q.shape[1],
        shards=shards,
        causal=causal,
        scale=scale,
        cu_seqlens=cu_seqlens,
        bug=bug,
    )
    function: Any = RingAttention  # PyTorch gives `apply` no type.
    out, lse = function.apply(q, k, v, ring)
    return out, lse


class RingAttention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, ring: Ring) -> tuple[Tensor, Tensor]:
        out, lse = forward_pass(ring, q, k, v)
        ctx.ring = ring
        if ring.bug is CallBug.SHARED_STATE:
            last_forward_pass.update(out=out.clone(), lse=lse.clone())
        if ring.bug is CallBug.INPUT_CHANGED:
            given, k = k, k.clone()
            given.data.copy_(ring.hop(k))
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.mark_non_differentiable(lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, lse = ctx.saved_tensors
        if ctx.ring.bug is CallBug.SHARED_STATE:
            out, lse = last_forward_pass["out"], last_forward_pass["lse"]
        return *backward_pass(ctx.ring, q, k, v, out, lse, dout=gradients[0]), None


@dataclass(frozen=True)
class Ring:
    """One rank's view of one call."""

    group: dist.ProcessGroup
    rank: int
    ranks: int
    rows: int
    shards: str
    causal: bool
    scale: float
    cu_seqlens: Tensor | None
    bug: Bug | CallBug | None

    def hop(self, tensor: Tensor) -> Tensor:
        """Sends a tensor to the next rank, and returns the previous rank's."""
        if self.ranks == 1:
            return tensor
        sent = tensor.contiguous().view(torch.uint8)  # Gloo does not know every dtype.
        received = torch.empty_like(sent)
        following = dist.get_global_rank(self.group, (self.rank + 1) % self.ranks)
        previous = dist.get_global_rank(self.group, (self.rank - 1) % self.ranks)
        operations = [
            dist.P2POp(dist.isend, sent, following, self.group),
            dist.P2POp(dist.irecv, received, previous, self.group),
        ]
        for request in dist.batch_isend_irecv(operations):
            request.wait()
        if self.bug is CallBug.BATCH_ROWS_MIXED:
            received = received.transpose(0, 1).reshape(received.shape)
        return received.view(tensor.dtype)

    def hop_gradient(self, gradient: Tensor) -> Tensor:
        if self.bug is CallBug.FP16_GRADIENTS:
            return self.hop(gradient.half()).float()
        return self.hop(gradient)

    def blocks(self, k: Tensor, v: Tensor, heads: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each rank's number, K and V as they arrive, loaded and repeated for the query heads."""
        group_size = heads // k.shape[2]
        for step in range(self.ranks):
            if step > 0:
                if self.bug is Bug.FP8_V:
                    v = v.to(torch.float8_e4m3fn)
                k, v = self.hop(k), self.hop(v)
            keys, values = (self.load(each).repeat_interleave(group_size, 1) for each in (k, v))
            yield (self.rank - step) % self.ranks, keys, values

    def load(self, tensor: Tensor) -> Tensor:
        """An input as the arithmetic takes it: [batch, heads, rows, dim], in fp32."""
        if self.bug is CallBug.CONTIGUITY_ASSUMED:
            tensor = tensor.as_strided(tensor.shape, torch.empty(tensor.shape).stride())
        wide = tensor.float()
        if self.bug is Bug.OFFSETS_WRAP:
            offsets = torch.arange(wide.numel()) % ring_bugs.OFFSET_RANGE
            wide = wide.flatten()[offsets].view(wide.shape)
        return wide.transpose(1, 2)

    def positions(self, rank: int) -> Tensor:
        """Where the mask takes a rank's rows to lie in the whole sequence."""
        if self.bug is Bug.LOCAL_ROWS:
            return torch.arange(self.rows)
        shards = self.shards
        if self.bug is Bug.MASK_ORDER:
            shards = {"ring": "head-tail", "head-tail": "ring"}[shards]
        positions = shard_positions(shards, rank, self.ranks, self.rows * self.ranks)
        if self.bug is Bug.BF16_POSITIONS:
            return positions.to(torch.bfloat16)
        return positions

    def visible(self, source: int, backward: bool) -> Tensor:
        """Which keys of rank `source` each of this rank's queries sees, as [queries, keys]."""
        queries, keys = self.positions(self.rank), self.positions(source)
        visible = torch.ones(self.rows, self.rows, dtype=torch.bool)
        if self.causal:
            visible = keys <= queries[:, None]
            if backward and self.bug is Bug.BACKWARD_WITHOUT_DIAGONAL:
                visible = keys < queries[:, None]

        documents_lost = self.bug is Bug.DOCUMENTS_IGNORED or (
            backward and self.bug is Bug.BACKWARD_IGNORES_DOCUMENTS
        )
        if self.cu_seqlens is not None and not documents_lost:
            # Without `right`, a document's first token is counted to the document before it.
            right = self.bug is not Bug.DOCUMENT_EDGES
            ends = self.cu_seqlens[1:]
            query_documents = torch.bucketize(queries, ends, right=right)
            visible &= torch.bucketize(keys, ends, right=right) == query_documents[:, None]

        if self.bug is Bug.LAST_KEY_LOST and source != self.rank:
            visible[:, -1] = False
        if self.bug is Bug.TILE_LOST and (self.rank, source) == ring_bugs.FAULTY_TILE_BLOCK:
            visible[ring_bugs.FAULTY_TILE] = False
        return visible

    def scores(self, queries: Tensor, keys: Tensor, visible: Tensor) -> Tensor:
        return (self.scale * queries @ keys.mT).masked_fill(~visible, -torch.inf)

    def strikes(self, bug: Bug, source: int) -> bool:
        """Whether this bug is planted, and the keys of rank `source` are its one block here."""
        return self.bug is bug and (self.rank, source) == ring_bugs.FAULTY_BLOCK


def weights(scores: Tensor, lse: Tensor) -> Tensor:
    """The exponential of the scores less the LSE, and zero in a row that sees no key."""
    return (scores - lse.masked_fill(lse == -torch.inf, 0)).exp()


def forward_pass(ring: Ring, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    queries = ring.load(q)
    out = torch.zeros(*queries.shape[:3], v.shape[-1])
    lse = torch.full((*queries.shape[:3], 1), -torch.inf)
    blocks_seen = torch.zeros_like(lse)

    for source, keys, values in ring.blocks(k, v, heads=q.shape[2]):
        visible = ring.visible(source, backward=False)
        if not visible.any() or ring.strikes(Bug.FORWARD_BLOCK_LOST, source):
            continue
        scores = ring.scores(queries, keys, visible)
        block_lse = scores.logsumexp(-1, keepdim=True)
        block_out = weights(scores, block_lse) @ values
        if ring.bug is Bug.BLOCKS_AVERAGED:
            blocks_seen += block_lse.isfinite()
            out, lse = out + block_out, torch.logaddexp(lse, block_lse)
            continue
        out, lse = merged(out, lse, block_out, block_lse)
        if ring.strikes(Bug.FORWARD_BLOCK_TWICE, source):
            out, lse = merged(out, lse, block_out, block_lse)
        if ring.bug is Bug.BF16_LSE:
            lse = lse.to(torch.bfloat16).float()

    if ring.bug is Bug.BLOCKS_AVERAGED:
        out /= blocks_seen
    return stored(out, q.dtype), lse.squeeze(-1)


def merged(out: Tensor, lse: Tensor, block_out: Tensor, block_lse: Tensor) -> tuple[Tensor, Tensor]:
    total = torch.logaddexp(lse, block_lse)
    return weights(lse, total) * out + weights(block_lse, total) * block_out, total


def backward_pass(
    ring: Ring, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    queries, dout, lse = ring.load(q), dout.float().transpose(1, 2), lse.unsqueeze(-1)
    delta = (dout * out.float().transpose(1, 2)).sum(-1, keepdim=True)
    if ring.bug is Bug.NO_DELTA:
        delta = torch.zeros_like(delta)
    dq, dk, dv = (torch.zeros(each.transpose(1, 2).shape) for each in (q, k, v))

    for source, keys, values in ring.blocks(k, v, heads=q.shape[2]):
        remote = source != ring.rank
        if remote:
            dk, dv = ring.hop_gradient(dk), ring.hop_gradient(dv)
        visible = ring.visible(source, backward=True)
        if not visible.any() or ring.strikes(Bug.BACKWARD_BLOCK_LOST, source):
            continue
        scores = ring.scores(queries, keys, visible)
        if ring.bug is Bug.OWN_LSE:
            lse = scores.logsumexp(-1, keepdim=True)
        p = weights(scores, lse)
        ds = p * (dout @ values.mT - delta)
        dq += ring.scale * ds @ keys
        if ring.bug is Bug.RANK_PART_LOST and ring.rank == ring_bugs.FAULTY_RANK and remote:
            continue  # This is the effect of a receive that lands after the addition.
        dk += over_groups(ring, ds.mT @ queries, kv_heads=k.shape[2])
        dv += over_groups(ring, p.mT @ dout, kv_heads=k.shape[2])

    if ring.bug is not Bug.LEFT_ON_NEIGHBOUR:
        dk, dv = ring.hop_gradient(dk), ring.hop_gradient(dv)
    if ring.bug is not Bug.DK_WITHOUT_SCALE:
        dk *= ring.scale
    if ring.bug is Bug.DK_HOLDS_DV:
        dk += dv
    if ring.bug is Bug.DK_FACTOR and ring.rank == ring_bugs.FAULTY_RANK:
        dk *= 1.02
    return stored(dq, q.dtype), stored(dk, k.dtype), stored(dv, v.dtype)


def over_groups(ring: Ring, gradient: Tensor, kv_heads: int) -> Tensor:
    """Sums a gradient over the query heads that share each KV head."""
    grouped = gradient.unflatten(1, (kv_heads, -1))
    if ring.bug is Bug.GROUPS_AVERAGED:
        return grouped.mean(2)
    return grouped.sum(2)


def stored(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A result as the caller takes it: [batch, rows, heads, dim], rounded to the dtype."""
    return tensor.transpose(1, 2).contiguous().to(dtype)
