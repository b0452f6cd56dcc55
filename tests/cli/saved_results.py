"""Result files written for the purpose, whose times are whatever a test needs."""

import statistics

# Markup, a formula, a link, a mention, terminal escapes and a change of writing direction.
HOSTILE = (
    "=1+1</title></style><img src=x onerror=alert(1)>\"'&amp;|*a* _b_ `c` [d](http://e.invalid)"
    " @f $g$;=2\n# h\x1b[31m\x9b\u202e"
)
# The same, as it is shown.
SHOWN = HOSTILE.replace("\n", " ").replace("\x1b", r"\x1b")
SHOWN = SHOWN.replace("\x9b", r"\u009b").replace("\u202e", r"\u202e")


def steady(milliseconds, count=15):
    """Samples within 0.5% of a median."""
    return [milliseconds * (1 + 0.01 * (i / (count - 1) - 0.5)) for i in range(count)]


def result(samples=None, status="pass", reason=None, error=1e-3, timing=(), **case):
    case = {"algorithm": "ring", "ranks": 1, "seq_len": 1024, "kernel": "avx2", **case}
    check = {"tensor": "out", "passed": status == "pass", "max_row_error": error}
    entry = {"case": case, "status": status, "reason": reason, "checks": [], "timing": None}
    if status in ("pass", "fail"):
        entry["checks"] = [{**check, "share_of_bound": 0.5}]
    if samples:
        median = statistics.median(samples)
        rates = {"tflops": 100 / median, "kv_gb_per_s": 10 / median}
        entry["timing"] = {"median_ms": median, "samples_ms": samples, **rates, **dict(timing)}
    return entry


def document(results, complete=True, **context):
    context = {"cpu": "Test CPU", "cores": 4, "date": "2030-01-02T03:04:05Z", **context}
    head = {"schema": 1, "command": "sweep", "complete": complete}
    return {**head, "context": context, "results": results, "recommendations": []}


def made_hostile(value, key=None):
    """A real document, with every text that may be anything replaced."""
    names = {"dtype", "mask", "layout", "packing", "device", "transport", "verdict", "pattern"}
    names |= {"goal", "fit", "finetune", "loss", "offload", "weights", "kv_dtype", "format"}
    names |= {"causal_align"}
    if isinstance(value, dict):
        extra = {HOSTILE: HOSTILE} if key in ("libraries", "environment") else {}
        return {**{k: made_hostile(v, k) for k, v in value.items()}, **extra}
    if isinstance(value, list):
        return [made_hostile(item, key) for item in value]
    free = isinstance(value, str) and key not in names | {"status", "tensor", "command"}
    return HOSTILE if free else value
