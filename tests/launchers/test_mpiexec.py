"""MPICH's and Open MPI's own launchers."""

from harness import BUILD
from real_jobs import RANKS, JobsInAFolder, RealJobs

# Two names for this machine make Hydra start two proxies, as it would on two hosts.
HYDRA = f"mpiexec.mpich -launcher fork -hosts localhost:2,127.0.0.1:2 -n {RANKS}"
OPEN_MPI = f"mpirun.openmpi --allow-run-as-root --oversubscribe -n {RANKS}"


class Mpich(RealJobs):
    __test__ = True
    program = BUILD / "launchers/mpich/ringbench"

    def launcher(self, job):
        return [HYDRA.split()]

    def test_a_module_for_another_mpi_is_named(self):
        self.program = BUILD / "ringbench"
        output = self.start("validate").finish(succeeds=False)
        assert "use the launcher of the MPI that ringbench was built with" in output


class MpichInAFolder(JobsInAFolder):
    __test__ = True
    flags = "--rendezvous ."

    def launcher(self, job):
        return [HYDRA.split()]


class OpenMpi(RealJobs):
    __test__ = True

    def launcher(self, job):
        return [OPEN_MPI.split()]


class OpenMpiInAFolder(JobsInAFolder):
    __test__ = True
    flags = "--rendezvous ."

    def launcher(self, job):
        return [OPEN_MPI.split()]
