"""The README's function gets the verdict that the README shows, and is right once it is mended."""

import re

from harness import ROOT
from impl_harness import ImplTest

README = (ROOT / "README.md").read_text()
SOURCE = re.search(r"```python\n(# mine.py\n.*?)```", README, re.DOTALL)[1]
COMMAND, SHOWN = re.search(
    r"\$ ringbench (validate --impl .*?)\n(.*?)```", README, re.DOTALL
).groups()

MENDED = """
import torch

def mended(q, k, v, *, group, causal, token_index):
    k, v = all_gather_single(k, 2, group), all_gather_single(v, 2, group)
    mask = torch.arange(k.shape[2]) <= token_index[:, None] if causal else None
    return scaled_dot_product_attention(q, k, v, attn_mask=mask, enable_gqa=True)
"""


class Readme(ImplTest):
    def test_the_output_is_what_is_shown(self):
        self.write("mine.py", SOURCE)
        out, _ = self.run_command(COMMAND, 1)
        for part in SHOWN.split("...\n"):
            assert part in out

    def test_the_smallest_case_passes_once_the_bug_is_mended(self):
        self.write("mine.py", SOURCE + MENDED)
        smallest = re.search(r"    ringbench (validate .*)", SHOWN)[1]
        both = smallest.replace("mine.py", "mine.py,mine.py:mended")
        results = self.report(f"{both} --backward --no-shrink", 1)["results"]
        assert [result["outcome"] for result in results] == ["wrong", "right"]
