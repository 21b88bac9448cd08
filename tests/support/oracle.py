"""Microsoft's KQL parser, as a judge of the commands that we send."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

FOLDER = os.environ.get("KQL_ORACLE", "")
needs_oracle = pytest.mark.skipif(
    not (FOLDER and shutil.which("node")),
    reason="needs node, and KQL_ORACLE set to an installed copy of ../shared/tools/kql-oracle",
)


def objections(commands):
    """What the parser holds against each command that it does not wholly accept.

    Each has a file of its own, so that one that is cut in two shows.
    """
    commands = sorted(set(commands))
    with tempfile.TemporaryDirectory() as folder:
        for number, command in enumerate(commands):
            Path(folder, str(number)).write_text(command, encoding="utf-8")
        arguments = ["node", str(Path(FOLDER, "kql-oracle.js").resolve()), *map(str, range(len(commands)))]
        output = subprocess.run(
            arguments, cwd=folder, capture_output=True, check=True, encoding="utf-8"
        ).stdout
    verdicts = [json.loads(line) for line in output.rstrip("\n").split("\n")]
    return {
        command: verdict["items"]
        for command, verdict in zip(commands, verdicts, strict=True)
        if not verdict["clean"] or (len(verdict["items"]) > 1 and not command.startswith(".execute"))
    }
