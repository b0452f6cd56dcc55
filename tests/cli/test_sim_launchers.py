import signal

from harness import SimulatedTest, strict_json, wait_for
from launchers import TINY, Launchers, placements, srun, torchrun


class Mpirun(Launchers, SimulatedTest):
    def test_nccl_carries_the_data_until_ranks_share_gpus(self):
        out, _ = self.mpirun(
            f"-n 3 {{}} validate {TINY} --backward --ranks 2,3 --json -", RINGBENCH_SIM_GPUS="2"
        )
        found = placements(strict_json(out), "device", "transport", "oversubscribed")
        assert found[-2:] == [("cuda", "nccl", False), ("cuda", "mpi", True)]


class WithoutMpi(Launchers, SimulatedTest):
    def test_torchrun_validates_on_every_rank(self):
        report = self.launched_report(f"validate {TINY} --backward", torchrun(3))
        assert placements(report, "ranks", "transport") == [(3, "nccl")]

    def test_smaller_runs_fill_whole_hosts_and_take_gpus_by_their_place(self):
        report = self.launched_report(f"sweep {TINY} --samples 2", srun("abab"))
        assert placements(report, "ranks", "hosts") == [(1, 1), (2, 1), (4, 2)]
        assert [gpu["index"] for gpu in report["context"]["devices"]] == [0, 1, 0, 1]

    def test_each_task_may_see_only_its_own_gpu(self):
        tasks = [{**task, "CUDA_VISIBLE_DEVICES": gpu} for task, gpu in zip(srun("aa"), "31")]
        report = self.launched_report(f"validate {TINY}", tasks)
        assert placements(report, "transport", "oversubscribed") == [("nccl", False)]

        tasks[1]["CUDA_VISIBLE_DEVICES"] = "3"
        assert "one rank for each GPU" in self.launch(f"validate {TINY}", tasks, 2)[1]
        self.launch(f"validate {TINY} --nccl-share-gpus", tasks)

    def test_a_rank_without_a_gpu_is_named(self):
        tasks = srun("ab")
        tasks[1]["RINGBENCH_SIM_GPUS"] = 0
        assert "rank 1 on b, the NVIDIA driver finds no" in self.launch("validate", tasks, 3)[1]

    def test_doctor_names_a_dead_link_and_goes_on(self):
        tasks = [{**task, "RINGBENCH_SIM_DEAD_LINK": "1,2"} for task in srun("aab")]
        trials = self.launched_report("doctor --timeout 2", tasks, 1)["doctor"]["trials"]
        assert [trial["ok"] for trial in trials] == [True, True, False, True]

    def test_doctor_measures_the_links_within_a_host_apart_from_the_network(self):
        out, _ = self.launch("doctor --json machine.json", srun("abab"))
        report = strict_json((self.folder / "machine.json").read_text())
        ranks = [(rank["host"], rank["device"]) for rank in report["doctor"]["ranks"]]
        assert ranks == [("a", "cuda:0"), ("a", "cuda:1"), ("b", "cuda:0"), ("b", "cuda:1")]
        assert len(report["doctor"]["pairs"]) == 12
        profile = report["profile"]
        assert [profile[key] for key in ("ranks", "hosts", "link_ranks")] == [4, 2, 2]
        assert profile["network"]["gb_per_s"] > 0
        assert "between 2 hosts" in out
        assert "between 2 hosts" in self.run_command("report machine.json --markdown -")[0]
        advice = self.report("advise 4 8k --hardware machine.json")["recommendations"][0]
        assert advice["hardware"]["gpus_per_node"] == 2
        assert "node" not in str(advice["assumptions"])

    def test_a_killed_rank_is_named_and_the_others_end_themselves(self):
        shape = "--algorithm ring --ranks 3 --seq-len 8,9,10,11 --heads 1 --head-dim 16"
        command = f"sweep {shape} --samples 10 --timeout 2 --json r.json"
        first, second, third = self.start_all(command, srun("aba"))
        wait_for(self.saved_statuses)
        second.kill()
        _, err = self.finish_all([first, third], 3)
        assert "rank 2 (the launcher's 1) on b has been silent" in err
        statuses = self.saved_statuses()
        assert (statuses[0], statuses[-1]) == ("pass", "error")

    def test_ctrl_c_on_rank_0_ends_all(self):
        shape = "--algorithm ring --seq-len 8,128k --heads 1 --head-dim 16 --pattern random"
        processes = self.start_all(f"validate {shape} --json r.json", torchrun(2))
        wait_for(self.saved_statuses)
        processes[0].send_signal(signal.SIGINT)
        self.finish_all(processes, 130)
        assert self.saved_statuses() == ["pass"]
