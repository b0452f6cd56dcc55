"""The shipped JSON Schema, against what each command really writes."""

import copy
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BUILD, ROOT, CliTest

SCHEMA = json.loads((ROOT / "schema" / "results.schema.json").read_text())
SMALL = "--heads 2 --head-dim 8 --pattern random"


def has_validator(python):
    command = [python, "-c", "import jsonschema; jsonschema.Draft202012Validator"]
    return Path(python).exists() and subprocess.run(command, capture_output=True).returncode == 0


def closed(node):
    """The schema lets fields be added. This one does not, so that each must be described."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    shut = {"additionalProperties": False} if "properties" in node and "type" in node else {}
    return {**{key: closed(value) for key, value in node.items()}, **shut}


class Schema(CliTest):
    @classmethod
    def setUpClass(cls):
        cls.python = next(filter(has_validator, (sys.executable, "/usr/bin/python3")), None)
        if not cls.python and os.environ.get("CI"):
            raise AssertionError("CI must check the schema; install python3-jsonschema")
        if not cls.python:
            print("The schema is not checked: Python's jsonschema 4 is not installed.")
            raise unittest.SkipTest("jsonschema is not installed")

    def faults(self, schema, documents):
        names = [self.write(f"{i}.json", d) for i, d in enumerate([schema, *documents])]
        command = [self.python, "-B", Path(__file__).with_name("schema_faults.py"), *names]
        return json.loads(subprocess.check_output(command, cwd=self.folder))

    def test_every_command_s_output_is_described(self):
        ring = f"validate --algorithm ring --ranks 2 {SMALL}"
        commands = {
            f"{ring} --seq-len 16 --save t.safetensors": 0,
            f"{ring} --lengths 9,4 --window 3 --softcap 5 --page-size 4 --backward": 0,
            f"{ring} --documents 5,9 --layer --rotary": 0,
            f"{ring} --seq-len 16 --inject zero-output": 1,
            f"{ring} --seq-len 16 --dry-run": 0,
            f"sweep --algorithm hybrid,tree,naive --ranks 1,2 --seq-len 32 {SMALL} --samples 3"
            " --breakdown": 0,
            f"sweep --rehearse --ranks 1,2 --seq-len 32 {SMALL} --samples 3": 0,
            "check t.safetensors": 0,
            "check t.safetensors --mask none": 1,
            "advise 16 128k --heads 28 --kv-heads 4 --framework megatron": 0,
            "advise 1 1k --phase decode": 0,
            "plan --algorithm all --ranks 2 --seq-len 64 --backward": 0,
            "doctor": 1,
        }
        outputs = {command: self.report(command, code) for command, code in commands.items()}
        (self.folder / "runs").mkdir()
        for i, output in enumerate(list(outputs.values())[:6]):
            self.write(f"runs/{i}.json", output)
        outputs["compare"] = self.report("compare runs runs/5.json")
        if (BUILD / "ringbench-sim").exists():
            self.binary, self.environment = "ringbench-sim", (("RINGBENCH_SIM_GPUS", "1"),)
            outputs["on a GPU"] = self.report(f"validate --ranks 1 --seq-len 16 {SMALL}")
            self.assertEqual(len(outputs["on a GPU"]["context"]["devices"]), 1)

        written = {output["command"] for output in outputs.values()}
        self.assertEqual(written, set(SCHEMA["properties"]["command"]["enum"]))
        found = dict(zip(outputs, self.faults(closed(SCHEMA), outputs.values())))
        self.assertEqual({command: faults for command, faults in found.items() if faults}, {})
        for output in outputs.values():
            if "results" in output:
                self.run_command(f"report {self.write('r.json', output)} --html page.html")

    def test_it_objects_to_wrong_results_and_not_to_new_fields(self):
        real = self.report(f"sweep --algorithm ring --ranks 1 --seq-len 32 --samples 3 {SMALL}")
        edits = [
            lambda d: d["results"][0].update(later=1),
            lambda d: d.update(schema=2),
            lambda d: d.pop("context"),
            lambda d: d["results"][0].update(status="fail"),
            lambda d: d["results"][0]["case"].update(ranks="1"),
            lambda d: d["results"][0]["timing"].pop("samples_ms"),
            lambda d: d["recommendations"][0]["best"].pop("device"),
        ]
        documents = [copy.deepcopy(real) for _ in edits]
        for edit, edited in zip(edits, documents):
            edit(edited)
        objections = [bool(faults) for faults in self.faults(SCHEMA, documents)]
        self.assertEqual(objections, [False] + [True] * 6)
