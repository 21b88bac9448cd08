"""Times `deploy up` and a no-change `deploy plan` on large schemas, against a local cloud in its own process.

python benchmarks/kql_schema.py [SIZE ...]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import requests

DEPLOY = str(Path(sys.executable).with_name("deploy"))
SPEC = """\
name: bench
azure: {location: westeurope}
kusto:
  main:
    sku: dev
    databases:
      Bench: {schema: kql/}
"""
TYPES = ("datetime", "string", "long", "real", "dynamic", "bool")
COLUMNS = {f"Column{number}": TYPES[number % len(TYPES)] for number in range(12)}
PLANS = 3


class Measure(NamedTuple):
    seconds: float
    megabytes: float
    kusto_requests: int


def script(number: int) -> str:
    """A table with a mapping, two policies and a function. Every tenth feeds the next by an update policy."""
    table = f"Table{number}"
    mapping = [{"column": column, "path": f"$.{column.lower()}"} for column in COLUMNS]
    update = [{"IsEnabled": True, "Source": f"Table{number - 1}", "Query": f"Function{number - 1}()"}]
    return f"""
.create-merge table {table} ({", ".join(f"{column}:{kind}" for column, kind in COLUMNS.items())})

.create-or-alter table {table} ingestion json mapping 'events' '{json.dumps(mapping)}'

.alter-merge table {table} policy retention softdelete = 90d

.alter table {table} policy caching hot = 7d

.create-or-alter function with (folder='bench') Function{number}(since:timespan = 1d) {{
    // Recent rows that have a name.
    {table}
    | where Column0 > ago(since) and isnotempty(Column1)
    | project {", ".join(COLUMNS)}
}}
""" + (f"\n.alter table {table} policy update '{json.dumps(update)}'\n" if number % 10 == 1 else "")


def measure(url: str, *arguments: str) -> Measure:
    def kusto_requests() -> int:
        return sum("/rest/" in each["path"] for each in requests.get(f"{url}/_local/requests").json())

    before, start = kusto_requests(), time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([DEPLOY, *arguments, "--local-url", url], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(f"deploy {arguments[0]} failed:\n{output.read().decode()[-2000:]}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Measure(seconds, megabytes, kusto_requests() - before)


def run(size: int) -> tuple[Measure, Measure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([DEPLOY, "local", "serve"], stdout=subprocess.PIPE, cwd=folder) as server,
    ):
        try:
            url = json.loads(server.stdout.readline())["url"]
            Path(folder, "deploy.yaml").write_text(SPEC)
            Path(folder, "kql").mkdir()
            for first in range(0, size, 100):
                scripts = map(script, range(first, min(first + 100, size)))
                Path(folder, "kql", f"{first}.kql").write_text("".join(scripts))
            creation = measure(url, "up", folder, "--yes")
            plans = [measure(url, "plan", folder, "--exit-code") for _ in range(PLANS)]
        finally:
            server.terminate()
    return creation, statistics.median_low(plans)


def main() -> None:
    print("| Tables and functions | Create | Kusto requests | No-change plan | Kusto requests | Memory |")
    print("|---:|---:|---:|---:|---:|---:|")
    for size in map(int, sys.argv[1:] or (500, 1000, 5000)):
        creation, plan = run(size)
        print(
            f"| {size:,} of each | {creation.seconds:.1f} s | {creation.kusto_requests} "
            f"| {plan.seconds:.2f} s | {plan.kusto_requests} | {plan.megabytes:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
