import resource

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
        self.assertEqual(pairs, [[36, 100], [64, 72], [68, 68]])
        self.assertEqual([plan["efficiency_ceiling"] for plan in plans], [0.68, 68 / 72, 1])
        self.assertEqual(plans[0]["busiest_rank"], 1)

    def test_steps_add_up_and_what_is_sent_is_received(self):
        flags = "--ranks 6 --heads 9 --kv-heads 3 --documents 50,3,77 --backward"
        for plan in self.plans(f"--algorithm ring,zigzag,allgather,ulysses,hybrid {flags}"):
            ranks = plan["ranks"]
            for rank in ranks:
                for field in ("pairs", "backward_pairs"):
                    self.assertEqual(sum(step[field] for step in rank["steps"]), rank["pairs"])
                self.assertLess(max(s["live_bytes"] for s in rank["steps"]), rank["memory_bytes"])
            for steps in zip(*(rank["steps"] for rank in ranks)):
                self.assertEqual(
                    sum(s["sent_bytes"] for s in steps), sum(s["received_bytes"] for s in steps)
                )

    def test_the_picture_shows_who_computes_what(self):
        out, _ = self.run_command("plan --algorithm zigzag --ranks 2 --seq-len 4")
        picture = ["rank 0    rank 1", "##        ..", "....      ####", "......    ######"]
        self.assertIn("".join(f"  {line}\n" for line in picture) + "  ########  ........\n", out)

    def test_a_thousand_ranks_take_under_a_second_and_one_screen(self):
        for algorithm in EVERY:
            heads = 1024 if algorithm == "ulysses" else 8
            flags = f"--algorithm {algorithm} --ranks 1024 --seq-len 16m --heads {heads}"
            before = child_seconds()
            lines = self.run_command(f"plan {flags}")[0].splitlines()
            self.assertLess(child_seconds() - before, 1, algorithm)
            self.assertLessEqual(len(lines), 36)
            self.assertLessEqual(max(map(len, lines)), 100)

    def test_only_a_few_of_many_ranks_are_walked_through(self):
        ranks = self.plans("--algorithm ring --ranks 100")[0]["ranks"]
        self.assertEqual(sum(rank["keys"] for rank in ranks), 16384)
        self.assertEqual(sum(rank["steps"] is not None for rank in ranks), 8)

    def test_a_case_that_cannot_run_is_refused_alone_and_skipped_among_others(self):
        self.refused("plan --algorithm ulysses --ranks 16", "16 ranks", "8 heads", "hybrid")
        self.refused("plan --algorithm hybrid --ranks 6 --ulysses-size 4", "use 1, 2, 3 or 6")
        out, _ = self.run_command("plan --algorithm ulysses,hybrid --ranks 16")
        self.assertIn("Skipped ulysses", out)
        self.assertIn("groups of 8", out)
