"""The function of the README and of its guide gets the verdicts that they show."""

import re

from harness import ROOT
from impl_harness import ImplTest

README = (ROOT / "README.md").read_text()
GUIDE = (ROOT / "docs/guides/validate-a-function.md").read_text()
PYTHON = re.compile(r"```python\n(.*?)```", re.DOTALL)
SHOWN = re.compile(r"\$ ringbench validate --impl mine.py\n(.*?)```", re.DOTALL)
BROKEN, MEND = PYTHON.search(README)[1], PYTHON.search(GUIDE)[1]
BEFORE, AFTER = SHOWN.findall(GUIDE)


class Readme(ImplTest):
    def prints(self, shown, code):
        out, _ = self.run_command("validate --impl mine.py", code)
        for part in shown.split("...\n"):
            assert part in out

    def test_the_bug_is_found_and_the_smallest_case_shows_it(self):
        self.write("mine.py", BROKEN)
        self.prints(SHOWN.search(README)[1] + BEFORE, 1)
        smallest = re.search(r"    ringbench (validate .*)", BEFORE)[1]
        (result,) = self.report(f"{smallest} --no-shrink", 1)["results"]
        assert result["outcome"] == "wrong"

    def test_the_mended_function_is_right(self):
        self.write("mine.py", BROKEN + MEND)
        self.prints(AFTER, 0)
