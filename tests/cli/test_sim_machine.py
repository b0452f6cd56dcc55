import re
import shutil
from pathlib import Path

import pytest
from broken_runs import BrokenRuns
from harness import BUILD, SimulatedTest, strict_json
from launchers import Launchers, srun

TINY = "--seq-len 16 --heads 1 --head-dim 16 --algorithm ring --pattern random"


class Machines(SimulatedTest):
    def test_each_missing_thing_has_its_own_message(self):
        cuda = "validate --use-cuda"
        self.refused(cuda, "no NVIDIA driver", code=3, RINGBENCH_SIM_DRIVER=0)
        self.refused(cuda, "finds no GPU", code=3, RINGBENCH_SIM_GPUS=0)
        self.refused(cuda, "CUDA_VISIBLE_DEVICES", code=3, CUDA_VISIBLE_DEVICES="")
        self.refused(cuda, "Simulated", "sm_75", "sm_80", "sm_90", code=3, RINGBENCH_SIM_ARCH=75)
        self.refused(f"{cuda} --transport nccl --nccl absent", "NCCL cannot be loaded", code=3)
        self.refused(f"{cuda} --transport nccl --ranks 5", "a GPU for each of 5 ranks")
        self.refused(f"{cuda} --dtype fp32", "only on the CPU")
        self.refused(f"{cuda} --algorithm ring", "of GPU memory", RINGBENCH_SIM_MEMORY=100_000)

    def test_running_out_of_gpu_memory_midway(self):
        _, err = self.run_command(
            "validate --algorithm ring --ranks 1", 2, RINGBENCH_SIM_MEMORY=3_000_000
        )
        assert "out of GPU memory" in err

    def test_a_baseline_that_runs_out_of_memory_midway_is_skipped(self):
        naive = "validate --algorithm naive --seq-len 8 --heads 1 --head-dim 16 --dtype bf16,fp16"
        estimate = self.report(f"{naive} --dry-run")["results"][0]["peak_bytes_per_rank"]
        out, err = self.run_command(naive, 2, RINGBENCH_SIM_MEMORY=estimate)
        assert "2 skipped" in out
        assert "out of GPU memory" in err

    def test_each_rank_needs_room_for_its_context(self):
        small = {"RINGBENCH_SIM_GPUS": 1, "RINGBENCH_SIM_MEMORY": 1 << 30}
        self.refused(f"validate {TINY} --ranks 2", "of GPU memory", **small)
        _, err = self.run_command(f"validate {TINY} --ranks 1 --threads 2", **small)
        assert "--threads is for CPU ranks" in err

    def test_a_bad_number_of_spare_multiprocessors_is_refused(self):
        for value in ("eight", "-1", "8.5", "108"):
            self.refused(
                f"validate {TINY}",
                f"RINGBENCH_SPARE_SMS is '{value}'",
                "from 0 to 107",
                RINGBENCH_SPARE_SMS=value,
            )
        self.passes(f"{TINY} --ranks 2", RINGBENCH_SPARE_SMS=107)

    def test_auto_says_why_it_uses_the_cpu(self):
        _, err = self.run_command(f"validate {TINY}", RINGBENCH_SIM_GPUS=0)
        assert "using the CPU, because the NVIDIA driver finds no GPU" in err

    def test_only_visible_gpus_are_used(self):
        everything = self.report(f"validate {TINY}")["context"]["devices"]
        report = self.report(f"validate {TINY}", CUDA_VISIBLE_DEVICES="3,1")
        uuids = [device["uuid"] for device in report["context"]["devices"]]
        assert uuids == [everything[3]["uuid"], everything[1]["uuid"]]
        assert report["results"][0]["case"]["ranks"] == 2

    def test_nccl_comes_from_a_given_path_that_must_load(self):
        shutil.copy(BUILD / "gpusim/libnccl.so.2", self.folder)
        conditions = self.report("doctor --nccl .")["doctor"]["conditions"]
        assert str(self.folder) in conditions[1]["detail"]
        self.refused(f"validate {TINY} --nccl absent", "NCCL cannot be loaded", code=3)
        self.passes(f"{TINY} --nccl absent --transport shm")

    @pytest.mark.skipif(
        Path("/dev/nvidiactl").exists(), reason="the driver's own library would be found"
    )
    def test_a_python_environments_library_is_found_and_reports_throttling(self):
        folder = self.folder / "env [1]/lib/python3.12/site-packages/nvidia/nvml/lib"
        folder.mkdir(parents=True)
        shutil.copy(BUILD / "libthrottled_nvml.so", folder / "libnvidia-ml.so.1")
        for environment, throttled in (("", 0), (self.folder / "env [1]", 2)):
            report = self.report(f"sweep {TINY} --ranks 1 --samples 2", VIRTUAL_ENV=environment)
            assert report["results"][0]["timing"]["throttled_samples"] == throttled

    def test_nccl_can_be_tried_on_one_gpu(self):
        case = self.passes(f"{TINY} --ranks 2 --nccl-share-gpus", RINGBENCH_SIM_GPUS=1)[0]["case"]
        assert (case["transport"], case["oversubscribed"]) == ("nccl", True)

    def test_shared_gpus_never_yield_a_recommendation(self):
        sweep = "sweep --seq-len 32 --heads 1 --head-dim 16 --samples 2"
        report = self.report(f"{sweep} --ranks 2 --algorithm ring,tree", RINGBENCH_SIM_GPUS=1)
        assert [advice["best"] for advice in report["recommendations"]] == [None, None]
        report = self.report(sweep, RINGBENCH_SIM_GPUS=3)
        assert {result["case"]["ranks"] for result in report["results"]} == {1, 2, 3}
        assert report["recommendations"][0]["best"]["device"] == "cuda"

    def test_a_large_block_goes_round_two_and_four_ranks(self):
        # 64 MiB of keys and values a rank, of which the few queries see only the last.
        shape = "--algorithm striped --query-len 4 --window 8 --heads 1 --head-dim 256"
        for ranks in (2, 4):
            self.passes(f"{shape} --pattern random --ranks {ranks} --seq-len {64 * ranks}k")


