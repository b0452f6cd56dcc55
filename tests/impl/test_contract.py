"""What a function is given, what may stand beside it, and files that cannot be loaded."""

import json
import subprocess
import sys

import pytest
from impl_harness import HERE, ImplTest, shared_report

PLAIN = {"ranks": 2, "seq-len": 12, "heads": 2, "head-dim": 8, "pattern": "random"}
SMALL = "--seq-len 4 --heads 1 --head-dim 8 --pattern random"
PRELUDE = f"""
import sys
sys.path.insert(0, {str(HERE)!r})
import functions
import torch
import torch.distributed as dist
"""

# Each takes its own layout, and knows its tokens without asking ringbench for them.
IN_ANOTHER_FORM = """
layout, shards = {layout!r}, {shards!r}

def attention(q, k, v, **keywords):
    rank = dist.get_rank()
    keywords["token_index"] = torch.tensor({tokens}[rank])
    out, lse = functions.attention(*({to_bshd} for x in (q, k, v)), **keywords)
    return {back}
"""
FORMS = {
    "bhsd": {
        "shards": "head-tail",
        "tokens": [[0, 1, 2, 9, 10, 11], [3, 4, 5, 6, 7, 8]],
        "to_bshd": "x.transpose(1, 2)",
        "back": "out.transpose(1, 2), lse[..., None]",
    },
    "sbhd": {
        "shards": "striped",
        "tokens": [[0, 2, 4, 6, 8, 10], [1, 3, 5, 7, 9, 11]],
        "to_bshd": "x.transpose(0, 1)",
        "back": "out.transpose(0, 1), lse.transpose(1, 2)",
    },
    "thd": {
        "shards": "zigzag",
        "tokens": [[0, 3, 4, 5, 10, 11], [1, 2, 6, 7, 8, 9]],
        "to_bshd": "x[None]",
        "back": "out[0], lse[0]",
    },
}

MODULES = {
    "padded.py": """
def token_index(case, rank):
    return [[11, 0, 5, -1, -1, -1, -1, -1, -1], [1, 2, 3, 4, 6, 7, 8, 9, 10]][rank]

attention = functions.attention
""",
    "decode.py": """
def token_index(case, rank):
    return range(case.query_len), range(rank, case.seq_len, case.ranks)

attention = functions.attention
""",
    "gap.py": """
def token_index(case, rank):
    return torch.arange(5) + 5 * rank

attention = functions.attention
""",
    "choosy.py": """
calls = []

def supports(case):
    return {1: False, 2: "no even seeds"}.get(case.seed, True)

def setup(case, group):
    calls.append((case.seed, dist.get_world_size(group)))

def attention(q, k, v, unknown=None, **keywords):
    assert calls == [(3, 2)] and unknown is None
    return functions.attention(q, k, v, **keywords)
""",
    "bare.py": """
def attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

layout = "BHSD"
""",
    "spy.py": """
import json

def attention(q, k, v, **keywords):
    seen = {name: keywords[name] for name in ("causal", "scale", "window_size", "softcap")}
    for name in ("cu_seqlens", "lengths", "token_index"):
        seen[name] = None if keywords[name] is None else keywords[name].tolist()
    seen["contiguous"] = [x.is_contiguous() for x in (q, k, v)]
    seen["group"] = dist.get_process_group_ranks(keywords["group"])
    seen["needs_grad"] = q.requires_grad
    with open(f"seen-{keywords['case'].seed}-{dist.get_rank()}.json", "w") as file:
        json.dump(seen, file)
    return functions.attention(q, k, v, **keywords)
""",
    "forgetful.py": """
buffers = {}

def attention(q, k, v, **keywords):
    out = functions.attention(q, k, v, **keywords)[0]
    return buffers.setdefault("out", out).copy_(out)
""",
    "module.py": """
class Attention(torch.nn.Module):
    def forward(self, q, k, v, *, causal):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

layout, attention = "bhsd", Attention()
""",
    "no_layout.py": """
def attention(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
""",
    "localiser.py": """
def attention(q, k, v, **keywords):
    result = functions.attention(q, k, v, **keywords)
    keywords["cu_seqlens"] //= 2
    return result
""",
    "cache_spy.py": """
import json

def attention(q, k, v, *, cu_seqlens_q, k_scale, v_scale, **keywords):
    seen = {name: keywords[name] for name in ("causal", "window_size")}
    seen["cu_seqlens_q"] = None if cu_seqlens_q is None else cu_seqlens_q.tolist()
    seen["dtypes"] = [str(x.dtype) for x in (q, k, v, k_scale, v_scale) if x is not None]
    seen["scales"] = [x.shape for x in (k_scale, v_scale) if x is not None]
    seen["v_is_in_k"] = (v.data_ptr(), v.stride()) == (k.data_ptr(), k.stride())
    with open(f"cache-{keywords['case'].seed}-{dist.get_rank()}.json", "w") as file:
        json.dump(seen, file)
    scales = {"k_scale": k_scale, "v_scale": v_scale}
    return functions.attention(q, k, v, cu_seqlens_q=cu_seqlens_q, **scales, **keywords)
""",
    "wrapper.py": """
def for_training(q, k, v, *, group, causal, scale, window_size, cu_seqlens, lengths, softcap,
                 alibi_slopes, sinks, token_index, case):
    return functions.attention(**locals())

def attention(q, k, v, **keywords):
    return for_training(q, k, v, **keywords)
""",
    "scribbler.py": """
def attention(q, k, v, **keywords):
    result = functions.attention(q, k, v, **keywords)
    v.view(torch.uint8).zero_()
    keywords["k_scale"] *= 2
    return result
""",
    "packed.py": """
layout, shards = "thd", "zigzag"

def attention(q, k, v, **keywords):
    return functions.attention(q[None], k[None], v[None], **keywords)[0][0]
""",
    "worldly.py": """
def attention(q, k, v, **keywords):
    return functions.attention(q, k, v, **(keywords | {"group": None}))
""",
}
MODULES |= {f"{name}.py": IN_ANOTHER_FORM.format(layout=name, **FORMS[name]) for name in FORMS}

