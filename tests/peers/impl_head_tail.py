"""For `--impl`: the ring and its planted bugs, in head-tail shards."""

import ring_functions

shards = "head-tail"
supports = ring_functions.supports
globals().update(ring_functions.functions(shards))
