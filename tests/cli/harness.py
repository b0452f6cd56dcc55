"""Runs the binaries in a scratch folder, as a user would.

Importing this takes only the standard library, so that scripts such as stress.py run under any
Python, and a test module that has no tensors does not wait for NumPy to load.
"""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RINGBENCH_BUILD", ROOT / "build"))


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.01)
    return value


class CliTest:
    """The base of the tests that run a binary. Commands run on the CPU even where there is a GPU.

    Before each test, conftest.py sets `folder`, in which the commands run, and `cleanups`, an
    ExitStack that is closed after the test.
    """

    __test__ = True  # pytest collects every subclass, whatever its name.

    binary = "ringbench"
    environment = (("CUDA_VISIBLE_DEVICES", ""),)

    def start(self, command, **variables):
        environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        environment.update(self.environment)
        environment.update({name: str(value) for name, value in variables.items()})
        words = command.split() if isinstance(command, str) else command
        process = subprocess.Popen(
            [BUILD / self.binary, *words],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        self.cleanups.enter_context(process)
        self.cleanups.callback(process.kill)
        return process

    def run_command(self, command, code=0, **variables):
        """Returns standard output and standard error."""
        process = self.start(command, **variables)
        out, err = process.communicate(timeout=600)
        assert process.returncode == code, f"{command}\n{out}{err}"
        return out, err

    def report(self, command, code=0, **variables):
        return strict_json(self.run_command(f"{command} --json -", code, **variables)[0])

    def passes(self, flags, **variables):
        """Validates, and returns the results, all of which have run and passed."""
        results = self.report(f"validate {flags}", **variables)["results"]
        assert {result["status"] for result in results} == {"pass"}
        return results

    def refused(self, command, *phrases, code=2, **variables):
        out, err = self.run_command(command, code, **variables)
        assert out == ""
        assert len(err.splitlines()) == 1, err
        for phrase in phrases:
            assert phrase in err

    def write(self, name, content):
        """Takes bytes, text, a dict of arrays for a .safetensors file, or a dict for JSON."""
        if isinstance(content, dict) and name.endswith(".safetensors"):
            from tensors import safetensors_bytes

            content = safetensors_bytes(content)
        elif isinstance(content, dict):
            content = json.dumps(content)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def saved(self, flags, inputs=None):
        """The tensors of a passing case, whose inputs are given or generated."""
        from tensors import load_tensors

        if inputs:
            flags += f" --inputs {self.write('in.safetensors', inputs)}"
        self.passes(f"{flags} --save out.safetensors")
        return load_tensors(self.folder / "out.safetensors")


class SimulatedTest(CliTest):
    binary = "ringbench-sim"
    environment = (("RINGBENCH_SIM_GPUS", "4"),)
