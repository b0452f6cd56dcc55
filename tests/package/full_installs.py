"""`make installs`: each way to install the package, from the last commit, with nothing replaced.

Each compiles the whole program, and pip gets scikit-build-core from PyPI.
"""

import shutil

import pytest
from harness import ROOT, CliTest
from installing import PACKAGES, Environment, make_sdist, make_wheel, output_of

GATHERING_ATTENTION = """
import torch
import torch.distributed as dist

layout = "bhsd"

def attention(q, k, v, *, group, token_index):
    def whole(shard):
        shards = [torch.empty_like(shard) for _ in range(dist.get_world_size(group))]
        dist.all_gather(shards, shard.contiguous(), group=group)
        return torch.cat(shards, 2)

    k, v = whole(k), whole(v)
    sees = token_index[:, None] >= torch.arange(k.shape[2])
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=sees)
"""

SOURCES = {
    "folder": lambda checkout: ".",
    "git_url": lambda checkout: f"git+{checkout.as_uri()}",
    "wheel_from_sdist": lambda checkout: make_wheel(make_sdist(checkout, checkout), checkout),
}


class Installs(CliTest):
    environment = (*CliTest.environment, ("RINGBENCH_PYTHON", ""))

    @pytest.mark.parametrize("way", SOURCES)
    def test_it_works_once_the_checkout_is_gone(self, way):
        checkout = self.folder / "checkout"
        output_of("git", "clone", "--quiet", ROOT, checkout)
        installed = Environment(self.folder / "environment")
        installed.install(SOURCES[way](checkout), cwd=checkout)
        assert not (checkout / "build").exists()
        shutil.rmtree(checkout)

        self.binary = installed.command
        case = "--ranks 2 --seq-len 64 --heads 2 --head-dim 16"
        self.passes(f"{case} --algorithm ring --pattern random --save saved.safetensors")
        output_of(installed.python, "-m", "ringbench", "check", self.folder / "saved.safetensors")
        script = (
            "import ringbench, safetensors.torch as files\n"
            "ringbench.check(files.load_file('saved.safetensors')).assert_passed()"
        )

        own = f"--impl {self.write('mine.py', GATHERING_ATTENTION)} {case}"
        assert "has no PyTorch" in self.run_command(f"validate {own}", code=2)[1]
        (installed.packages / "pytorch.pth").write_text(f"{PACKAGES}\n")
        assert {result["outcome"] for result in self.passes(own)} == {"right"}
        output_of(installed.python, "-c", script, cwd=self.folder)
