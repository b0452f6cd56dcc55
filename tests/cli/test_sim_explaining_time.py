import test_explaining_time
from harness import SimulatedTest


class OnSimulatedGpus(test_explaining_time.Explaining, SimulatedTest):
    pass
