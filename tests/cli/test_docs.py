"""Runs the commands that the README and the manual show, page by page, and checks shown output."""

import re
import shlex
import shutil

import numpy as np
import pytest
from dense_attention import only, shard, zigzag
from harness import BUILD, ROOT, CliTest, strict_json
from tensors import load_tensors, npz_bytes

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Variables or a launcher, the program, and its words up to a comment or a pipe.
COMMAND = re.compile(
    r"(?P<before>(?:\w+=\S+ )*|(?:mpirun|srun|torchrun) (?:.* )?)"
    r"(?:build/)?(?P<program>ringbench(?:-sim)?) (?P<words>[a-z-][^#|>]*)"
)
SMALL = "--heads 2 --head-dim 16 --seq-len 64"


def code_blocks(page):
    text = page.read_text().replace("\\\n", "")
    for fenced, indented in re.findall(r"(?m)^```\w*\n((?:.*\n)*?)```|\n\n((?: {4}.*\n)+)", text):
        yield (fenced or re.sub(r"(?m)^ {4}", "", indented)).splitlines()


def shown_commands(page):
    """Each command on the page, with the lines of output that are shown below it."""
    for block in code_blocks(page):
        prompts = [i for i, line in enumerate(block) if line.startswith("$ ")]
        for i, line in enumerate(block):
            command = COMMAND.match(line.removeprefix("$ "))
            if not command or (prompts and i not in prompts):
                continue
            end = next((later for later in prompts if later > i), len(block))
            yield command, block[i + 1 : end] if prompts else []


def links():
    """Each link within the project, as parameters of a test."""
    for page in [*PAGES, ROOT / "CHANGELOG.md", *sorted((ROOT / "results").glob("*.md"))]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            yield pytest.param(target, anchor, id=f"{page.name}: {path}#{anchor}")


def shortened(words):
    """The same run on a short sequence, with few samples."""
    changes = {"--seq-len": "96"} if "--config" not in words else {}
    if words[0] == "sweep":
        changes["--samples"] = "3"
    for flag, value in changes.items():
        at = words.index(flag) if flag in words else len(words)
        words = [*words[:at], flag, value, *words[at + 2 :]]
    return words


def for_two_ranks(words):
    """Expands the wildcards in the names of files, as a shell would."""
    expanded = []
    for word in words:
        is_pattern = "*." in word
        expanded += [word.replace("*", rank) for rank in "01"] if is_pattern else [word]
    return expanded


def without_measurements(text):
    """A sweep's row is cut at its time, because load can add marks and columns after that."""
    text = re.sub(r"(?m) (time|[\d.]+ [mu]?s)  .*", "", text)
    text = re.sub(r"(?m)^CPU: .*|\d\.\de-\d+|\d+%", "_", text)
    return re.sub(r" +", " ", text)


class Manual(CliTest):
    def bring_files(self, words):
        """Makes the files that a reader would have brought."""
        if "config.json" in words:
            shape = {"num_attention_heads": 64, "num_key_value_heads": 8, "hidden_size": 8192}
            self.write("config.json", shape | {"num_hidden_layers": 80})
        if words[0] == "compare":  # Both sides get one run, since two may differ by chance.
            self.run_command(f"sweep {SMALL} --algorithm ring --samples 3 --json run.json")
            for name in words[1:3]:
                if not name.endswith(".json"):
                    (self.folder / name).mkdir()
                    name += "/1.json"
                shutil.copy(self.folder / "run.json", self.folder / name)
        if words[0] == "check":
            self.bring_tensors(words)

    def bring_tensors(self, words):
        given = (self.folder / "inputs.safetensors").exists() and "--shards" not in words
        inputs = "--inputs inputs.safetensors" if given else SMALL
        self.passes(f"{inputs} --backward --save tensors.safetensors")
        tensors = load_tensors(self.folder / "tensors.safetensors")
        results = {name: tensors[name] for name in ("out", "dq", "dk", "dv")}
        self.write("results.safetensors", results)
        if "--shards" not in words:
            return
        tokens = tensors["q"].shape[1]
        zigzags = words[words.index("--shards") + 1] == "zigzag"
        for rank, own in enumerate(
            zigzag([tokens], 2) if zigzags else np.split(np.arange(tokens), 2)
        ):
            self.write(f"results-{rank}.npz", npz_bytes(shard(results, own)))
            self.write(f"rank{rank}.safetensors", shard(tensors, own))
        self.write("inputs.safetensors", only(tensors, ("q", "k", "v", "dout")))

    def run_shown(self, command, shown):
        words = for_two_ranks(shlex.split(command["words"]))
        variables = dict(re.findall(r"(\w+)=(\S+)", command["before"]))
        self.binary = command["program"]
        self.environment = () if self.binary == "ringbench-sim" else CliTest.environment
        if not (BUILD / self.binary).exists():
            return
        self.bring_files(words)
        if "--impl" in words:  # It needs PyTorch, so tests/impl runs the examples with output.
            self.write("mine.py", "")
            self.run_command([*words, "--dry-run"], **variables)
            return
        if words[0] in ("validate", "sweep") and not shown:
            if not {"--self-test", "--save-inputs"} & set(words):
                self.run_command([*words, "--dry-run"], **variables)
            words = shortened(words)
        if "--expect" in words:  # Whether it is met depends on how busy the machine is.
            process = self.start([*words, "--json", "-"])
            met = strict_json(process.communicate(timeout=600)[0])["doctor"]["expect"]["met"]
            assert process.returncode == int(not met)
            return
        fails = "--inject" in words or words[0] == "doctor"  # no GPU is visible
        out, _ = self.run_command(words, int(fails), **variables)
        for part in re.split(r"(?m)^\.\.\.$", "\n".join(shown)):
            if words[0] in ("validate", "sweep"):
                part, out = without_measurements(part), without_measurements(out)
            assert part.strip() in out

    @pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
    def test_every_command_works_and_prints_what_is_shown(self, page):
        """The commands of a page share a folder, since one may read what another wrote."""
        for command, shown in shown_commands(page):
            print(command[0])  # pytest shows this if the command fails.
            self.run_shown(command, shown)

    def test_the_commands_are_found(self):
        assert sum(len(list(shown_commands(page))) for page in PAGES) > 30

    def test_the_readme_leads_to_every_page(self):
        readme = (ROOT / "README.md").read_text()
        pages = [str(page.relative_to(ROOT)) for page in PAGES[1:]]
        assert [page for page in pages if f"]({page})" not in readme] == []

    def test_the_manual_stays_short(self):
        assert sum(len(page.read_text().split()) for page in PAGES) < 24_000

    @pytest.mark.parametrize(("target", "anchor"), list(links()))
    def test_every_link_leads_somewhere(self, target, anchor):
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            slugs = [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
            assert anchor in slugs
