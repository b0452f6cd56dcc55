"""What a run allows for on real GPUs: their free memory, a slow start, and newer chips."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from broken_runs import workers_of
from harness import BUILD, SimulatedTest, strict_json, wait_for
from launchers import TINY, Launchers, srun

MIB = 1 << 20
CONTEXT = 600 * MIB
PEER = 32 * 12 * MIB


class Memory(Launchers, SimulatedTest):
    SHAPE = "--seq-len 32 --heads 4 --head-dim 16 --pattern random"

    def reasons(self, flags, peers, **variables):
        """Why each case would not run on GPUs with room for so many peers' buffers."""
        memory = CONTEXT + peers * PEER + MIB
        command = f"validate {self.SHAPE} {flags} --dry-run"
        report = self.report(command, RINGBENCH_SIM_MEMORY=memory, **variables)
        return [result["reason"] for result in report["results"]]

    def test_nccl_needs_room_for_each_peer(self):
        # Two peers' worth goes to collectives. A ring has one peer each way, and Ulysses three.
        both = "--algorithm ulysses,striped"
        ulysses, striped = self.reasons(both, peers=4)
        assert "1.9 GiB of it for NCCL's buffers" in ulysses
        assert striped == "dry run"
        assert self.reasons(both, peers=5) == ["dry run"] * 2
        assert self.reasons(f"{both} --transport shm", peers=2) == ["dry run"] * 2
        # Without an NVSwitch a peer has fewer channels, but collectives still have all.
        assert self.reasons(both, peers=3, RINGBENCH_SIM_ARCH=89) == ["dry run"] * 2
        tight = self.reasons("--algorithm tree,striped", peers=2, RINGBENCH_SIM_ARCH=89)
        assert "864 MiB of it for NCCL's buffers" in tight[1]

    @pytest.mark.parametrize(("version", "needed"), [(22809, "1.4 GiB"), (21805, "2.6 GiB")])
    def test_hopper_needs_room_for_reductions_in_the_switch(self, version, needed):
        hopper = {"RINGBENCH_SIM_ARCH": 90, "RINGBENCH_SIM_NCCL_VERSION": version}
        flags = "--algorithm striped --ranks 1,4 --kernel mma"
        alone, ring = self.reasons(flags, peers=3, **hopper)
        assert alone == "dry run"
        assert f"{needed} of it for NCCL's buffers" in ring

    def test_the_buffers_of_earlier_cases_stay(self):
        small, large = ({"seq_len": length} for length in (32, 1 << 16))
        cases = [{"algorithm": "ulysses", **small}, {"algorithm": "tree", **large}]
        for order, fits in ((cases, False), (cases[::-1], True)):
            flags = f"--config {self.write('suite.json', {'cases': order})}"
            memory = CONTEXT + 5 * PEER + MIB
            command = f"validate --heads 4 --head-dim 16 --pattern random {flags} --dry-run"
            results = self.report(command, RINGBENCH_SIM_MEMORY=memory)["results"]
            assert all(result["reason"] == "dry run" for result in results) == fits

    def test_peers_on_other_hosts_share_their_buffers(self):
        # One peer on the host, two for each of two communicators, and one for the network.
        for peers, code in ((5, 2), (6, 0)):
            memory = CONTEXT + peers * PEER + MIB
            tasks = [{**task, "RINGBENCH_SIM_MEMORY": memory} for task in srun("aabb")]
            self.launch(f"validate {self.SHAPE} --algorithm ulysses --dry-run", tasks, code)

    @pytest.mark.skipif(
        Path("/dev/nvidiactl").exists(), reason="the driver's own library would be found"
    )
    def test_memory_that_another_program_holds_is_not_counted_on(self):
        shutil.copy(BUILD / "libthrottled_nvml.so", self.folder / "libnvidia-ml.so.1")
        busy = {"LD_LIBRARY_PATH": self.folder, "RINGBENCH_SIM_FREE_MEMORY": 500 * MIB}
        self.refused(f"validate {TINY} --ranks 1", "has 500 MiB free of 16.0 GiB", **busy)


class StartUp(SimulatedTest):
    COMMAND = f"validate {TINY} --ranks 2"

    def test_it_may_take_longer_than_the_timeout(self):
        self.run_command(f"{self.COMMAND} --timeout 1", RINGBENCH_SIM_JOIN_SECONDS=3.5)

    @pytest.mark.parametrize(
        ("sent", "timeout", "phrase"),
        [
            (signal.SIGKILL, 600, "rank 1 was killed"),
            (signal.SIGSTOP, 1, "rank 1 was stopped"),
        ],
    )
    def test_a_rank_that_is_lost_meanwhile_is_not_waited_for(self, sent, timeout, phrase):
        process = self.start(f"{self.COMMAND} --timeout {timeout}", RINGBENCH_SIM_JOIN_SECONDS=600)
        os.kill(wait_for(lambda: joining(process)), sent)
        assert phrase in process.communicate(timeout=30)[1]
        assert process.returncode == 3


def joining(process):
    """The id of its rank 1, once that has loaded NCCL."""
    try:
        worker = workers_of(process)[1]
        return "libnccl" in Path(f"/proc/{worker}/maps").read_text() and worker
    except (IndexError, OSError):  # the worker that lists the GPUs comes first, and exits
        return None


class LaterChips(SimulatedTest):
    def test_timings_on_them_come_with_a_warning_wherever_they_are_shown(self):
        sweep = f"sweep {TINY} --ranks 1 --samples 1"
        _, err = self.run_command(f"{sweep} --json r.json", RINGBENCH_SIM_ARCH=100)
        assert re.search(r"warning: timings understate .*sm_100", err)
        assert "timings understate" in self.run_command("report r.json --markdown -")[0]
        assert "timings understate" in self.run_command("advise 8 8k --results r.json")[1]

        doctor = {"RINGBENCH_SIM_ARCH": 100, "RINGBENCH_SIM_GPUS": 1}
        _, err = self.run_command("doctor --ranks 1 --json d.json", 1, **doctor)
        assert "timings understate" in err
        assert "timings understate" in self.run_command("advise 8 8k --hardware d.json")[1]

        report = self.report(f"{sweep} --kernel mma --dry-run", RINGBENCH_SIM_ARCH=90)
        assert report["context"]["warnings"] == []


class Functions(SimulatedTest):
    def test_the_whole_suite_is_scheduled_on_one_gpu(self):
        out, err = self.run_command(
            "validate --impl torch --dry-run --json -", RINGBENCH_SIM_GPUS=1
        )
        results = strict_json(out)["results"]
        assert len(results) > 50
        assert {(result["reason"], result["case"]["transport"]) for result in results} == {
            ("dry run", "nccl")
        }
        assert "4 ranks share 1 GPU" in err
