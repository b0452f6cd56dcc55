"""`ringbench.capture` in live PyTorch jobs: what it records, and that the job does not notice."""

import gc
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from built_package import ringbench
from harness import ROOT
from safetensors.torch import load_file
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

SHAPE = (2, 2, 16, 8)  # It is bhsd.
EVERYTHING = ["out", "dq", "dk", "dv"]

pytestmark = pytest.mark.filterwarnings("error:ringbench")


@pytest.fixture(autouse=True)
def _seed():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def leaves(dtype=torch.float32):
    return [torch.randn(SHAPE, dtype=dtype, requires_grad=True) for _ in range(3)]


def fused(q, k, v):
    return scaled_dot_product_attention(q, k, v, is_causal=True)


def weights_of(q, k):
    hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1)
    return (q @ k.transpose(2, 3) * q.shape[3] ** -0.5).masked_fill(hidden, -torch.inf).softmax(-1)


def eager(q, k, v):
    return torch.einsum("bhqk,bhkd->bhqd", weights_of(q, k), v)


def blocked(q, k, v):
    """Several nodes send gradients to k and v."""
    first = fused(q[:, :, :8], k[:, :, :8], v[:, :, :8])
    return torch.cat([first, eager(q, k, v)[:, :, 8:]], 2)


def captured(folder, q, k, v, attention=fused):
    out = attention(q, k, v)
    ringbench.capture(folder, q, k, v, out, layout="bhsd", causal=True)
    return out


def result_of(folder, **flags):
    verdict = ringbench.check(folder, **flags)
    verdict.assert_passed()
    return verdict.json["results"][0]


def passing(folder, **flags):
    """The tensors that were judged, all of which have passed."""
    return [check["tensor"] for check in result_of(folder, **flags)["checks"]]


def saved(folder):
    return load_file(folder / "rank0.safetensors")


def loss_of(out):
    return out.float().sin().sum()


@pytest.mark.parametrize("attention", [fused, eager, blocked])
def test_other_uses_of_the_inputs_are_left_out_and_the_job_is_unchanged(tmp_path, attention):
    def train(attend):
        torch.manual_seed(1)
        x, *weights = (t.requires_grad_() for t in (torch.randn(SHAPE), *torch.randn(2, 8, 8) / 3))
        q = x @ weights[0]
        k = q @ weights[1]
        (loss_of(attend(q, k, x) + q + x) + k.square().sum()).backward()
        return [x.grad, *(w.grad for w in weights), torch.get_rng_state()]

    watched = train(partial(captured, tmp_path, attention=attention))
    assert all(map(torch.equal, watched, train(attention)))
    assert passing(tmp_path) == EVERYTHING


