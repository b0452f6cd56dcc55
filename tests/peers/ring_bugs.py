"""The bugs that can be planted in the ring of `gloo_ring.py`."""

from __future__ import annotations

from enum import Enum

# A bug that strikes in one place strikes here. Both blocks have visible pairs under a causal mask,
# in contiguous and in head-tail shards, if there are at least four ranks.
FAULTY_RANK = 2
FAULTY_BLOCK = (3, 1)  # These are the rank of the queries and the rank of the keys.
FAULTY_TILE_BLOCK = (2, 1)
FAULTY_TILE = (slice(128, 192), slice(64, 128))  # These are rows and columns of that block.

# Real offsets wrap at 2^31 or 2^32 elements. A tensor of that size is too large for a test, so the
# planted offsets have 16 bits.
OFFSET_RANGE = 2**16


class Bug(Enum):
    # These change the mask of both passes.
    BF16_POSITIONS = "positions are compared in bf16"
    LOCAL_ROWS = "the mask compares local row numbers"
    MASK_ORDER = "the mask is in another order than the tokens"
    LAST_KEY_LOST = "a remote block's last key is lost"
    TILE_LOST = "one tile of 64 queries and 64 keys is lost"
    DOCUMENT_EDGES = "document edges are off by one"
    DOCUMENTS_IGNORED = "documents are ignored"

    # These change the inputs of both passes.
    FP8_V = "V is sent as fp8"
    OFFSETS_WRAP = "the offsets of loads wrap at 2^16 elements"

    # These are in the forward pass. The backward pass inherits its wrong output and LSE.
    FORWARD_BLOCK_LOST = "the forward pass loses a block"
    FORWARD_BLOCK_TWICE = "the forward pass counts a block twice"
    BLOCKS_AVERAGED = "blocks are averaged without weights"
    BF16_LSE = "the LSE is kept in bf16 between hops"

    # These are in the backward pass.
    BACKWARD_BLOCK_LOST = "the backward pass loses a block"
    BACKWARD_WITHOUT_DIAGONAL = "the backward pass leaves out the diagonal"
    BACKWARD_IGNORES_DOCUMENTS = "the backward pass ignores documents"
    OWN_LSE = "the backward pass uses each block's own LSE"
    NO_DELTA = "the delta term is left out"
    DK_WITHOUT_SCALE = "dK lacks the scale"
    GROUPS_AVERAGED = "grouped dK and dV are averaged, not summed"
    RANK_PART_LOST = "one rank's part of the others' dK and dV is lost"
    LEFT_ON_NEIGHBOUR = "dK and dV are left on the neighbour"
    DK_HOLDS_DV = "dk holds dK + dV"
    DK_FACTOR = "one rank's dK is 1.02 times too large"


class CallBug(Enum):
    """These show only in how the ring is called, so `check` cannot see them in one dump."""

    FP16_GRADIENTS = "dK and dV are sent as fp16"
    BATCH_ROWS_MIXED = "batch rows are mixed on the wire"
    SHARED_STATE = "every forward pass saves its output and LSE in one place"
    WORLD_FOR_GROUP = "the world takes the place of the group"
    CONTIGUITY_ASSUMED = "the inputs are read as if they were contiguous"
    INPUT_CHANGED = "the caller's k is left holding another rank's keys"


EVERY_BUG: list[Bug | CallBug] = [*Bug, *CallBug]
