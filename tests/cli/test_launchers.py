import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from broken_runs import workers_of
from harness import BUILD, CliTest, strict_json, wait_for
from launchers import (
    QUIRKS,
    TINY,
    Launchers,
    in_container,
    mpi_rank,
    mpiexec,
    placements,
    srun,
    torchrun,
)
from tensors import load_tensors

# The second case never ends within a test.
ENDLESS = "validate --algorithm striped --heads 1 --head-dim 16 --seq-len 8,4m --pattern random"
ON_RANK_0 = "--device cpu --ranks 1"  # all that runs without MPI or GPUs


class Mpirun(Launchers, CliTest):
    def test_validate_takes_every_rank_and_reports_once(self):
        out, err = self.mpirun("-n 3 {} validate --backward --heads 2 --head-dim 16 --json r.json")
        report = strict_json((self.folder / "r.json").read_text())
        assert set(placements(report, "ranks", "transport", "hosts")) == {(3, "mpi", 1)}
        assert self.saved_statuses()[:2] == ["pass", "pass"]
        assert (out.count("Results: "), err.count("using the CPU")) == (1, 1)
        assert "\033" not in out

    def test_it_is_the_launcher_within_a_slurm_container(self):
        container = {name: str(value) for name, value in in_container(srun("a")[0]).items()}
        out, _ = self.mpirun(f"-n 2 {{}} validate {TINY} --json -", **container)
        assert placements(strict_json(out), "ranks", "transport") == [(2, "mpi")]

    def test_the_self_test_makes_do_with_the_ranks_there_are(self):
        out, _ = self.mpirun("-n 4 {} validate --self-test --seq-len 256 --json -")
        assert max(placements(strict_json(out), "ranks")) == (4,)

    def test_sweep_times_each_rank_count_into_one_file(self):
        self.mpirun("-n 3 {} sweep --algorithm ring,tree --seq-len 64 --heads 1 --samples 2")
        (path,) = (self.folder / "results").iterdir()
        results = strict_json(path.read_text())["results"]
        assert [r["case"]["ranks"] for r in results] == [1, 2, 3, 1, 2, 3]
        assert {len(r["timing"]["samples_ms"]) for r in results} == {2}

    def test_blocks_and_replies_of_many_pieces_arrive_unchanged(self):
        flags = "--algorithm striped --ranks 2 --seq-len 1101 --window 9 --pattern random"
        self.mpirun(f"-n 2 {{}} validate {flags} --save mpi.safetensors")
        over_mpi = load_tensors(self.folder / "mpi.safetensors")["out"]
        assert np.array_equal(over_mpi, self.saved(flags)["out"])

    def test_transfers_advance_while_a_kernel_runs(self):
        self.binary = "ringbench-mpi-overlap"
        assert self.mpirun("-n 2 {}")[0].count("it is over after") == 2

    def test_other_flags_are_refused_by_name(self):
        _, err = self.mpirun("-n 2 {} validate --seed 1 : -n 1 {} validate --seed 2", 2)
        assert re.search("rank 2 on .* with '--seed 2', and rank 0 with '--seed 1'", err)

    def test_an_input_file_that_one_rank_lacks_is_named_with_the_rank(self):
        self.run_command(f"validate {TINY} --save-inputs in.safetensors")
        (self.folder / "elsewhere").mkdir()
        each = "{} validate --inputs in.safetensors --algorithm ring"
        _, err = self.mpirun(f"-n 1 {each} : -n 1 --wdir {self.folder}/elsewhere {each}", 2)
        assert re.search("rank 1 on .* cannot read 'in.safetensors'", err)

    def test_a_stopped_rank_is_named_and_finished_cases_are_saved(self):
        shape = "--algorithm ring --ranks 3 --seq-len 8,9,10,11 --heads 1 --samples 300"
        process = self.start_mpirun(f"-n 3 {{}} sweep {shape} --timeout 2 --json r.json")
        wait_for(self.saved_statuses)
        os.kill(mpi_rank(process, 1), signal.SIGSTOP)
        _, err = process.communicate(timeout=60)
        assert process.returncode == 3, err
        assert re.search("rank 1 on .* has been silent", err)
        statuses = self.saved_statuses()
        assert (statuses[0], statuses[-1]) == ("pass", "error")

    def test_ctrl_c_prints_the_finished_cases(self):
        # Open MPI's own second between SIGTERM and SIGKILL is too short for a loaded machine.
        words = f"-n 3 {{}} {ENDLESS} --ranks 3 --json r.json"
        process = self.start_mpirun(words, OMPI_MCA_odls_base_sigkill_timeout="3")
        wait_for(self.saved_statuses)
        process.send_signal(signal.SIGINT)
        assert "1 passed" in process.communicate(timeout=60)[0]
        assert process.returncode != 0

    def test_ctrl_c_prints_the_end_of_a_table_that_is_longer_than_mpiruns_buffers(self):
        cases = "--algorithm ring --heads 1 --head-dim 8 --pattern random --seq-len 1:800:1,4m"
        words = f"-n 2 {{}} validate {cases} --json r.json"
        process = self.start_mpirun(words, OMPI_MCA_odls_base_sigkill_timeout="3")
        wait_for(lambda: len(self.saved_statuses()) == 800)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
        assert "Lines are left out here" in err
        assert "800 passed, 0 failed; the run did not finish." in err

    def test_a_long_step_on_another_rank_is_progress(self):
        # Rank 0 has short documents, and then waits for the gradients of the long one's first keys.
        flags = "--documents 255x1k,257k --backward --algorithm ring --heads 1 --head-dim 16"
        process = self.start_mpirun(f"-n 2 {{}} validate {flags} --timeout 1 --json r.json")
        wait_for((self.folder / "r.json").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(4.5)

    def test_the_binary_needs_mpi_only_under_mpirun(self):
        self.mpirun("-n 1 true")
        self.binary = shutil.copy(BUILD / "ringbench", self.folder)  # away from its module
        assert "libmpi" not in subprocess.check_output(["ldd", self.binary], text=True)
        self.passes(TINY)
        assert "MPI cannot be loaded" in self.mpirun("-n 2 {} validate", 3)[1]


class Variables(Launchers, CliTest):
    def test_a_shell_in_an_allocation_starts_its_own_workers(self):
        job = {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 8}
        step = {**job, "SLURM_STEP_NUM_TASKS": 8}
        for shell in (
            job,
            {**step, "SLURM_STEP_ID": 0xFFFFFFFA},
            {**step, "SLURM_STEP_ID": 0, "SLURM_PTY_PORT": 1},
            {**step, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 1},
            in_container({**step, "SLURM_STEP_ID": 0, "SLURM_PTY_PORT": 1}),
            {"RANK": 1, "WORLD_SIZE": 2},
        ):
            case = self.passes(TINY, **shell)[0]["case"]
            assert (case["ranks"], case["transport"]) == (4, "shm"), shell

    def test_pytorchs_variables_count_unless_they_only_copy_slurms(self):
        by_hand = [{"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2} for rank in range(2)]
        one_task = {**srun("a")[0], "SLURM_NTASKS": 1}
        salloc = {**srun("aa")[0], "SLURM_NTASKS": 2, "SLURM_STEP_ID": 0xFFFFFFFA}
        renumbered = [{**in_container(task), "RANK": 0} for task in srun("aa")]
        for ranks, name in (
            (by_hand, "torchrun"),
            (renumbered, "srun"),
            ([{**salloc, **rank} for rank in by_hand], "torchrun"),
            ([{**one_task, **rank} for rank in by_hand], "torchrun"),
            ([in_container(task) for task in srun("aa")], "srun"),
        ):
            _, err = self.launch("validate --device cpu --ranks 3", ranks, 2)
            assert f"but {name} started 2" in err

    def test_a_rank_that_looked_too_early_finds_its_answer_on_nfs(self):
        command = f"validate {TINY} {ON_RANK_0}"
        first = self.start(command, **srun("ab")[0])
        wait_for(self.meeting_folders)
        first.send_signal(signal.SIGSTOP)
        early = self.start(command, **srun("ab")[1], **QUIRKS)
        wait_for((self.folder / "missed").exists)
        first.send_signal(signal.SIGCONT)
        self.finish_all([first, early])

    @pytest.mark.parametrize(
        ("command", "code"),
        [
            ("advise 8 128k", 0),
            ("plan --algorithm ring --ranks 2", 0),
            ("--version", 0),
            ("help", 0),
            ("validate --help", 0),
            ("compare absent.json absent.json", 2),
            ("report absent.json", 2),
            ("valdate", 2),
            ("", 2),
        ],
    )
    def test_what_starts_no_ranks_is_a_plain_run_on_every_rank(self, command, code):
        plain = self.run_command(command, code)
        for rank in (*srun("ab"), torchrun(2)[1], mpiexec(2)[1]):
            assert self.run_command(command, code, **rank) == plain

    def test_check_judges_on_every_rank(self):
        tensors = self.saved(TINY)
        self.write("wrong.safetensors", {**tensors, "out": -tensors["out"]})
        for rank in (*torchrun(2), {**torchrun(2)[0], "RANK": "not a rank"}):
            self.run_command("check out.safetensors", 0, **rank)
            assert self.run_command("check wrong.safetensors", 1, **rank)[0]

    @pytest.mark.parametrize(
        ("flags", "code"),
        [
            ("--dry-run", 0),
            ("--dry-run --heads 3 --kv-heads 2", 2),
            ("--save-inputs in.safetensors", 0),
            ("--save-inputs in.npz", 2),
        ],
    )
    def test_a_run_that_needs_no_workers_gives_every_rank_its_code(self, flags, code):
        out, err = self.launch(f"validate {TINY} {ON_RANK_0} {flags}", srun("ab"), code)
        assert ("error" in err) == (code != 0), out + err
        assert (self.folder / "in.safetensors").exists() == flags.endswith("in.safetensors")

    def test_an_interrupted_rank_stays_until_rank_0_has_printed(self):
        """mpirun and mpiexec kill every rank as soon as one has ended."""
        first, second = self.start_all(
            f"{ENDLESS} --device cpu --ranks 1 --json r.json", srun("ab")
        )
        wait_for(self.saved_statuses)
        second.send_signal(signal.SIGTERM)
        assert second.wait(timeout=60) == 130
        os.set_blocking(first.stdout.fileno(), False)
        assert b"1 passed" in os.read(first.stdout.fileno(), 1 << 16)
        assert "rank 1 on b was interrupted" in self.finish_all([first, second], 130)[1]

    def test_an_interrupted_rank_does_not_wait_for_a_dead_rank_0(self):
        command = f"{ENDLESS} {ON_RANK_0} --timeout 600 --json r.json"
        first, second = self.start_all(command, srun("ab"))
        wait_for(self.saved_statuses)
        first.kill()
        second.send_signal(signal.SIGTERM)
        assert second.wait(timeout=60) == 130

    def test_a_bad_flag_is_told_once(self):
        assert "unknown flag" in self.launch("validate --sed 1", torchrun(3), 2)[1]

    def test_auto_does_not_fall_back_on_a_cluster(self):
        assert "only with --device cpu" in self.launch("validate", srun("ab"), 3)[1]

    def test_what_cannot_work_is_refused(self):
        self.refused("validate --transport mpi", "needs several ranks from mpirun")
        self.refused("validate", "RANK is 2 and WORLD_SIZE is 2", **{**torchrun(2)[0], "RANK": 2})
        for flags, phrase in (
            ("--device cpu", "CPU ranks reach each other through MPI"),
            ("--device cpu --ranks 3", "--ranks is 3, but torchrun started 2"),
            ("--transport shm", "leave out torchrun"),
        ):
            assert phrase in self.launch(f"validate {flags}", torchrun(2), 2)[1]

    def test_flags_may_differ_in_order_only(self):
        first = f"validate --device cpu --ranks 1 {TINY}"
        self.launch([first, f"validate {TINY} --ranks 1 --device cpu"], srun("ab"))
        _, err = self.launch([first, f"{first} --backward"], srun("ab"), 2)
        assert "rank 1 on b was started with '--backward', and rank 0 without" in err

    def test_another_version_is_refused_by_name(self):
        version = self.run_command("--version")[0].split()[1]
        other = "9" + version[1:]
        patched = self.folder / "other"
        content = (BUILD / "ringbench").read_bytes()
        patched.write_bytes(content.replace(f"{version}\0".encode(), f"{other}\0".encode()))
        patched.chmod(0o700)
        first, second = srun("ab")
        processes = [self.start("validate", **first)]
        self.binary = patched
        _, err = self.finish_all([*processes, self.start("validate", **second)], 2)
        assert re.search(f"rank 1 runs ringbench {other} .* rank 0 runs ringbench {version}", err)

    def test_ranks_that_never_come_are_named(self):
        tasks = srun("abcd")
        self.refused("validate --timeout 0.5", "ranks 1, 2 and 3 did not", code=3, **tasks[0])
        self.refused("validate --timeout 0.1", "rank 0 did not arrive", code=3, **tasks[1])
        self.refused("validate --rendezvous absent", "cannot use", "absent", code=3, **tasks[1])


class SharedFolder(Launchers, CliTest):
    """Jobs of two torchrun nodes, which nothing but a run id tells apart."""

    SHORT = f"validate {TINY} {ON_RANK_0}"

    def start_endless(self, flags=""):
        command = f"{ENDLESS} {ON_RANK_0} --threads 1 --json r.json {flags}"
        processes = self.start_all(command, torchrun(2, nodes=2))
        wait_for(self.saved_statuses)
        return processes

    def test_each_node_may_have_its_own_address_and_count_of_restarts(self):
        ranks = [torchrun(2, nodes=2)[0], torchrun(2, nodes=2, restarts=1)[1]]
        self.launch(f"{self.SHORT} --timeout 10", ranks)

    def test_a_second_job_needs_a_run_id_and_leaves_the_first_alone(self):
        first_job = self.start_endless()
        for process in self.start_all(self.SHORT, torchrun(2, nodes=2)):
            assert re.search("another running job .* --rdzv-id", process.communicate(timeout=60)[1])
            assert process.returncode == 2
        for process in self.start_all(self.SHORT, torchrun(2, nodes=2, run_id="second")):
            assert process.wait(timeout=60) == 0
        first_job[0].send_signal(signal.SIGINT)
        self.finish_all(first_job, 130)

    def test_ranks_outlive_a_killed_rank_0_briefly_and_its_folder_does_no_harm(self):
        first, second = self.start_endless("--timeout 2")
        first.kill()
        # This one starts beside its namesake, which is alive but has lost its job.
        ranks = torchrun(2, nodes=2)
        late = self.start(self.SHORT, **ranks[1])
        assert "rank 0 has been silent for 2 s" in second.communicate(timeout=60)[1]
        assert second.returncode == 3
        (folder,) = self.folder.glob(".ringbench-torchrun-*")
        assert folder.stat().st_mode & 0o077 == 0
        self.finish_all([self.start(self.SHORT, **ranks[0]), late])

    def test_a_restarted_rank_0_ends_the_ranks_that_its_predecessor_left(self):
        first, second = self.start_endless("--timeout 600")
        first.kill()
        restarted = torchrun(2, nodes=2, restarts=1)
        first = self.start(self.SHORT, **restarted[0])
        assert "has ended or been restarted" in second.communicate(timeout=60)[1]
        assert second.returncode == 3
        self.finish_all([first, self.start(self.SHORT, **restarted[1])])

    def test_a_restarted_rank_waits_for_as_long_as_the_old_rank_0_lives(self):
        first, second = self.start_endless("--timeout 600")
        second.kill()
        second.wait()
        command = f"{self.SHORT} --timeout 1"
        restarted = torchrun(2, nodes=2, restarts=1)
        second = self.start(command, **restarted[1])
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(4.5)
        first.send_signal(signal.SIGTERM)
        first.wait()
        self.finish_all([self.start(command, **restarted[0]), second])


class TwoJobs(Launchers, CliTest):
    """Jobs of two ranks with one command line, in one folder."""

    SHORT = f"validate {TINY} {ON_RANK_0} --rendezvous ."
    LONG = f"{ENDLESS} {ON_RANK_0} --threads 1 --json r.json --timeout 600"

    def assert_kept_apart(self, start):
        """`start(job, rank)`. The first job's rank 0 waits while the second job runs."""
        waiting = start(0, 0)
        (folder,) = wait_for(self.meeting_folders)
        for process in [start(1, 1), start(1, 0)]:
            assert process.wait(timeout=60) == 0, process.communicate()
        assert [path.name for path in folder.iterdir()] == ["0-lives"]
        self.finish_all([waiting, start(0, 1)])

    def assert_refused(self, processes):
        errors = [process.communicate(timeout=60)[1] for process in processes]
        assert [process.returncode for process in processes] == [2] * len(processes), errors
        assert "the two cannot be told apart" in errors[0]

    def move_to_another_host(self, folder):
        with (folder / "0-lives").open("r+b") as heartbeat:
            heartbeat.write(b"@")  # The file starts with the host's name.

    def test_mpich_jobs_differ_in_their_mpiexec(self):
        ranks = mpiexec(2)
        self.assert_kept_apart(
            lambda job, rank: self.start_under_hydra(self.SHORT, 4000 + job, **ranks[rank])
        )

    @pytest.mark.parametrize(
        ("ranks", "name", "values"),
        [
            (srun("ab"), "SLURM_STEP_ID", "01"),
            (srun("ab"), "SLURM_CLUSTER_NAME", "xy"),
            (torchrun(2, nodes=2), "TORCHELASTIC_RUN_ID", "xy"),
            (torchrun(2, nodes=2), "MASTER_ADDR", "xy"),
            (torchrun(2), "TORCHELASTIC_ERROR_FILE", ("x/0/error.json", "y/0/error.json")),
            (
                [{"OMPI_COMM_WORLD_RANK": r, "OMPI_COMM_WORLD_SIZE": 2} for r in range(2)],
                "OMPI_MCA_orte_precondition_transports",
                "xy",
            ),
        ],
    )
    def test_other_jobs_differ_in_a_variable(self, ranks, name, values):
        self.assert_kept_apart(
            lambda job, rank: self.start(self.SHORT, **{**ranks[rank], name: values[job]})
        )

    def test_jobs_that_cannot_be_told_apart_are_refused_when_they_start_together(self):
        first = mpiexec(2)[0]
        waiting = self.start(self.SHORT, **first)
        wait_for(self.meeting_folders)
        self.assert_refused([self.start(self.SHORT, **first), waiting])
        assert self.meeting_folders() == []

    def test_a_rank_that_is_claimed_twice_stops_the_meeting(self):
        ranks = mpiexec(3)
        self.assert_refused(self.start_all(self.SHORT, [ranks[0], ranks[1], ranks[1]]))

    @pytest.mark.parametrize("same_host", [True, False])
    def test_the_folder_of_a_stopped_job_is_never_removed(self, same_host):
        job = self.start_all(f"{self.LONG} --rendezvous .", mpiexec(2))
        wait_for(self.saved_statuses)
        for process in job:
            process.send_signal(signal.SIGSTOP)
        (folder,) = self.meeting_folders()
        if same_host:
            self.assert_refused(self.start_all(self.SHORT, mpiexec(2)))
        else:
            # From here it could be dead, so the second job runs, in a folder of its own.
            self.move_to_another_host(folder)
            assert [p.wait(timeout=60) for p in self.start_all(self.SHORT, mpiexec(2))] == [0, 0]
        assert self.meeting_folders() == [folder]
        for process in job:
            process.send_signal(signal.SIGCONT)
        job[0].send_signal(signal.SIGINT)
        assert "1 passed" in self.finish_all(job, 130)[0]

    def test_a_dead_jobs_folder_is_removed_by_any_later_job_on_its_host(self):
        dead = self.start(self.SHORT, **torchrun(2)[0])
        wait_for(lambda: any(path.stat().st_size for path in self.folder.glob(".ring*/0-lives")))
        dead.kill()
        dead.wait()
        self.launch(self.SHORT, srun("ab"))

    def test_a_folder_is_named_for_its_job_its_owner_and_a_nonce(self):
        names = []
        for _ in range(2):
            first = self.start(self.SHORT, **srun("ab")[0])
            (folder,) = wait_for(self.meeting_folders)
            names.append(folder.name.rsplit("-", 1))
            self.finish_all([first, self.start(self.SHORT, **srun("ab")[1])])
        (job, nonce), (same_job, other_nonce) = names
        assert re.fullmatch(rf"\.ringbench-srun-[0-9a-f]{{16}}-{os.geteuid()}", job)
        assert job == same_job
        assert nonce != other_nonce

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder to another user")
    def test_another_users_folder_of_the_same_name_is_left_alone(self):
        theirs = self.start(self.SHORT, **srun("ab")[0])
        (heartbeat,) = wait_for(lambda: list(self.folder.glob(".ringbench-*/0-lives")))
        os.chown(heartbeat.parent, 12345, 12345)
        assert [p.wait(timeout=60) for p in self.start_all(self.SHORT, srun("ab"))] == [0, 0]
        assert list(heartbeat.parent.iterdir()) == [heartbeat]
        assert theirs.poll() is None


class Workers(CliTest):
    def test_none_is_forked(self):
        self.passes(f"{TINY} --ranks 2", **QUIRKS)

    def test_each_has_its_own_core_and_the_coordinator_keeps_all(self):
        process = self.start(f"{ENDLESS} --ranks 2 --threads 1 --json r.json")
        path = self.folder / "r.json"
        results = wait_for(lambda: path.exists() and strict_json(path.read_text())["results"])
        if results[0]["case"]["oversubscribed"]:
            pytest.skip("needs two cores")
        first, second = (os.sched_getaffinity(pid) for pid in workers_of(process))
        assert (len(first), len(second), first & second) == (1, 1, set())
        assert os.sched_getaffinity(process.pid) == os.sched_getaffinity(0)
