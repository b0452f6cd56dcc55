"""Seeded random combinations of every feature, as the cases of a suite."""

import random

from known_cases import DECODE, EVERY


def random_documents(draw, case):
    """Each document may have queries of its own, which then replace the case's."""
    length = case["seq-len"]
    count = draw.randint(1, min(length, 5))
    if case["query-len"] == length or draw.random() < 0.3:
        case["documents"] = f"random:{count}"
        return
    borders = [0, *sorted(draw.sample(range(1, length), count - 1)), length]
    case["documents"] = [end - begin for begin, end in zip(borders, borders[1:])]
    case["query-documents"] = [draw.randint(1, tokens) for tokens in case["documents"]]
    case["query-len"] = sum(case["query-documents"])
    case.pop("query-lengths", None)


def random_mask(draw, case):
    length, queries, batch = case["seq-len"], case["query-len"], case["batch"]

    def span():
        return draw.randint(1, draw.choice([min(length, 8), length]))

    case["mask"] = draw.choice(["none", "causal", "padding", "padding-causal"])
    if "padding" in case["mask"]:
        case["lengths"] = [draw.randint(1, length) for _ in range(batch)]
        if queries != length and draw.random() < 0.5:
            case["query-lengths"] = [draw.randint(1, queries) for _ in range(batch)]
    if draw.random() < 0.35:
        random_documents(draw, case)
    if draw.random() < 0.2:
        case["window"] = span()
    elif draw.random() < 0.25:
        case["window-size"] = [draw.choice([-1, 0, span(), span()]) for _ in "LR"]
    edges = {"chunk": span(), "block-causal": span(), "causal-align": "top-left"}
    case.update({flag: value for flag, value in edges.items() if draw.random() < 0.22})


def random_split(draw, case, most_ranks):
    """Ulysses needs a head for each rank of a group."""
    size = draw.randint(1, min(case["heads"], most_ranks))
    if case["algorithm"] == "ulysses":
        case["ranks"] = size
    if case["algorithm"] == "hybrid":
        size = min(size, most_ranks // 2)
        case.update({"ulysses-size": size, "ranks": size * draw.randint(2, most_ranks // size)})


def random_case(draw, dtypes, longest, most_ranks):
    def chance(share):
        return draw.random() < share

    algorithm = draw.choice(EVERY)
    length = draw.randint(1, draw.choice([12, longest]))
    layer = algorithm not in DECODE and chance(0.15)
    queries = draw.randint(1, longest) if chance(0.3) and not layer else length
    kv_heads = draw.randint(1, 3)
    case = {
        "algorithm": algorithm,
        "ranks": draw.randint(1, most_ranks),
        "seq-len": length,
        "query-len": draw.randint(1, 4) if algorithm in DECODE and chance(0.7) else queries,
        "batch": draw.randint(1, 3),
        "kv-heads": kv_heads,
        "heads": kv_heads * draw.choice([1, 2, 3]),
        "head-dim": draw.choice([1, 8, 32, 64, 128, draw.randint(1, 256)]),
        "dtype": draw.choice(dtypes),
        "seed": draw.randrange(1000),
        "alibi": chance(0.25),
        "sinks": chance(0.25),
        "backward": algorithm not in DECODE and chance(0.5),
    }
    random_split(draw, case, most_ranks)
    random_mask(draw, case)
    extras = {
        "value-dim": draw.randint(1, 256),
        "ring-seq-size": draw.randint(1, 40),
        "softcap": draw.choice([1, 5, 50]),
        "dropout": draw.choice([0.1, 0.5]),
        "scale": draw.choice([-0.1, 0, 0.05, 0.3]),
    }
    case.update({flag: value for flag, value in extras.items() if chance(0.2)})
    if layer:
        case.update({"layer": True, "dim": draw.randint(8, 70), "no-auto-shard-seq": chance(0.5)})
        case["rotary"] = case["head-dim"] % 2 == 0
        return case
    case["layout"] = draw.choice(["bshd", "bhsd", "sbhd"])
    case["packing"] = draw.choice(["separate", "kvpacked", "qkvpacked"])
    case["pattern"] = draw.choice(["random", "peaked", "needle", "uniform"])
    if chance(0.25):
        case["page-size"] = draw.choice([1, 7, 16, 64])
    return case


def with_random_heads(draw, case):
    """The case, perhaps with dims above 256 and, if it is for inference, fp8 or latent keys."""
    if draw.random() < 0.15 and "layer" not in case:
        case["head-dim"] = draw.choice([512, 576, draw.randint(257, 576)])
        case["value-dim"] = draw.choice([512, draw.randint(1, 512)])
    if case["backward"] or "layer" in case:
        return case
    if draw.random() < 0.3:
        case.update({"kv-dtype": "fp8", "packing": draw.choice(["separate", "kvpacked"])})
    if draw.random() < 0.3:
        value_dim = min(case.get("value-dim", 512), case["head-dim"])
        case.update({"latent": True, "packing": "separate", "value-dim": value_dim})
    return case


def random_suite(seed, count, dtypes, longest=150, most_ranks=6, any_heads=False):
    draw = random.Random(seed)
    cases = [random_case(draw, dtypes, longest, most_ranks) for _ in range(count)]
    return {"cases": [with_random_heads(draw, case) if any_heads else case for case in cases]}
