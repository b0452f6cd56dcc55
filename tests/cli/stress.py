"""stress.py [ROUNDS [SEED]]: runs that meet a signal, or lose their inputs, at a random moment.

After each, nothing may hang, and no process or shared memory may be left. The result file must
hold every case that it held before the blow, and every case that was printed as passed.
"""

import collections
import contextlib
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from broken_runs import is_alive
from harness import BUILD, strict_json, wait_for

# Short cases on several rank counts, so that signals also land while workers start and leave.
CASES = "--device cpu --algorithm striped,tree --ranks 2,3,5 --heads 1 --seq-len 40,300"
COMMANDS = (f"validate --pattern random,needle {CASES}", f"sweep --samples 3 {CASES}")
INPUTS = "in.safetensors"
WITH_INPUTS = f"validate --device cpu --algorithm ring,striped --ranks 2,3,5 --inputs {INPUTS}"

# Who is hit, by what, and the exit code if the run has not ended first.
BLOWS = (
    ("rank", signal.SIGKILL, 3),
    ("rank", signal.SIGSTOP, 3),
    ("coordinator", signal.SIGKILL, -signal.SIGKILL),
    ("coordinator", signal.SIGTERM, 130),
    ("everyone", signal.SIGINT, 130),
    ("inputs", None, 2),
)


def session_of(leader):
    """The live processes of a run. Each run is a session, so these are all its own."""
    members = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(entry.name)) == leader and is_alive(entry.name):
                members.append(int(entry.name))
    return sorted(members)


def named_shared_memory(pids):
    """What would outlive these processes: files in /dev/shm and System V segments."""
    lines = []
    for pid in pids:
        with contextlib.suppress(OSError):
            lines += Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [line for line in lines if "/dev/shm/" in line or "/SYSV" in line]


def passed(folder):
    path = folder / "r.json"
    if not path.exists():
        return [], False
    report = strict_json(path.read_text())
    return [r["case"] for r in report["results"] if r["status"] == "pass"], report["complete"]


def spoil(path, chance):
    """Truncates the file, overwrites its last values with zeros, or deletes it."""
    size = path.stat().st_size
    if chance < 1 / 3:
        os.truncate(path, int(size * 3 * chance))
    elif chance < 2 / 3:
        with path.open("r+b") as file:
            file.seek(size // 2)
            file.write(bytes(size - size // 2))
    else:
        path.unlink()


def strike(process, victim, number, chance, folder):
    """Returns whether anyone was there to be hit."""
    ranks = [pid for pid in session_of(process.pid) if pid != process.pid]
    while victim in ("rank", "inputs") and not ranks and process.poll() is None:
        ranks = [pid for pid in session_of(process.pid) if pid != process.pid]
    if process.poll() is not None:
        return False
    try:
        if victim == "inputs":
            spoil(folder / INPUTS, chance)
        elif victim == "everyone":
            os.killpg(process.pid, number)
        else:
            os.kill(ranks[int(chance * len(ranks))] if victim == "rank" else process.pid, number)
    except ProcessLookupError:
        return False
    return True


@contextlib.contextmanager
def started(command, folder):
    if INPUTS in command:
        saving = f"validate --heads 1 --seq-len 300 --save-inputs {INPUTS}"
        subprocess.run([BUILD / "ringbench", *saving.split()], cwd=folder, check=True)
    words = [BUILD / "ringbench", *f"{command} --timeout 1 --json r.json".split()]
    with subprocess.Popen(
        words,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            for pid in session_of(process.pid):
                os.kill(pid, signal.SIGKILL)


def seconds_unharmed(command):
    with tempfile.TemporaryDirectory() as folder, started(command, folder) as process:
        begun = time.monotonic()
        err = process.communicate(timeout=120)[1]
        assert process.returncode == 0, err
        return time.monotonic() - begun


def one_round(command, blow, delay, chance):
    """Returns how it ended, or None if it was over before the blow."""
    victim, number, code = blow
    with tempfile.TemporaryDirectory() as name, started(command, name) as process:
        folder = Path(name)
        time.sleep(delay)
        assert not named_shared_memory(session_of(process.pid))
        before = passed(folder)[0]
        hit = strike(process, victim, number, chance, folder)
        out, err = process.communicate(timeout=120)
        wait_for(lambda: not session_of(process.pid))

        after, complete = passed(folder)
        assert all(case in after for case in before), "a finished case was lost"
        if printed := re.search(r"(\d+) passed, (\d+) failed", out):
            assert printed.groups() == (str(len(after)), "0"), out
        # Only SIGKILL during a write can leave the temporary file.
        drafts = [file for file in folder.iterdir() if file.name not in ("r.json", INPUTS)]
        assert not drafts or code == -signal.SIGKILL, drafts
        too_early = (
            number and process.returncode == -number and not after
        )  # before it catches signals
        unharmed = process.returncode == 0 and complete
        assert (hit and process.returncode == code) or too_early or unharmed, (process, err)
        if process.returncode == 3:
            assert "was killed by signal 9" in err or "was stopped" in err, err
        if process.returncode == 2:
            assert f"'{INPUTS}'" in err, err
        ending = f"exit {process.returncode}" + (", leaving a draft" if drafts else "")
        return ending if hit else None


def stress(rounds, seed):
    """Counts the endings by blow."""
    chance = random.Random(seed)
    seconds = {command: seconds_unharmed(command) for command in (*COMMANDS, WITH_INPUTS)}
    endings = collections.Counter()
    for index in range(rounds):
        blow, command = BLOWS[index % len(BLOWS)], chance.choice(COMMANDS)
        if blow[0] == "inputs":
            what, command = "a change to the inputs", WITH_INPUTS
        else:
            what = f"{blow[1].name} to {blow[0]}"
        delay, rank = chance.uniform(0, seconds[command]), chance.random()
        try:
            while not (ending := one_round(command, blow, delay, rank)):
                delay /= 2
        except Exception as error:
            raise AssertionError(f"round {index} of seed {seed}: {command}, {what}") from error
        endings[what, ending] += 1
    return endings


def main(rounds="200", seed="1"):
    for (what, ending), count in sorted(stress(int(rounds), int(seed)).items()):
        print(f"{count:4} {what}: {ending}")


if __name__ == "__main__":
    main(*sys.argv[1:])