def test_the_file_is_there_at_once_and_then_gains_the_very_gradients(tmp_path):
    q, k, v = leaves(torch.bfloat16)
    out = captured(tmp_path, q, k, v, blocked)
    assert sorted(saved(tmp_path)) == ["k", "out", "q", "v"]
    assert "no backward pass had gone" in " ".join(
        ringbench.check(tmp_path).json["results"][0]["notes"]
    )
    dout = torch.randn_like(out)
    out.backward(dout)
    wanted = {"q": q, "k": k, "v": v, "out": out, "dout": dout}
    wanted |= {"dq": q.grad, "dk": k.grad, "dv": v.grad}
    torch.testing.assert_close(saved(tmp_path), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("attention", [fused, eager])
def test_later_changes_in_place_do_not_reach_the_file(tmp_path, attention):
    q, k, v = (x * 1 for x in leaves())
    out = captured(
        tmp_path, q, k, v, lambda *qkv: attention(*(x.clone() for x in qkv)).clone().view(SHAPE)
    )
    for x in (q, k, v, out):
        x.mul_(3)
    loss_of(out + q + k + v).backward()
    assert passing(tmp_path) == EVERYTHING


def test_views_that_are_made_only_for_the_capture(tmp_path):
    qkv = torch.randn(2, 16, 3, 2, 8, requires_grad=True) * 1
    out = fused(*qkv.permute(2, 0, 3, 1, 4))
    ringbench.capture(tmp_path, *qkv.unbind(2), out.transpose(1, 2), layout="bshd")
    (loss_of(out) + qkv.sum()).backward()
    assert passing(tmp_path) == EVERYTHING


class Broken(torch.autograd.Function):
    """It returns a view, and its backward pass is what `backward` makes of the gradient."""

    @staticmethod
    def forward(ctx, x, backward):
        ctx.change = backward
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return ctx.change(gradient), None


@pytest.mark.parametrize(
    ("attention", "wrong"),
    [
        (lambda q, k, v: Broken.apply(fused(q, k, v), lambda g: g.mul_(2)), ["dq", "dk", "dv"]),
        (lambda q, k, v: fused(q, Broken.apply(k, lambda g: None), v), ["dk"]),
    ],
)
def test_a_wrong_backward_pass_fails(tmp_path, attention, wrong):
    loss_of(captured(tmp_path, *leaves(), attention)).backward()
    checks = ringbench.check(tmp_path).json["results"][0]["checks"]
    assert [check["tensor"] for check in checks if not check["passed"]] == wrong


def test_one_tensor_as_two_inputs_gives_no_gradient_for_either(tmp_path):
    x, _, v = leaves()
    with pytest.warns(UserWarning, match="also enters attention as another input"):
        loss_of(captured(tmp_path, x, x, v)).backward()
    assert passing(tmp_path) == ["out", "dv"]
    loss_of(captured(tmp_path, x.view_as(x), x.view_as(x), x.view_as(x))).backward()
    assert passing(tmp_path) == EVERYTHING


def test_a_copy_of_an_input_has_no_gradient_and_taints_its_source(tmp_path):
    q, k, _ = leaves()
    v = k * 2
    out = fused(q, k, v)
    with pytest.warns(UserWarning, match="d[kv] is left out"):
        ringbench.capture(tmp_path, q, k, v.clone(), out, layout="bhsd")
    loss_of(out).backward()
    assert passing(tmp_path, ignore="dv") == ["out", "dq"]


def test_attention_that_loses_a_gradient_does_not_pass(tmp_path):
    q, k, v = leaves()
    out = fused(q, k.detach(), v.detach())
    with pytest.warns(UserWarning, match="d[kv] is left out"):
        ringbench.capture(tmp_path, q, k, v, out, layout="bhsd")
    loss_of(out).backward()
    with pytest.raises(ringbench.InputError, match="no path to the gradients 'dk,dv'"):
        ringbench.check(tmp_path)
    assert passing(tmp_path, ignore=["dk", "dv"]) == ["out", "dq"]


def test_a_loss_on_the_weights_gives_no_gradients(tmp_path):
    q, k, v = leaves()
    weights = weights_of(q, k)
    out = captured(tmp_path, q, k, v, lambda *_: weights @ v)
    (loss_of(out) + weights.square().sum()).backward()
    assert passing(tmp_path) == ["out"]
    assert "from inside attention" in " ".join(result_of(tmp_path)["notes"])


def test_sinks_have_a_gradient_and_a_learned_bias_passes_none_on(tmp_path):
    q, k, v = leaves()
    sinks = torch.randn(2, requires_grad=True)
    bias = q @ torch.randn(8, 16) / 4
    scores = torch.cat(
        [q @ k.transpose(2, 3) / 4 + bias, sinks[:, None, None].expand(2, 2, 16, 1)], 3
    )
    out = scores.softmax(-1)[..., :-1] @ v
    named = {"sinks": sinks, "attn_bias": bias, "lse": scores.logsumexp(-1)}
    ringbench.capture(tmp_path, q, k, v, out, layout="bhsd", scale=0.25, **named)
    loss_of(out).backward()
    assert passing(tmp_path) == ["out", "lse", "dq", "dk", "dv", "dsinks"]


def test_only_the_gradients_that_the_job_computes(tmp_path):
    q, k, v = leaves()
    loss_of(captured(tmp_path, q, k.detach(), v)).backward()
    assert passing(tmp_path) == ["out", "dq", "dv"]
    torch.autograd.grad(loss_of(captured(tmp_path, q, k, v, blocked)), q)
    assert passing(tmp_path) == ["out", "dq"]
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            captured(tmp_path, q, k, v)
        assert passing(tmp_path) == ["out"]


def test_several_backward_passes_are_not_mixed(tmp_path):
    q, k, v = leaves()
    out = captured(tmp_path, q, k, v, eager)
    (dq,) = torch.autograd.grad(loss_of(out), q, create_graph=True)
    dout = torch.randn_like(out)
    loss_of(out).backward(retain_graph=True)
    out.backward(dout, retain_graph=True)
    (loss_of(out) + dq.square().sum()).backward()
    assert torch.equal(saved(tmp_path)["dout"], dout)
    assert passing(tmp_path) == EVERYTHING


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_last_of_two_micro_batches_is_kept(tmp_path, order):
    outs = [captured(tmp_path, *leaves()) for _ in range(2)]
    for i in order:
        loss_of(outs[i]).backward()
    assert torch.equal(saved(tmp_path)["out"], outs[1])
    assert passing(tmp_path) == EVERYTHING


def saving_everything():
    return create_selective_checkpoint_contexts(lambda *_, **__: CheckpointPolicy.MUST_SAVE)


@pytest.mark.parametrize(
    "kind",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {"use_reentrant": False, "context_fn": saving_everything},
    ],
)
def test_activation_checkpointing(tmp_path, kind):
    def gradients(attend):
        torch.manual_seed(1)
        inputs = leaves()
        loss_of(checkpoint(lambda *x: attend(*x).double().exp().sin(), *inputs, **kind)).backward()
        return [x.grad for x in inputs]

    assert all(map(torch.equal, gradients(partial(captured, tmp_path)), gradients(fused)))
    assert passing(tmp_path) == EVERYTHING


