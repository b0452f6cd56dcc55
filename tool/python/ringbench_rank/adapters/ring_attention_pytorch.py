"""The ring of ring-attention-pytorch, on contiguous shards.

It is given no window, because its `max_lookback_seq_len` keeps or drops whole buckets of keys.
"""

from . import _ring_attention_pytorch as shared

distribution = "ring-attention-pytorch"
supports = shared.ring_supports
notes = shared.ring_notes
attention = shared.ring_attention

shared.require_ring_kernels()
