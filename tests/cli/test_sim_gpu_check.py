"""scripts/gpu-check.sh: once on the simulator, and then on that run's results, altered."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

SECRET = "hunter2-not-for-a-bug-report"

# The simulator, on cases that are small enough for it. Those of the script's own suites keep their
# algorithms, ranks and passes. A built-in suite is only listed, and one small case takes its place.
SHRINKING = """#!/usr/bin/env python3
import json, os, subprocess, sys
binary, words = os.environ["SIMULATOR"], sys.argv[1:]
if "--config" in words:
    at = words.index("--config") + 1
    head_dim = 64 if "wgmma" in words else 16
    if "--kernel" not in words:
        words += ["--kernel", "mma"]  # which spares each stage the trial of wgmma
    listed = subprocess.run([binary, *words, "--dry-run"], capture_output=True, text=True)
    if listed.returncode != 0 or "skipped:" in listed.stdout:
        sys.exit(listed.stdout + listed.stderr)
    suite = {"algorithm": "ring", "ranks": 1, "head-dim": 16}
    if words[at].endswith(".json"):
        suite = json.load(open(words[at]))
        suite["cases"] = [case for case in suite.get("cases", []) if "lengths" not in case] or [{}]
        suite["head-dim"] = head_dim
    words[at] = os.environ["SCRATCH"] + "/suite.json"
    json.dump(suite, open(words[at], "w"))
    words += ["--seq-len", "16", "--pattern", "random", "--dtype", "bf16"]
    words += ["--heads", "8" if "--kv-heads" in words else "2"]
os.execv(binary, [binary, *words])
"""

# Gives each stage the results and the log that are in $RECORDED. $HANGS is a pattern of names.
REPLAYING = """#!/bin/bash
[[ $1 == --version ]] && exit
name=$(basename "${*: -1}" .json)
[[ $name == $HANGS ]] && exec sleep 60
cp "$RECORDED/$name.json" "${*: -1}"
cat "$RECORDED/$name.log"
echo "visible: $CUDA_VISIBLE_DEVICES"
[[ $name != doctor && $name != "$FAILS" ]]
"""


def install(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def run_script(binary, folder, **variables):
    # A module of this name hides any PyTorch that is installed.
    (binary.parent / "torch.py").write_text("raise ImportError")
    environment = {"PATH": "/usr/bin:/bin", "PYTHONPATH": binary.parent, **variables}
    environment["CUDA_HOME"] = binary.parent / "cuda"
    command = [ROOT / "scripts/gpu-check.sh", binary, folder]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def stages(run, verdict):
    return re.findall(rf"(?m)^(\S+) +{verdict}", run.stdout)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The finished process of the one run on the simulator, and the folder that it wrote."""
    scratch = tmp_path_factory.mktemp("first_run")
    folder = scratch / "a folder"
    run = run_script(
        install(scratch / "ringbench", SHRINKING),
        folder,
        SIMULATOR=BUILD / "ringbench-sim",
        SCRATCH=scratch,
        SWEEP_FLAGS="--samples 1",
        RINGBENCH_SIM_GPUS="1",
        RINGBENCH_SIM_ARCH="90",
        RINGBENCH_SIM_SMS="2",
        API_TOKEN=SECRET,
    )
    return run, folder


