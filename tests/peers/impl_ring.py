"""For `--impl`: the ring and its planted bugs, in contiguous shards."""

import ring_functions

shards = "ring"
supports = ring_functions.supports
globals().update(ring_functions.functions(shards))
