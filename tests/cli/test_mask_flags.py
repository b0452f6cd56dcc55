"""How the options of today's models are typed, and which combinations are refused."""

import pytest
from harness import CliTest


class TestMaskFlags(CliTest):
    def case(self, flags):
        return self.report(f"plan --algorithm ring {flags}")["plans"][0]["case"]

    @pytest.mark.parametrize(
        ("typed", "pair"),
        [
            ("--window-size -1,0", [-1, 0]),
            ("--window-size=4k,-1", [4096, -1]),
            ("--window_size 32,768", [32, 768]),
            ("--window-size 0,0", [0, 0]),
            ("--window-size -1,-1", None),
        ],
    )
    def test_a_window_is_a_pair(self, typed, pair):
        assert self.case(typed)["window_size"] == pair

    def test_a_pair_is_not_shown_as_one_number(self):
        out, _ = self.run_command("plan --algorithm ring --window-size 32,768")
        assert "window size (32, 768)" in out

    def test_a_suite_takes_the_json_of_a_case(self):
        fields = {
            "window_size": [32, 768],
            "causal_align": "top-left",
            "chunk": 5,
            "block_causal": 3,
            "documents": [10, 7],
            "query_documents": [3, 1],
            "latent": True,
            "kv_dtype": "fp8",
        }
        suite = self.write("suite.json", {"cases": [fields]})
        case = self.passes(f"--config {suite} --algorithm ring --ranks 2 --head-dim 8")[0]["case"]
        assert {key: case[key] for key in fields} == fields
        assert case["query_len"] == 4

    def test_defaults_follow_the_other_flags(self):
        case = self.case("--head-dim 576 --dtype fp16")
        assert (case["value_dim"], case["kv_dtype"]) == (512, "fp16")

    @pytest.mark.parametrize(
        ("flags", "phrase"),
        [
            ("--window-size 4096", "one number is --window"),
            ("--window-size 1,024", "such as 4095,0"),
            ("--window-size 1,2,3", "such as 4095,0"),
            ("--window-size -2,0", "-1 for no bound"),
            ("--window-size 3,0 --window 4", "keep one"),
            ("--chunk 0", "must be from 1"),
            ("--causal-align left", "bottom-right or top-left"),
            ("--query-documents 3", "each of --documents"),
            ("--documents 10,7 --query-documents 3", "gives 1 length, but there are 2 documents"),
            ("--documents 10,7 --query-documents 3,8", "takes 1 to 7"),
            ("--documents 10,7 --query-documents 3,1 --query-len 5", "leave out --query-len"),
            ("--documents 10 --query-documents 3 --query-lengths 2", "leave out --query-lengths"),
            ("--documents 10 --query-documents 3 --layer", "self attention"),
            ("--algorithm dcp --layer", "dcp decodes, so it is not part of the layer"),
            ("--head-dim 577", "from 1 to 576"),
            ("--value-dim 513", "from 1 to 512"),
            ("--latent --head-dim 64 --value-dim 72", "cannot exceed --head-dim 64"),
            ("--latent --backward", "no backward pass"),
            ("--latent --layer", "leave out --latent"),
            ("--latent --packing kvpacked", "stores no V"),
            ("--dtype fp8", "use --kv-dtype fp8"),
            ("--kv-dtype fp16", "in fp8 or in the queries' dtype"),
            ("--kv-dtype fp8 --backward", "no gradients"),
            ("--kv-dtype fp8 --layer", "leave out --kv-dtype"),
            ("--kv-dtype fp8 --packing qkvpacked", "use kvpacked"),
        ],
    )
    def test_refuses(self, flags, phrase):
        self.refused(f"validate {flags}", phrase)
