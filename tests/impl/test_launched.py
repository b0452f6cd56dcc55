"""--impl under a launcher, where the processes are given and a function may crash or hang."""

import shutil
from pathlib import Path

import pytest
from broken_runs import is_alive
from harness import strict_json, wait_for
from impl_harness import ImplTest
from launchers import Launchers, srun, torchrun

# A right function comes last, to show that the run goes on.
OUTCOMES = {
    "f.py:raises_on_the_last_rank": "crashed",
    "f.py:dies_on_the_last_rank": "crashed",
    "f.py:waits_for_ever": "hung",
    "f.py": "right",
}
FLAGS = "--heads 2 --head-dim 16 --seq-len 32 --pattern random --backward --device cpu --no-shrink"
VALIDATE = f"validate --impl {','.join(OUTCOMES)} {FLAGS} --json r.json"


class LaunchedFunctions(ImplTest, Launchers):
    @pytest.fixture(autouse=True)
    def no_process_is_left(self, scratch_folder):
        shutil.copy(Path(__file__).with_name("small_functions.py"), self.folder / "f.py")
        yield
        pids = [path.stem for path in self.folder.glob("*.pid")]
        wait_for(lambda: not any(map(is_alive, pids)))

    def saved_results(self):
        report = strict_json((self.folder / "r.json").read_text())
        assert report["complete"]
        assert list(self.folder.glob("*.pid"))
        return report["results"]

    def assert_each_function_has_its_outcome(self, out):
        results = self.saved_results()
        assert {result["case"]["impl"]: result["outcome"] for result in results} == OUTCOMES
        assert {(r["case"]["ranks"], r["case"]["transport"]) for r in results} == {(2, "gloo")}
        assert out.count("Results: r.json") == 1
        assert "KeyError: 'planted'" in out
        assert "in waits_for_ever" in out

    def test_mpirun(self):
        out, _ = self.mpirun(f"-n 2 {{}} {VALIDATE}", 3)
        self.assert_each_function_has_its_outcome(out)

    def test_torchrun_needs_no_mpi(self):
        out, _ = self.launch(VALIDATE, torchrun(2), 3)
        self.assert_each_function_has_its_outcome(out)

    def test_the_default_rank_count_leaves_room_for_the_groups(self):
        command = f"validate --impl f.py --groups 2 {FLAGS} --dry-run --rendezvous ."
        (result,) = self.launched_report(command, srun(["a"] * 4))["results"]
        assert (result["case"]["ranks"], result["reason"]) == (2, "dry run")