@pytest.mark.skipif(
    Path("/usr/bin/compute-sanitizer").exists(), reason="it cannot watch the simulator"
)
class TestGpuCheck:
    @pytest.fixture(autouse=True)
    def copy_the_results(self, first_run, tmp_path):
        self.first_run, self.original = first_run
        self.folder = tmp_path
        self.recorded = Path(shutil.copytree(self.original, tmp_path / "recorded"))

    def alter(self, stage, edit):
        path = self.recorded / f"{stage}.json"
        report = json.loads(path.read_text())
        edit(report)
        path.write_text(json.dumps(report, indent=1))

    def doctor_says(self, **variables):
        command = [BUILD / "ringbench-sim", "doctor", "--ranks", "1"]
        variables["RINGBENCH_SIM_GPUS"] = "1"
        run = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        return run.stdout

    def replay(self, failures, **variables):
        binary = install(self.folder / "ringbench", REPLAYING)
        run = run_script(binary, self.folder / "out", RECORDED=self.recorded, **variables)
        if failures is not None:
            assert stages(run, "FAILED") == failures, run.stdout + run.stderr
        assert run.returncode == (0 if failures == [] else 1), run.stdout + run.stderr
        return run

    def test_one_gpu_runs_every_stage_that_needs_no_other_program(self):
        run = self.first_run
        assert (run.returncode, run.stderr) == (0, ""), run.stdout
        first = ["doctor", "wgmma-trial", "wgmma", "wgmma-rates", "nccl", "breakdown", "rehearsal"]
        assert stages(run, "passed")[:7] == first
        assert {"large-dims", "latent", "fp8", "dcp", "inference-rates"} < set(
            stages(run, "passed")
        )
        assert stages(run, "cannot run here: .") == ["kernels", "sanitizers", "pytorch"]
        assert (self.original / "summary.txt").read_text() == run.stdout

    def test_the_folder_holds_no_secret(self):
        files = [path for path in self.original.rglob("*") if path.is_file()]
        assert len(files) > 20
        assert [path for path in files if SECRET in path.read_text()] == []

    def test_the_backward_rate_is_of_the_difference_between_two_times(self):
        def timed(report):
            report["results"][0]["timing"].update(median_ms=2.0, tflops=600.0)
            report["results"][1]["timing"].update(median_ms=8.0, tflops=525.0)

        self.alter("wgmma-rates", timed)
        assert re.search(
            "600 TFLOP/s forward, 500 backward alone\n.*620 forward, 520 backward",
            self.replay([]).stdout,
        )

    def test_a_stage_that_did_not_do_its_job_fails_though_it_exits_0(self):
        self.alter("wgmma", lambda r: r["results"][0]["case"].update(backward_kernel="mma"))
        self.alter("wgmma-rates", lambda r: r["results"][0]["case"].update(kernel="mma"))
        self.alter("nccl", lambda r: r["results"][-1]["case"].update(transport="shm"))
        self.alter("breakdown", lambda r: [x["timing"].pop("breakdown") for x in r["results"]])
        self.alter("rehearsal", lambda r: r["results"][1]["timing"].update(rehearsed=False))
        self.alter("smoke", lambda r: r["results"][0]["case"].update(device="cpu"))
        self.alter("sweep", lambda r: r["results"][1].update(status="skipped"))
        self.alter("masks", lambda r: r["results"].clear())
        run = self.replay(
            ["wgmma", "wgmma-rates", "nccl", "breakdown", "rehearsal", "smoke", "sweep", "masks"]
        )
        assert "backward_kernel is mma" in run.stdout
        assert "1 of its 3 cases did not run" in run.stdout

    def test_a_failure_fails_the_whole_and_the_rest_still_runs(self):
        self.alter("doctor", lambda r: r["context"]["libraries"].update(wgmma_trial="failed: NaN"))
        with (self.recorded / "doctor.log").open("a") as log:
            log.write("  FAILED link between rank 0 and rank 1\n")
        run = self.replay(["doctor", "wgmma-trial", "nccl"], FAILS="nccl")
        assert stages(run, "passed")[-1] == "paged-prefill"

    def test_stages_that_are_cut_off_or_never_begin_fail(self):
        run = self.replay(None, HANGS="wgmma*", GPU_CHECK_SECONDS="4")
        assert "paged-prefill" in stages(run, "FAILED: not run")
        run = self.replay(["doctor"], HANGS="doctor", GPU_CHECK_SECONDS="3")
        assert "out of time" in run.stdout

    def test_what_the_machine_lacks_is_named_and_is_no_failure(self):
        def plain_machine(report):
            report["context"]["devices"][0]["architecture"] = "sm_86"
            del report["context"]["libraries"]["nccl"]

        self.alter("doctor", plain_machine)
        (self.recorded / "doctor.log").write_text(self.doctor_says(RINGBENCH_NCCL="absent"))
        run = self.replay([])
        assert stages(run, "cannot run here: .")[:2] == ["wgmma", "nccl"]
        assert stages(run, "passed")[:3] == ["doctor", "mma", "mma-rates"]
        self.replay(["nccl"], RINGBENCH_NCCL="absent", FAILS="nccl")

    def test_an_nccl_that_is_too_old_fails(self):
        self.alter("doctor", lambda r: r["context"]["libraries"].pop("nccl"))
        log = self.doctor_says(RINGBENCH_SIM_NCCL_VERSION="21000")
        assert "older than" in log
        (self.recorded / "doctor.log").write_text(log)
        self.replay(["nccl"], FAILS="nccl")

    def test_several_gpus_must_use_nccl(self):
        self.alter("doctor", lambda r: r["context"]["devices"].extend(r["context"]["devices"]))
        (self.recorded / "doctor.log").write_text(self.doctor_says(RINGBENCH_NCCL="absent"))
        run = self.replay(["nccl", "breakdown", "dcp"], FAILS="nccl")
        assert "transport is shm, not nccl" in run.stdout

    def test_a_machine_without_a_gpu_fails(self):
        self.alter("doctor", lambda r: r["context"]["devices"].clear())
        assert stages(self.replay(["doctor"]), "passed") == []

    def test_the_other_programs_run_where_they_are_installed(self):
        install(self.folder / "ringbench-kernel-check", "#!/bin/sh\nexit 1")
        install(self.folder / "python3", "#!/bin/sh\necho $2")
        sanitizer = '#!/bin/bash\n"${@:7}" && [[ $2 != racecheck ]]'
        (self.folder / "cuda/bin").mkdir(parents=True)
        install(self.folder / "cuda/bin/compute-sanitizer", sanitizer)
        for tool in ("memcheck", "racecheck", "synccheck"):
            for ending in ("json", "log"):
                shutil.copy(self.recorded / f"mma.{ending}", self.recorded / f"{tool}.{ending}")
        run = self.replay(["kernels", "racecheck"], PATH=f"{self.folder}:/usr/bin:/bin")
        assert {"memcheck", "synccheck", "pytorch"} <= set(stages(run, "passed"))
        assert "torch_speed.py" in (self.folder / "out/pytorch.log").read_text()

    def test_one_gpu_is_taken_from_those_that_the_user_chose(self):
        self.replay([], CUDA_VISIBLE_DEVICES="5,2")
        assert "visible: 5\n" in (self.folder / "out/rehearsal.log").read_text()
        assert "visible: 5,2\n" in (self.folder / "out/nccl.log").read_text()
