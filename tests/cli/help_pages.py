"""Reads the flags, defaults and names out of the help and the completion script."""

import re

COMMANDS = ("validate", "sweep", "advise", "check", "plan", "doctor", "report", "compare")


def explained_flags(page):
    """Maps each flag that has a line of its own to its text, on one line."""
    entries = re.findall(r"(?m)^  (--[a-z-]+)(?: \S+)? +(.*(?:\n {20,}.*)*)", page)
    return {flag: " ".join(words.split()) for flag, words in entries}


def offered_names(bash_script):
    """Maps each command, and then each of its flags that takes a value, to the names offered."""
    names = {command: {} for command in COMMANDS}
    for command, flag, words in re.findall(r"(\w+):(--[a-z-]+)\) words='(.*?)'", bash_script):
        names[command][flag] = words.split()
    return names
