import json
import struct

import numpy as np
import pytest
from harness import CliTest
from tensors import safetensors_bytes, wave, with_false_entry


def qkv(**changes):
    return {**{name: wave([1, 6, 2, 4], rate) for name, rate in zip("qkv", (1, 2, 3))}, **changes}


class Flags(CliTest):
    def test_misspellings_get_the_nearest_name(self):
        self.refused("validat", "did you mean validate?")
        self.refused("validate --seq-lne 8", "did you mean --seq-len?")
        self.refused("validate --algorithm stripped", "did you mean striped?")
        self.refused("validate --mask casual", "did you mean causal?")
        self.refused("validate --config smok", "did you mean smoke?")
        self.refused("validate --samples 3", "only for sweep")

    def test_a_word_without_a_flag_gets_the_likely_fix(self):
        self.refused("validate mine.py", "not 'mine.py'; give a function's file with --impl")
        self.refused("validate --ranks 1 2", "not '2'; lists are written without spaces")

    def test_counts_are_converted_strictly(self):
        for bad in ("0", "-4", "5000000000", "9" * 30, "1.5abc", "1e3", "8g", "4-2", "k", "2:1"):
            self.refused(f"validate --seq-len {bad}", "--seq-len", bad)
        self.refused("validate --seq-len 8,096", "read as a list")
        self.refused("validate --seq-len 1:1m:1", "limit of 4,096 cases")
        self.refused(["validate", "--heads", "9" * 100_000], "--heads")
        for bad in ("nan", "inf", "1.5abc", "1e999"):
            self.refused(f"validate --scale {bad}", "--scale")

    def test_flags_need_their_values_once(self):
        self.refused("validate --json --causal", "--json needs a value")
        self.refused("validate --heads", "--heads needs a value")
        self.refused("validate --causal --mask none", "both")
        self.refused("validate --ranks 1 2", "'2'")

    def test_contradictions_say_what_to_do(self):
        self.refused(
            "validate --kv-heads 3", "--kv-heads 3 does not divide --heads 8; use 1, 2, 4 or 8"
        )
        self.refused("validate --mask padding", "needs --lengths")
        self.refused("validate --mask causal --lengths 5,9", "padding-causal")
        self.refused("validate --lengths 5,9 --batch 3", "2 lengths")
        self.refused("validate --lengths 5,9 --seq-len 8", "more than --seq-len")
        self.refused("validate --documents 5,9 --seq-len 8", "add up to 14")
        self.refused("validate --head-dim 577", "576")
        self.refused("validate --rotary", "--layer")
        self.refused("validate --algorithm tree --backward", "no backward pass")
        self.refused("validate --ranks 1,2 --save out.safetensors", "one case")

    def test_a_case_that_cannot_run_is_skipped_beside_others(self):
        results = self.report("validate --algorithm ring,tree --backward --seq-len 9")["results"]
        assert [result["status"] for result in results] == ["pass", "skipped"]
        assert "no backward pass" in results[1]["reason"]

    def test_a_case_that_does_not_fit_is_refused_with_its_need(self):
        self.refused("validate --algorithm ring --ranks 1 --seq-len 256m --heads 128", "32.1 TiB")

    def test_spellings_and_ranges(self):
        flags = "--Seq_Len 1K:3k:1_024,8:32 --DTYPE half --mask No_Mask --world-size=2"
        results = self.report(f"validate {flags} --striped-ring-attn --dry-run")["results"]
        cases = [result["case"] for result in results]
        assert [case["seq_len"] for case in cases] == [1024, 2048, 3072, 8, 16, 32]
        shared = {(case["algorithm"], case["ranks"], case["dtype"], case["mask"]) for case in cases}
        assert shared == {("striped", 2, "fp16", "none")}

    def test_outputs_are_vetted_before_the_run(self):
        self.refused("sweep --json missing/r.json", "missing/r.json", code=3)
        self.refused("validate --save .", "folder", code=3)
        name = self.write("in.safetensors", qkv())
        self.refused(f"validate --inputs {name} --save ./{name}", "which is an input")


