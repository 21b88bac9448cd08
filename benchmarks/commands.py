"""Times whole `deploy` processes on the adx-iot template: python benchmarks/commands.py [RUNS]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEPLOY = str(Path(sys.executable).with_name("deploy"))


def measure(*args: str) -> tuple[float, float]:
    """Seconds and peak megabytes. Linux only."""
    started = time.perf_counter()
    process = subprocess.Popen([DEPLOY, *args], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"deploy {' '.join(args)} exited with {process.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure("init", "adx-iot", folder)
        commands = {
            "--help": ["--help"],
            "validate": ["validate", folder],
            "up, first": ["up", folder, "--local", "--yes"],
            "plan, no change": ["plan", folder, "--local", "--exit-code"],
            "run send-events": ["run", "send-events", folder, "--local"],
            "check": ["check", folder, "--local"],
            "down": ["down", folder, "--local", "--confirm", "dev"],
        }
        rounds = [{name: measure(*args) for name, args in commands.items()} for _ in range(runs)]
    print("| Command | Median | Slowest | Peak memory |\n|---|---|---|---|")
    for name in commands:
        seconds, megabytes = zip(*(one[name] for one in rounds), strict=True)
        times = f"{statistics.median(seconds):.2f} s | {max(seconds):.2f} s"
        print(f"| {name} | {times} | {max(megabytes):.0f} MB |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 9)
