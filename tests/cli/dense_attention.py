"""Attention under any mask, in NumPy, and a base for the tests that put its results in files."""

import numpy as np
from harness import CliTest

TOKENS, HEADS, KV_HEADS, DIM = 24, 4, 2, 8
CAUSAL = np.tri(TOKENS, dtype=bool)
FORWARD = ("q", "k", "v", "out", "lse")


def random_inputs(batch=1, queries=TOKENS, keys=TOKENS, kv_heads=KV_HEADS):
    """They are [batch, tokens, heads, dim]."""
    generator = np.random.default_rng(0)
    shapes = {
        "q": (queries, HEADS),
        "k": (keys, kv_heads),
        "v": (keys, kv_heads),
        "dout": (queries, HEADS),
    }
    return {n: generator.standard_normal((batch, *s, DIM), np.float32) for n, s in shapes.items()}


def attend(inputs, sees=True, bias=0.0, sinks=None):
    """The inputs with the results of both passes, in fp32.

    `sees` and `bias` broadcast to [batch, heads, queries, keys]. A query that sees no key gives 0.
    """
    q, k, v, dout = (inputs[n].astype(float).swapaxes(1, 2) for n in ("q", "k", "v", "dout"))
    group = q.shape[1] // k.shape[1]
    k, v = k.repeat(group, axis=1), v.repeat(group, axis=1)
    scale = q.shape[-1] ** -0.5
    weights = np.where(sees, np.exp(scale * q @ k.swapaxes(2, 3) + bias), 0)
    sink_weights = 0 if sinks is None else np.exp(sinks.astype(float))[:, None, None]
    total = weights.sum(-1, keepdims=True) + sink_weights
    p = weights / np.where(total > 0, total, 1)
    out = p @ v
    delta = (out * dout).sum(-1, keepdims=True)
    ds = scale * p * (dout @ v.swapaxes(2, 3) - delta)

    def summed_over_groups(t):
        return t.reshape(t.shape[0], -1, group, *t.shape[2:]).sum(2)

    by_head = {
        "out": out,
        "dq": ds @ k,
        "dk": summed_over_groups(ds.swapaxes(2, 3) @ q),
        "dv": summed_over_groups(p.swapaxes(2, 3) @ dout),
    }
    results = {name: t.swapaxes(1, 2) for name, t in by_head.items()}
    with np.errstate(divide="ignore"):
        results["lse"] = np.log(total[..., 0])
    if sinks is not None:
        results |= {"sinks": sinks, "dsinks": -(sink_weights / total * delta).sum((0, 2, 3))}
    return inputs | {name: t.astype(np.float32) for name, t in results.items()}


def only(tensors, names=FORWARD):
    return {name: tensors[name] for name in names}


def without(tensors, *names):
    return {name: t for name, t in tensors.items() if name not in names}


def same_document(query_ids, key_ids=None):
    """A mask from ids that are [tokens] or [batch, tokens]."""
    queries = np.atleast_2d(query_ids)
    keys = queries if key_ids is None else np.atleast_2d(key_ids)
    return queries[:, None, :, None] == keys[:, None, None, :]


def ids_of(lengths):
    return np.repeat(np.arange(len(lengths)), lengths)


def positions_of(lengths):
    return np.concatenate([np.arange(length) for length in lengths])


def offsets_of(lengths):
    return np.cumsum([0, *lengths]).astype(np.int32)


def zigzag(lengths, ranks):
    """Each rank's tokens. Every length is a multiple of twice the ranks."""
    documents = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    chunks = [np.split(document, 2 * ranks) for document in documents]
    return [np.concatenate([c[i] for c in chunks for i in (r, -1 - r)]) for r in range(ranks)]


def shard(tensors, tokens):
    """Those tokens of each tensor, whose token axis is the last for an LSE and else the second."""
    return {n: t.take(tokens, axis=2 if n == "lse" else 1) for n, t in tensors.items()}


class FilesTest(CliTest):
    """Its methods take the tensors of one file, or a list with those of each rank's file."""

    def command(self, files, flags=""):
        if isinstance(files, dict):
            return f"check {self.write('t.safetensors', files)} {flags}"
        paths = [self.write(f"rank{r}.safetensors", tensors) for r, tensors in enumerate(files)]
        return f"check {' '.join(sorted(paths))} {flags}"

    def accepts(self, files, flags=""):
        return self.report(self.command(files, flags))["results"][0]

    def rejects(self, files, flags=""):
        return self.report(self.command(files, flags), 1)["results"][0]

    def refuses(self, files, *phrases, flags=""):
        self.refused(self.command(files, flags), *phrases)


def reading(result, topic):
    return next(item["words"] for item in result["read_as"] if item["topic"] == topic)
