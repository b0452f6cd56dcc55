"""Functions that crash, hang or break the contract under `--seed 1`, and else are right."""

import ctypes
import os
import subprocess
import sys
import time

import functions
import torch
import torch.distributed as dist


def when_seed_is_one(mistake):
    def attention(q, k, v, **keywords):
        def right():
            return functions.attention(q, k, v, **keywords)

        return mistake(right, q, k, v) if keywords["case"].seed == 1 else right()

    return attention


@when_seed_is_one
def raises_on_rank_1(right, *_):
    if dist.get_rank() == 1:
        print("about to look")
        return {}["the missing key"]
    return right()


@when_seed_is_one
def not_implemented(*_):
    raise NotImplementedError


@when_seed_is_one
def segfaults_on_rank_1(right, *_):
    if dist.get_rank() == 1:
        ctypes.string_at(0)
    return right()


@when_seed_is_one
def exits(*_):
    os._exit(7)


@when_seed_is_one
def deadlocks(right, q, *_):
    if dist.get_rank() == 0:
        dist.recv(torch.empty(1), 1)
    return torch.zeros_like(q)


@when_seed_is_one
def spins_with_a_daemon(*_):
    marker = os.environ["DAEMON_MARKER"]
    sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(600)", marker]
    subprocess.Popen(sleeper, start_new_session=True)
    open(f"{marker}.{dist.get_rank()}", "w").close()
    while True:
        pass


@when_seed_is_one
def dozes(right, *_):
    time.sleep(0.5)
    return right()


@when_seed_is_one
def returns_nothing(*_):
    return None


@when_seed_is_one
def transposes_out(right, *_):
    return right()[0].transpose(1, 2)


@when_seed_is_one
def returns_fp32(right, *_):
    return right()[0].float()


@when_seed_is_one
def flattens_lse(right, *_):
    out, lse = right()
    return out, lse.flatten()


@when_seed_is_one
def returns_lse_on_rank_0(right, *_):
    out, lse = right()
    return out, lse if dist.get_rank() == 0 else None


@when_seed_is_one
def changes_k(right, q, k, v):
    result = right()
    k.data.zero_()
    return result


@when_seed_is_one
def detaches(right, *_):
    return right()[0].detach()


first_scale = []


def remembers_the_scale(q, k, v, *, scale, **keywords):
    first_scale.append(scale)
    return functions.attention(q, k, v, scale=first_scale[0], **keywords)