def test_autocast_with_a_gradient_scaler(tmp_path):
    q, k, v = inputs = leaves()
    scaler = torch.amp.GradScaler("cpu", init_scale=256)
    with torch.autocast("cpu", torch.float16):
        loss = loss_of(captured(tmp_path, q, k, v.half()))
    scaler.scale(loss).backward()
    scaler.step(torch.optim.SGD(inputs, 0.1))
    assert passing(tmp_path) == EVERYTHING
    assert result_of(tmp_path)["case"]["dtype"] == "fp16"


def test_inside_and_around_a_compiled_function(tmp_path):
    compiled = partial(torch.compile, backend="aot_eager")
    loss_of(captured(tmp_path / "around", *leaves(), compiled(fused))).backward()
    assert passing(tmp_path / "around") == EVERYTHING

    @compiled
    def block(x, k, v):
        q = x * 2
        out = fused(q, k, v)
        ringbench.capture(tmp_path / "inside", q, k, v, out, layout="bhsd")
        return out + q

    # q and out leave one compiled graph, whose gradient also holds that of q's other use.
    with pytest.warns(UserWarning, match="is left out"):
        loss_of(block(*leaves())).backward()
    assert passing(tmp_path / "inside", ignore="d*") == ["out"]


@pytest.mark.parametrize("runs_backward", [False, True])
def test_nothing_stays_with_the_graph_or_outlives_it(tmp_path, runs_backward):
    def tensors():
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    def left_by(attend):
        """The tensors that stay while a job keeps its loss, and those that stay after that."""
        before = tensors()
        loss = loss_of(attend(*leaves()))
        if runs_backward:
            loss.backward()
        with_loss = tensors() - before
        del loss
        return with_loss, tensors() - before

    gc.collect()
    gc.disable()
    try:
        watched = left_by(partial(captured, tmp_path, attention=blocked))
        assert watched == (left_by(blocked)[0], 0)
    finally:
        gc.enable()


def test_backward_goes_on_when_the_folder_is_gone(tmp_path):
    q, k, v = leaves()
    out = captured(tmp_path / "dump", q, k, v)
    shutil.rmtree(tmp_path / "dump")
    loss_of(out).backward()
    assert q.grad.any()
    assert os.listdir(tmp_path) == []


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_tensors_that_a_file_cannot_hold(tmp_path):
    q, k, v = leaves()
    nested = torch.nested.nested_tensor([q[0], q[1, :, :3]])
    for out, phrase in [
        (nested, "nested"),
        (q.to_sparse(), "to_dense"),
        (q.to("meta"), "meta device"),
        (q.to(torch.float8_e4m3fn), "dtype float8"),
        ((q, q), "lse="),
    ]:
        with pytest.raises(TypeError, match=phrase):
            ringbench.capture(tmp_path, q, k, v, out)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests/cli"), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, Path(__file__).with_name("capture_job.py"), folder]
    subprocess.run(command, env=environment, check=True, timeout=600)
    return folder


@pytest.mark.parametrize("name", ["loop", "step1", "default-group", "indexed"])
def test_four_ranks_need_no_flag(job, name):
    assert sorted(os.listdir(job / name)) == [f"rank{rank}.safetensors" for rank in range(4)]
    assert passing(job / name) == EVERYTHING


def test_gradients_that_are_not_summed_over_the_ranks_fail(job):
    checks = ringbench.check(job / "unsummed").json["results"][0]["checks"]
    assert [check["tensor"] for check in checks if not check["passed"]] == ["dk", "dv"]


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("one-rank", "rank0.safetensors is missing"),
        ("skipped", "rank3.safetensors' is stale: it is of call 1"),
        ("rerun", "rank0.safetensors' is stale: an earlier run"),
        ("no-group", "without a group"),
    ],
)
def test_a_capture_that_is_not_whole_is_refused(job, name, phrase):
    with pytest.raises(ringbench.InputError, match=phrase):
        ringbench.check(job / name)


def test_a_file_from_the_folder_of_another_step_is_refused(job):
    shutil.copy(job / "step1/rank2.safetensors", job / "step0")
    with pytest.raises(ringbench.InputError, match="different captures"):
        ringbench.check(job / "step0")


def test_groups_that_share_a_folder_do_not_overwrite_one_another(job):
    (aside,) = (job / "shared").glob("group-of-rank*")
    assert passing(job / "shared") == passing(aside) == EVERYTHING
    assert aside.name in " ".join(result_of(job / "shared")["notes"])
    assert "".join(path.read_text() for path in job.glob("warnings*")).count(str(aside)) == 1


def test_a_rank_without_a_group_is_judged_alone_and_dtensors_may_lie_inside(job):
    assert passing(job / "no-group/rank2.safetensors") == EVERYTHING
    assert "to_local()" in (job / "dtensor.txt").read_text()
