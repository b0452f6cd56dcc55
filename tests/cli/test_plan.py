import re
import resource

import pytest
from harness import CliTest
from known_cases import EVERY


def child_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class PlanCommand(CliTest):
    def plans(self, flags):
        return self.report(f"plan {flags}")["plans"]

    def test_pairs_balance_and_ceiling_are_as_known(self):
        plans = self.plans("--algorithm ring,striped,zigzag --seq-len 16 --ranks 2 --heads 1")
        pairs = [[rank["pairs"] for rank in plan["ranks"]] for plan in plans]
        assert pairs == [[36, 100], [64, 72], [68, 68]]
        assert [plan["efficiency_ceiling"] for plan in plans] == [0.68, 68 / 72, 1]
        assert plans[0]["busiest_rank"] == 1

    def test_steps_add_up_and_what_is_sent_is_received(self):
        flags = "--ranks 6 --heads 9 --kv-heads 3 --documents 50,3,77 --backward"
        for plan in self.plans(f"--algorithm ring,zigzag,allgather,ulysses,hybrid {flags}"):
            ranks = plan["ranks"]
            for rank in ranks:
                for field in ("pairs", "backward_pairs"):
                    assert sum(step[field] for step in rank["steps"]) == rank["pairs"]
                assert max(s["live_bytes"] for s in rank["steps"]) < rank["memory_bytes"]
            for steps in zip(*(rank["steps"] for rank in ranks)):
                sent = sum(step["sent_bytes"] for step in steps)
                assert sent == sum(step["received_bytes"] for step in steps)

    def test_backward_turns_and_exposed_transfers_are_counted(self):
        flags = "--seq-len 16 --ranks 2 --heads 2 --head-dim 1 --backward"
        ring, zigzag = self.plans(f"--algorithm ring,zigzag {flags}")
        for plan in (ring, zigzag):
            assert plan["backward_turns"] == [2, 3, 4, 5]
        turns = [[s["backward_pairs"] for s in rank["steps"][2:6]] for rank in ring["ranks"]]
        assert turns == [[36, 0, 0, 36], [36, 64, 64, 36]]
        assert [rank["turn_balance"] for rank in ring["ranks"]] == [0.5, 50 / 64]
        assert [ring["turn_balance"], zigzag["turn_balance"]] == [34 / 64, 34 / 36]
        # Rank 0 is idle while one head's dK and dV of its 8 keys come home.
        exposed = [step["exposed_bytes"] for step in ring["ranks"][0]["steps"]]
        assert exposed == [0, 0, 0, 0, 8 * 2 * 4, 0, 0]
        assert [rank["exposed_bytes"] for rank in ring["ranks"]] == [64, 0]
        assert [rank["exposed_bytes"] for rank in zigzag["ranks"]] == [0, 0]

        out, _ = self.run_command(f"plan --algorithm ring {flags}")
        assert "4 turns in steps 2-5, with a balance of 53.1%" in out
        assert re.search(r"0  \[6\.!6\] +50.0%\n +1  \[6##6\] +78.1%", out)
        assert "64 B in step 4." in out
        out, _ = self.run_command(f"plan --algorithm ring,zigzag {flags}")
        assert re.search(r"turns +sent +exposed.*\n.* 53.1% .* 64 B .*\n.* 94.4% .* 0 B", out)

    def test_a_turn_in_which_every_rank_only_transfers_is_drawn_too(self):
        out, _ = self.run_command("plan --algorithm zigzag --window 16 --backward")
        assert re.search(r"1  \[#00!!00#\]", out)

    def test_a_forward_pass_has_no_turns(self):
        (plan,) = self.plans("--algorithm ulysses")
        assert (plan["backward_turns"], plan["turn_balance"]) == ([], None)
        assert plan["ranks"][0]["exposed_bytes"] == plan["ranks"][0]["sent_bytes"]

    def test_the_picture_shows_who_computes_what(self):
        out, _ = self.run_command("plan --algorithm zigzag --ranks 2 --seq-len 4")
        picture = ["rank 0    rank 1", "##        ..", "....      ####", "......    ######"]
        assert "".join(f"  {line}\n" for line in picture) + "  ########  ........\n" in out

    @pytest.mark.parametrize("algorithm", EVERY)
    def test_a_thousand_ranks_take_under_a_second_and_one_screen(self, algorithm):
        heads = 1024 if algorithm == "ulysses" else 8
        flags = f"--algorithm {algorithm} --ranks 1024 --seq-len 16m --heads {heads}"
        before = child_seconds()
        lines = self.run_command(f"plan {flags}")[0].splitlines()
        assert child_seconds() - before < 1, algorithm
        assert len(lines) <= 36
        assert max(map(len, lines)) <= 100

    def test_only_a_few_of_many_ranks_are_walked_through(self):
        ranks = self.plans("--algorithm ring --ranks 100")[0]["ranks"]
        assert sum(rank["keys"] for rank in ranks) == 16384
        assert sum(rank["steps"] is not None for rank in ranks) == 8

    def test_a_case_that_cannot_run_is_refused_alone_and_skipped_among_others(self):
        self.refused("plan --algorithm ulysses --ranks 16", "16 ranks", "8 heads", "hybrid")
        self.refused("plan --algorithm hybrid --ranks 6 --ulysses-size 4", "use 1, 2, 3 or 6")
        out, _ = self.run_command("plan --algorithm ulysses,hybrid --ranks 16")
        assert "Skipped ulysses" in out
        assert "groups of 8" in out
