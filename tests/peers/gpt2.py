"""The tensors that attention meets in a real model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
from saved_run import Tensors
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
LAYERS = (0, 4, 11)
TEXT = topics["execmodel"]  # This chapter of Python's manual fills GPT-2's 1,024 positions.


def activations(
    name: str = MODEL, text: str = TEXT, layers: Sequence[int] = LAYERS
) -> dict[int, Tensors]:
    """Each layer's q, k, v and dout, as [1, tokens, heads, dim] in fp32.

    `dout` is the gradient of the language-model loss, which is a mean over the tokens.
    """
    model = AutoModelForCausalLM.from_pretrained(name)
    tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt", truncation=True)
    projections: dict[int, torch.Tensor] = {}
    outputs: dict[int, torch.Tensor] = {}

    def keep_projection(layer: int, _module: Any, _inputs: Any, output: torch.Tensor) -> None:
        projections[layer] = output.detach()

    def keep_output(layer: int, _module: Any, inputs: tuple[torch.Tensor]) -> None:
        outputs[layer] = inputs[0]

    for layer in layers:
        attention = model.transformer.h[layer].attn
        attention.c_attn.register_forward_hook(partial(keep_projection, layer))
        attention.c_proj.register_forward_pre_hook(partial(keep_output, layer))
    loss = model(**tokens, labels=tokens["input_ids"]).loss
    douts = torch.autograd.grad(loss, [outputs[layer] for layer in layers])

    found = {}
    for layer, dout in zip(layers, douts):
        q, k, v = projections[layer].chunk(3, -1)
        merged_heads = {"q": q, "k": k, "v": v, "dout": dout}
        found[layer] = {
            key: tensor.unflatten(-1, (model.config.n_head, -1))
            for key, tensor in merged_heads.items()
        }
    return found