FP8 = {"kv-dtype": "fp8"}
LATENT = {"latent": True, "value-dim": 4}
QUERY_DOCUMENTS = {"documents": [4, 8], "query-documents": [3, 2]}
UNSUPPORTED_WITHOUT = [
    ("causal", {"mask": "none"}),
    ("scale", {"scale": 0.5}),
    ("window_size", {"window": 3}),
    ("window_size", {"window-size": [3, -1]}),
    ("cu_seqlens", {"documents": [5, 7]}),
    ("lengths", {"lengths": [7]}),
    ("softcap", {"softcap": 5}),
    ("alibi_slopes", {"alibi": True}),
    ("sinks", {"sinks": True}),
    ("case", {"query-len": 4}),
    ("case", {"query-len": 4, "causal-align": "top-left"}),
    ("case", {"chunk": 4}),
    ("case", {"block-causal": 4}),
    ("cu_seqlens or case", QUERY_DOCUMENTS),
    ("k_scale or v_scale", FP8),
    ("group", {"groups": 2}),
    ("token_index", {"ring-seq-size": 2}),
]

CASES = [
    {"impl": "bhsd.py,sbhd.py", "batch": 3, "kv-heads": 1, "backward": True},
    {"impl": "bhsd.py,sbhd.py", "heads": 6},  # A shard has as many rows as heads.
    {"impl": "module.py", "ranks": 1},
    {"impl": "no_layout.py", "ranks": 1},
    {"impl": "localiser.py", "documents": [4, 8]},
    {"impl": "thd.py", "documents": [4, 8], "backward": True},
    {"impl": "thd.py", "documents": [4, 8], "batch": 2},
    {"impl": "padded.py", "backward": True},
    {"impl": "decode.py", "query-len": 1},
    {"impl": "gap.py"},
    *({"impl": "choosy.py", "seed": seed, "pattern": "all"} for seed in (1, 2, 3)),
    {"impl": "bare.py", "ranks": 1},
    {"impl": "bare.py", "ranks": 1, "causal-align": "top-left"},
    {"impl": "bare.py", "ranks": 1, **LATENT},
    *({"impl": "bare.py", "ranks": 1} | flags for _, flags in UNSUPPORTED_WITHOUT),
    {"impl": "spy.py", "seed": 1},
    {"impl": "spy.py", "seed": 2, "mask": "none", "window": 4, "documents": [5, 7], "scale": 0.5},
    {"impl": "spy.py", "seed": 3, "lengths": [12, 7], "softcap": 9, "strided": True},
    {"impl": "spy.py", "seed": 4, "ranks": 1, "groups": 2, "sinks": True, "backward": True},
    {"impl": "cache_spy.py", "seed": 1},
    {"impl": "cache_spy.py", "seed": 2, "window-size": [-1, 2], **QUERY_DOCUMENTS},
    {"impl": "cache_spy.py", "seed": 3, "block-causal": 4, "window": 3},
    {"impl": "cache_spy.py", "seed": 4, "heads": 4, "kv-heads": 2, "micro-batches": 2, **FP8},
    {"impl": "cache_spy.py", "seed": 5, "ranks": 1, "groups": 2, "strided": True, **FP8, **LATENT},
    {"impl": "wrapper.py", "backward": True},
    {"impl": "scribbler.py", "strided": True, **FP8},
    {"impl": "scribbler.py", **FP8, **LATENT},
    {"impl": "packed.py", "backward": True, **QUERY_DOCUMENTS},
    {"impl": "packed.py", **QUERY_DOCUMENTS, **FP8, **LATENT},
    {"impl": "forgetful.py", "micro-batches": 2},
    {"impl": "worldly.py", "ranks": 1, "groups": 2},
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of the run, and each function's results."""
    folder = tmp_path_factory.mktemp("contract")
    for name, source in MODULES.items():
        (folder / name).write_text(PRELUDE + source)
    cases = [PLAIN | case for case in CASES]
    report = shared_report(folder, "validate --no-shrink", cases=cases, code=1)
    by_name = {}
    for result in report["results"]:
        by_name.setdefault(result["case"]["impl"].rpartition("/")[2], []).append(result)
    return folder, by_name


def outcomes(run, name):
    return [(result["outcome"], result["reason"] or None) for result in run[1][name]]


@pytest.mark.parametrize("name", ["bhsd.py", "sbhd.py", "thd.py", "padded.py", "decode.py"])
def test_each_layout_and_sharding_is_judged(run, name):
    result = run[1][name][0]
    assert result["outcome"] == "right", result["reason"]
    wanted = {"out", "lse", "dq", "dk", "dv"} if result["case"]["backward"] else {"out", "lse"}
    assert {check["tensor"] for check in result["checks"]} == wanted


def test_either_order_of_the_lses_axes_is_right_when_the_shape_fits_both(run):
    assert outcomes(run, "bhsd.py")[1] == outcomes(run, "sbhd.py")[1] == ("right", None)


def test_a_module_gets_the_keywords_of_its_forward(run):
    assert outcomes(run, "module.py") == [("right", None)]


def test_a_forgotten_layout_is_suggested(run):
    (result,) = run[1]["no_layout.py"]
    assert result["outcome"] == "wrong"
    assert 'set layout = "bhsd"' in result["diagnosis"][-1]


def test_a_changed_keyword_is_wrong(run):
    reason = "the function changed cu_seqlens in place on ranks 0-1"
    assert outcomes(run, "localiser.py") == [("wrong", reason)]


def test_thd_takes_no_batch(run):
    assert outcomes(run, "thd.py")[1] == ("unsupported", "the layout thd has no batch axis")


def test_a_token_on_no_rank_is_wrong(run):
    assert outcomes(run, "gap.py") == [
        ("wrong", "token_index(case, rank) gives token 10 of 12 to none of 2 ranks")
    ]


def test_supports_declines_and_setup_runs_once_a_case(run):
    assert outcomes(run, "choosy.py") == [
        ("unsupported", "supports(case) returned False"),
        ("unsupported", "no even seeds"),
        ("right", None),
    ]


def test_a_case_needs_its_keywords(run):
    lacking = [
        ("unsupported", f"the function has no parameter named {key}")
        for key, _ in UNSUPPORTED_WITHOUT
    ]
    assert outcomes(run, "bare.py") == [("right", None)] * 3 + lacking


def test_the_values_of_the_keywords(run):
    assert outcomes(run, "spy.py") == [("right", None)] * 4
    seen = [json.loads((run[0] / f"seen-{seed}-1.json").read_text()) for seed in (1, 2, 3, 4)]
    plain = {
        "causal": True,
        "scale": pytest.approx(8**-0.5),
        "window_size": [-1, -1],
        "softcap": 0,
        "cu_seqlens": None,
        "lengths": None,
        "token_index": [6, 7, 8, 9, 10, 11],
        "contiguous": [True] * 3,
        "group": [0, 1],
        "needs_grad": False,
    }
    assert seen == [
        plain,
        plain | {"causal": False, "scale": 0.5, "window_size": [3, 3], "cu_seqlens": [0, 5, 12]},
        plain | {"lengths": [12, 7], "softcap": 9, "contiguous": [False] * 3},
        plain | {"group": [1], "token_index": list(range(12)), "needs_grad": True},
    ]


def test_the_values_for_a_cache_and_the_newer_masks(run):
    assert outcomes(run, "cache_spy.py") == [("right", None)] * 5
    seen = [json.loads((run[0] / f"cache-{seed}-1.json").read_text()) for seed in range(1, 6)]
    plain = {
        "causal": True,
        "window_size": [-1, -1],
        "cu_seqlens_q": None,
        "dtypes": ["torch.bfloat16"] * 3,
        "scales": [],
        "v_is_in_k": False,
    }
    fp8 = plain | {
        "dtypes": ["torch.bfloat16", *["torch.float8_e4m3fn"] * 2, *["torch.float32"] * 2],
        "scales": [[2], [2]],
    }
    assert seen == [
        plain,
        plain | {"window_size": [-1, 2], "cu_seqlens_q": [0, 3, 5]},
        plain | {"window_size": [2, 2]},
        fp8,
        fp8 | {"v_is_in_k": True},
    ]


def test_kwargs_can_be_passed_on_to_a_function_that_knows_of_no_cache(run):
    assert outcomes(run, "wrapper.py") == [("right", None)]


def test_a_changed_cache_is_wrong(run):
    assert outcomes(run, "scribbler.py") == [
        ("wrong", f"the function changed {names} in place on ranks 0-1")
        for names in ("k_scale and v", "k and k_scale")
    ]


def test_thd_takes_query_documents(run):
    assert outcomes(run, "packed.py") == [("right", None)] * 2


def test_each_micro_batch_and_group_has_its_own_inputs(run):
    (forgetful,), (worldly,) = run[1]["forgetful.py"], run[1]["worldly.py"]
    assert forgetful["outcome"] == worldly["outcome"] == "wrong"
    assert "forward pass 1 of 2" in forgetful["diagnosis"][0]
    assert "the group of world rank 0" in worldly["diagnosis"][0]


class Files(ImplTest):
    def test_inputs_from_a_file_are_saved_with_the_results(self):
        self.run_command(f"validate {SMALL} --backward --save-inputs in.safetensors")
        # An editor's byte-order mark and line ends make no difference.
        source = "\ufeff" + PRELUDE + "print('hello')\nattention = functions.attention\n"
        self.write("mine.py", source.replace("\n", "\r\n"))
        out, err = self.run_command(
            "validate --impl mine.py --inputs in.safetensors --ranks 1 --backward "
            "--save out.safetensors --json -"
        )
        assert [result["outcome"] for result in json.loads(out)["results"]] == ["right"]
        assert "hello\n" in err
        checks = self.report("check out.safetensors")["results"][0]["checks"]
        assert [check["tensor"] for check in checks] == ["out", "lse", "dq", "dk", "dv"]

    def test_one_file_cannot_give_two_calls_their_inputs(self):
        self.run_command(f"validate {SMALL} --save-inputs in.safetensors")
        self.write("mine.py", "")
        command = "validate --device cpu --impl mine.py --inputs in.safetensors --micro-batches 2"
        self.refused(command, "need different inputs for each call")


class Refusals(ImplTest):
    def refuses(self, flags, words):
        self.refused(f"validate --device cpu {SMALL} --impl mine.py {flags}", words)

    def test_an_interpreter_that_cannot_be_used(self):
        self.write("mine.py", "")
        self.refuses(
            "--ranks 1 --python no-such-python",
            "error: the Python interpreter 'no-such-python' cannot",
        )
        self.refuses("--ranks 2 --python /bin/false", "'/bin/false' ended without an answer")
        bare = self.folder / "bare"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
        self.refuses(f"--ranks 3 --python {bare}/bin/python", "has no PyTorch")

    def test_a_syntax_error(self):
        self.write("mine.py", "import torch\ndef attention(q, k, v:\n")
        self.refuses("--ranks 2", "'mine.py' has a syntax error on line 2")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import no_such_module", "ModuleNotFoundError: No module named 'no_such_module' at mine"),
        ("raise SystemExit(0)", "cannot be imported: it raised SystemExit"),
        ("def ring(q, k, v): ...", "has no function attention; define attention(q, k, v, *, "),
        ("attention = 3", "has attention of type int"),
        ("def attention(q, k): ...", "wrong signature for attention (too many positional"),
        ("def attention(q, k, v, is_causal): ...", "did you mean causal for is_causal?"),
        ("def attention(q, k, v): ...\nlayout = 'nchw'", "sets layout = 'nchw', but it must be"),
        ("def attention(q, k, v): ...\nshards = 4", "sets shards = 4"),
        ("def attention(q, k, v): ...\ndef setup(): ...", "must be a function setup(case, group)"),
        ("def attention(q, k, v): ...".encode("utf-16"), "null bytes"),
    ],
)
def test_why_a_file_is_refused(tmp_path, monkeypatch, source, words):
    """This calls the loader directly, since a run for each would import PyTorch each time."""
    monkeypatch.setattr(sys, "path", [str(HERE.parents[1] / "tool/python"), *sys.path])
    monkeypatch.setattr(sys, "argv", [])
    from ringbench_rank.implementation import Implementation, Refusal

    path = tmp_path / "mine.py"
    path.write_bytes(source.encode() if isinstance(source, str) else source)
    with pytest.raises(Refusal) as refusal:
        Implementation(str(path), False, "attention")
    assert words in str(refusal.value)