class Suites(CliTest):
    def cases(self, content, flags=""):
        name = self.write("suite.json", content)
        return [
            r["case"] for r in self.report(f"validate --config {name} --dry-run {flags}")["results"]
        ]

    def test_flags_beat_cases_and_cases_beat_the_top_level(self):
        suite = {
            "algorithm": "ring",
            "heads": 2,
            "ranks": 2,
            "cases": [{"heads": 4, "ranks": 5}, {}],
        }
        cases = self.cases(suite, "--ranks 3")
        assert [(case["heads"], case["ranks"]) for case in cases] == [(4, 3), (2, 3)]

    def test_files_as_editors_save_them(self):
        suite = {
            "description": "\u00e9\U0001f600",
            "Seq_Len": ["1k", 7.0],
            "causal": False,
            "window": None,
        }
        text = json.dumps(suite, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        clean = self.cases({"seq-len": [1024, 7], "mask": "none"})
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"):
            assert self.cases(text.encode(encoding)) == clean, encoding

    def test_mistakes_are_named(self):
        for content, phrase in (
            ('{"seq-lne": 8}', "did you mean seq-len?"),
            ('{"case": [{"heads": 2}]}', "did you mean cases?"),
            ('{"cases": [{"haeds": 8}]}', "did you mean heads?"),
            ('{"heads": 2, "heads": 4}', "twice"),
            ('{"heads": {"a": 1}}', "must be a number"),
            ('{"cases": [{"device": "cpu"}]}', "whole run"),
            ('{"heads": 2,\n}', "line 2"),
            ("[]", "must be an object"),
            ("", "not valid JSON"),
            ('{"scale": -Infinity}', "JSON has no NaN or Infinity"),
            ('{"description": "\u00e9"}'.encode("latin-1"), "ill-formed UTF-8"),
            (
                '{\n"description": "\ud800"}'.encode("utf-16", "surrogatepass"),
                "line 2 has ill-formed",
            ),
            ("[" * 100_000, "deeper"),
        ):
            self.refused(f"validate --config {self.write('suite.json', content)}", phrase)


class TensorFiles(CliTest):
    def refused_file(self, content, *phrases, flags=""):
        self.refused(f"validate --inputs {self.write('in.safetensors', content)} {flags}", *phrases)

    def test_damaged_files(self):
        whole = safetensors_bytes(qkv())
        for size in (0, 7, 30, len(whole) - 1):
            self.refused_file(whole[:size], "truncated")
        self.refused_file(struct.pack("<Q", 2**63) + whole[8:], "header")
        self.refused_file(whole + b"extra", "no tensor owns")
        self.refused("validate --inputs absent.safetensors", "No such file")

    @pytest.mark.parametrize(
        ("change", "phrase"),
        [
            ({"shape": [1, 7, 2, 4]}, "does not fit"),
            ({"shape": [2**62, 4, 1, 1]}, "does not fit"),
            ({"shape": [-1, 6, 2, 4]}, "shape"),
            ({"data_offsets": [0, 192]}, "overlap"),
            ({"data_offsets": [9, 3]}, "data_offsets"),
            ({"dtype": "I32"}, "must be bf16"),
        ],
    )
    def test_lying_headers(self, change, phrase):
        self.refused_file(with_false_entry(safetensors_bytes(qkv()), "q", **change), phrase)

    def test_tensors_that_disagree_are_refused_by_name(self):
        self.refused_file(qkv(q=wave([2, 6, 2, 4], 1)), "q and k", "batch")
        self.refused_file(qkv(v=wave([1, 5, 2, 4], 1)), "k and v", "length")
        self.refused_file(qkv(v=wave([1, 6, 1, 4], 1)), "k and v", "heads")
        self.refused_file(qkv(q=wave([1, 6, 3, 4], 1)), "do not divide")
        self.refused_file(qkv(q=wave([1, 6, 2, 8], 1)), "q and k", "head dim")
        self.refused_file(qkv(v=wave([1, 6, 2, 4], 1, np.float16)), "--dtype")
        self.refused_file({"q": qkv()["q"]}, "no tensor named k")
        self.refused_file(qkv(), "--heads is 4", flags="--heads 4")

    def test_values_that_are_not_finite_are_reported_unless_they_are_padding(self):
        spoilt = qkv(k=np.ones((1, 6, 2, 4), np.float32))
        spoilt["k"][0, 5, 1, 1] = np.nan
        self.refused_file(spoilt, "NaN", "token 5, head 1")
        self.passes("--inputs in.safetensors --lengths 5")
        large = qkv(v=np.full((1, 6, 2, 4), 1e6, np.float32))
        self.refused_file(large, "too large for fp16", flags="--dtype fp16")

    def test_other_spellings_and_layouts_give_the_same_result(self):
        clean = self.saved("--ranks 3", qkv())["out"]
        spelt = dict(zip(("Query", "KEY", "value"), qkv().values()), extra=np.array([3], np.int64))
        assert np.array_equal(self.saved("--ranks 3", spelt)["out"], clean)

        by_head = {name: tensor.swapaxes(1, 2) for name, tensor in qkv().items()}
        turned = self.saved("--ranks 3 --layout bhsd", by_head)
        assert turned["out"].shape == (1, 2, 6, 4)
        assert np.array_equal(turned["out"], clean.swapaxes(1, 2))

    def test_saved_inputs_come_back_whole(self):
        self.run_command(
            "validate --seq-len 9 --layout sbhd --sinks --save-inputs first.safetensors"
        )
        again = self.saved("--inputs first.safetensors --sinks")
        original = self.saved("--seq-len 9 --layout sbhd --sinks")
        assert set(again) == {"q", "k", "v", "sinks", "out", "lse"}
        for name, tensor in original.items():
            assert again[name].dtype == tensor.dtype, name
            assert np.array_equal(again[name], tensor), name
