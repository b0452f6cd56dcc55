"""Copies of `functions.attention` that each get one mask, scale or latent V wrong."""

from types import SimpleNamespace
from unittest import mock

import functions
import torch
from functions import attention, dense_mask


def altered(case, **fields):
    return SimpleNamespace(**vars(case) | fields)


def swaps_the_window(q, k, v, *, window_size, **keywords):
    return attention(q, k, v, window_size=window_size[::-1], **keywords)


def takes_no_bound_for_no_window(q, k, v, *, window_size, **keywords):
    window_size = window_size if window_size[0] >= 0 else (-1, -1)
    return attention(q, k, v, window_size=window_size, **keywords)


def ignores_chunks(q, k, v, *, case, **keywords):
    return attention(q, k, v, case=altered(case, chunk=None), **keywords)


def counts_chunks_across_documents(q, k, v, *, case, **keywords):
    def mask(_case, causal, queries, keys, options):
        visible, ahead = dense_mask(altered(case, chunk=None), causal, queries, keys, options)
        chunk = case.chunk or case.seq_len
        return visible & ((keys - ahead) // chunk == keys // chunk), ahead

    with mock.patch.object(functions, "dense_mask", mask):
        return attention(q, k, v, case=case, **keywords)


def keeps_the_causal_edge(q, k, v, *, case, causal, **keywords):
    case = altered(case, block_causal=None) if causal else case
    return attention(q, k, v, case=case, causal=causal, **keywords)


def ignores_the_alignment(q, k, v, *, case, **keywords):
    return attention(q, k, v, case=altered(case, causal_align="bottom-right"), **keywords)


def ignores_query_documents(q, k, v, *, cu_seqlens_q, **keywords):
    return attention(q, k, v, **keywords)


def takes_the_last_columns(q, k, v, *, case, **keywords):
    return attention(q, k, k[..., -case.value_dim :] if case.latent else v, case=case, **keywords)


def with_scales(change):
    def function(q, k, v, *, k_scale, v_scale, **keywords):
        if k_scale is not None:
            k_scale, v_scale = change(k_scale, v_scale)
        return attention(q, k, v, k_scale=k_scale, v_scale=v_scale, **keywords)

    return function


forgets_k_scale = with_scales(lambda k, v: (torch.ones_like(k), v))
forgets_v_scale = with_scales(lambda k, v: (k, torch.ones_like(v)))
scales_by_the_first_head = with_scales(lambda k, v: (k[:1], v[:1]))
