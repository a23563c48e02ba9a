"""A copy of the project in which to run its commands."""

import copy
import json
import re
import shutil
import subprocess
import sys

from tests.conftest import ROOT

PARTS = [
    "ddp",
    "stages",
    "data",
    "dpc",
    "grids",
    "examples",
    "benchmarks",
    "metrics",
    "dvc.yaml",
    "dvc.lock",
    "params.yaml",
    ".gitignore",
    ".dvcignore",
    ".gitattributes",
]


CHEAP = {"plan", "evaluate", "package", "report"}


class Project:
    def __init__(self, root):
        self.root = root
        ignored = shutil.ignore_patterns("__pycache__", "downloads", "local", "report.html", "artifacts")
        (root / ".dvc").mkdir(parents=True)
        for part in [*PARTS, ".dvc/config", ".dvc/.gitignore"]:
            if (ROOT / part).is_dir():
                shutil.copytree(ROOT / part, root / part, ignore=ignored)
            elif (ROOT / part).exists():
                shutil.copy(ROOT / part, root / part)
        self.run("git", "init")
        self.commit()

    def clone(self, root, *options):
        self.run("git", "clone", *options, self.root, root)
        clone = copy.copy(self)
        clone.root = root
        return clone

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).unlink()  # it may be a link into DVC's cache
        (self.root / file).write_text(text.replace(old, new))

    def commit(self):
        self.run("git", "add", "--all")
        self.run(
            "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--allow-empty", "-m", "Test"
        )

    def run(self, *command):
        if command[0] == "ddp":  # this copy's, as under an editable install
            command = (sys.executable, "-m", *command)
        result = subprocess.run(list(map(str, command)), cwd=self.root, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout

    def stages(self, *command):
        """The stages that a DVC command runs."""
        return set(re.findall(r"Running stage '(.+?)'", self.run("dvc", *command)))

    def json(self, path="metrics/summary.json"):
        return json.loads((self.root / path).read_text())
