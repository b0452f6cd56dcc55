"""Tests of planted faults that run on the CPU and on the simulator alike."""

FAULTS = """
    zero-output drop-block repeat-block stale-buffer wrong-direction local-mask mask-leak
    mask-short striped-diagonal window-edge document-leak attend-padding drop-tail permuted-output
    unweighted-merge lse-base2 empty-lse-zero bf16-accumulator gqa-modulo sink-per-rank
    local-rotary dkv-not-returned block-lse-backward gradient-times-ranks
    stray-row out-factor dq-factor dk-factor dv-factor lost-hop
    window-right-edge window-swapped runs-from-sequence runs-from-shard chunk-as-window
    causal-in-block other-alignment aligned-to-sequence
    heads-to-wrong-rank gather-axis unweighted-sum first-heads-lse
    forget-k-scale forget-v-scale swap-scales first-head-scale latent-last-columns latent-no-rotary
""".split()  # noqa: SIM905


def self_test(test, flags, code=0):
    """Checks that every control passes. Returns the results with a fault, by its name."""
    results = test.report(f"validate --self-test {flags}", code)["results"]
    planted = {r["planted"]["fault"]: r for r in results if r["planted"]}
    controls = [r for r in results if not r["planted"]]
    assert sorted(planted) == sorted(FAULTS)
    assert {r["status"] for r in controls} == {"pass"}
    for result in planted.values():
        assert result["case"] | {"inject": None} in [r["case"] for r in controls]
    return planted


def missed(planted, verdict="caught"):
    return {fault for fault, result in planted.items() if not result["planted"][verdict]}