class Doctor(SimulatedTest):
    def test_a_ready_machine(self):
        out, _ = self.run_command("doctor --max-length 8k")
        assert "link between rank 3 (GPU 3) and rank 0 (GPU 0)" in out
        assert "Ready" in out

    def test_every_unmet_condition_is_listed(self):
        doctor = self.report("doctor --max-length 8191", 1, RINGBENCH_SIM_GPUS=1)["doctor"]
        unmet = [condition["name"] for condition in doctor["conditions"] if not condition["ok"]]
        assert unmet == ["GPU count", "length"]

    @pytest.mark.parametrize(
        ("gpus", "link", "pair"),
        [
            (2, "0,1", "rank 0 (GPU 0) and rank 1"),
            (4, "1,2", "rank 1 (GPU 1) and rank 2"),
        ],
    )
    def test_a_link_that_delivers_nothing_is_named(self, gpus, link, pair):
        doctor = self.report(
            "doctor --timeout 2", 1, RINGBENCH_SIM_GPUS=gpus, RINGBENCH_SIM_DEAD_LINK=link
        )["doctor"]
        (failed,) = [trial for trial in doctor["trials"] if not trial["ok"]]
        assert pair in failed["name"]
        assert "no rank made progress" in failed["detail"]


class OverNccl(BrokenRuns, SimulatedTest):
    long_length = "128k"
    stoppable_length = "24k"
    ticks_to_reach_a_step = 50

    def test_a_dead_link_times_out(self):
        _, err = self.run_command(f"validate {TINY} --timeout 2", 3, RINGBENCH_SIM_DEAD_LINK="1,2")
        assert "a transfer that does not arrive" in err

    def test_nccl_logs_beside_the_results_and_cannot_be_made_non_blocking(self):
        variables = {"NCCL_DEBUG": "INFO", "NCCL_COMM_BLOCKING": 0}
        out, err = self.run_command(
            f"validate {TINY} --ranks 2 --json -", RINGBENCH_SIM_NCCL_VERSION=21403, **variables
        )
        assert strict_json(out)["context"]["libraries"]["nccl"] == "2.14.3"
        assert "NCCL version" in err

    def test_an_older_nccl_is_refused(self):
        command = f"validate {TINY} --transport nccl"
        self.refused(command, "older than 2.14", code=3, RINGBENCH_SIM_NCCL_VERSION=21304)

    def test_an_abort_that_blocks_does_not_hold_up_the_run(self):
        self.passes(f"{TINY} --ranks 2,3 --timeout 4", RINGBENCH_SIM_ABORT_SECONDS=1000)


class SeveralHosts(Launchers, SimulatedTest):
    """Each host with several ranks has a communicator of its own."""

    def test_every_algorithm_passes_whatever_id_the_environment_names(self):
        tasks = [{**task, "NCCL_COMM_ID": "a:1"} for task in srun("abab")]
        shape = "--seq-len 24 --heads 4 --head-dim 16 --pattern random"
        report = self.launched_report(f"validate --algorithm all --backward {shape}", tasks)
        assert "pass" in {result["status"] for result in report["results"]}

    def test_a_dead_link_within_a_host_is_named_though_the_abort_blocks(self):
        broken = {"RINGBENCH_SIM_DEAD_LINK": "1,2", "RINGBENCH_SIM_ABORT_SECONDS": 1000}
        tasks = [{**task, **broken} for task in srun("abb")]
        _, err = self.launch(f"validate {TINY} --timeout 2", tasks, 3)
        assert re.search(r"rank [12] on b is waiting .* a transfer that does not arrive", err)

    def test_the_next_group_starts_though_the_abort_blocks(self):
        tasks = [{**task, "RINGBENCH_SIM_ABORT_SECONDS": 1000} for task in srun("aab")]
        report = self.launched_report(f"validate {TINY} --ranks 2,3 --timeout 4", tasks)
        assert {result["status"] for result in report["results"]} == {"pass"}
