"""The `ringbench` command, and `python -m ringbench`.

This process becomes the executable, so that signals, launchers and exit codes deal with it alone.
"""

import os
import signal
import sys

from ._binary import binary_path

_BROKEN = 3  # The executable's exit code for a run that broke. Python's own 1 would mean "wrong".


def main() -> None:
    if not os.environ.get("RINGBENCH_PYTHON"):
        os.environ["RINGBENCH_PYTHON"] = sys.executable
    # Python ignores these, and a signal stays ignored across an exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(binary_path(), ["ringbench", *sys.argv[1:]])
    except OSError as error:
        print(f"ringbench: error: cannot start: {error}", file=sys.stderr)
        sys.exit(_BROKEN)


if __name__ == "__main__":
    main()
