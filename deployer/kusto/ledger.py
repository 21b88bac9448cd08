"""Things done once. A reserved table in the database records each intent, and how it ended."""

import contextlib
import csv
import io
import json
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from deployer.durations import parse_duration
from deployer.engine.failure import Failure
from deployer.engine.resource import Work
from deployer.kql.quoting import name, string
from deployer.kusto.client import KustoError
from deployer.kusto.operations import WITHOUT_EFFECT, OperationFailed

if TYPE_CHECKING:
    from deployer.kusto.database import Database

LEDGER = "_deploy_ledger"
COLUMNS = "Key:string, Sequence:long, State:string, Digest:string, Operation:string, At:datetime"
CLOCK_SKEW = timedelta(minutes=15)

State = Literal["intent", "started", "done", "failed"]


@dataclass(frozen=True)
class Entry:
    sequence: int
    state: State
    digest: str
    operation: str
    at: datetime


class Ledger:
    """Rows are only ever added; the one with the highest sequence speaks for its key."""

    def __init__(self, database: "Database") -> None:
        self._database = database
        self._entries: dict[str, Entry] | None = None
        self._prepared = False
        self._lock = threading.Lock()

    def entry(self, key: str) -> Entry | None:
        with self._lock:
            if self._entries is None:
                self._entries = self._read()
            return self._entries.get(key)

    def record(self, key: str, state: State, digest: str, operation: str = "") -> None:
        entry = self._next(key, state, digest, operation)
        self._prepare()
        self._database.execute(_append(key, entry), repeatable=True)
        assert self._entries is not None
        self._entries[key] = entry

    def run_once(self, key: str, digest: str, *, table: str, tag: str, command: str, work: Work) -> None:
        """Adds rows to `table` unless that was done before, here or by a run that was killed.

        `command` carries `only_once(tag)`. It may be an `async` one.
        """
        earlier = self.entry(key)
        if earlier and earlier.state == "done":
            return
        if earlier and earlier.state != "failed" and self._took_effect(key, earlier, table, tag, work):
            self.record(key, "done", earlier.digest)
            return
        self.record(key, "intent", digest)
        # After any fault but the two that are recorded, the rows may have arrived: the next run finds out.
        try:
            rows = self._database.execute(command)
        except KustoError as error:
            if 400 <= error.status < 500 and error.status != 408:
                self.record(key, "failed", digest)
            raise
        if rows and list(rows[0]) == ["OperationId"]:
            self.record(key, "started", digest, rows[0]["OperationId"])
            try:
                self._database.wait(rows[0]["OperationId"], work)
            except OperationFailed as error:
                if error.code not in WITHOUT_EFFECT:
                    raise
                # The server may refuse what already has the tag, as it does after the table is renamed.
                if not self._tagged(table, tag):
                    self.record(key, "failed", digest)
                    raise
        elif any(row.get("HasErrors") for row in rows):
            raise Failure(f"Kusto reported errors while adding rows to {table}")
        self.record(key, "done", digest)

    def _next(self, key: str, state: State, digest: str, operation: str = "") -> Entry:
        earlier = self.entry(key)
        return Entry(earlier.sequence + 1 if earlier else 0, state, digest, operation, datetime.now(UTC))

    def _read(self) -> dict[str, Entry]:
        database = self._database
        if database.fresh or not database.show(f".show tables | where TableName == {string(LEDGER)}"):
            return {}
        return {
            row["Key"]: Entry(
                row["Sequence"],
                row["State"],
                row["Digest"],
                row["Operation"],
                datetime.fromisoformat(row["At"]),
            )
            for row in sorted(database.query(LEDGER), key=lambda row: row["Sequence"])
        }

    def _prepare(self) -> None:
        with self._lock:
            # A row proves that an earlier run got past both commands.
            if not self._prepared and not self._entries:
                about = 'folder="deploy", docstring="What deploy has done once. Without it, rows load again."'
                self._database.execute(f".create-merge table {LEDGER} ({COLUMNS}) with ({about})", True)
                forever = string('{"SoftDeletePeriod": "365000.00:00:00"}')
                self._database.execute(f".alter table {LEDGER} policy retention {forever}", True)
            self._prepared = True

    def _took_effect(self, key: str, entry: Entry, table: str, tag: str, work: Work) -> bool:
        work.status("finding out how an interrupted run ended")
        database = self._database
        if entry.operation and database.operation(entry.operation):
            try:
                database.wait(entry.operation, work)
                return True
            except OperationFailed as error:
                if error.code in WITHOUT_EFFECT:
                    return False
        else:
            self._wait_for_operations_near(entry.at, work)
        if self._tagged(table, tag):
            return True
        # A missing tag proves nothing once retention could have removed it.
        if self._retention(table) > datetime.now(UTC) - entry.at + CLOCK_SKEW:
            return False
        raise Failure(
            f"An earlier run began to add these rows to {table} and was interrupted. Its retention is "
            "too short to tell whether they arrived. Look for them; then run this in the database, with "
            f"`done` changed to `failed` if they are missing:\n"
            f"{_append(key, self._next(key, 'done', entry.digest))}"
        )

    def _tagged(self, table: str, tag: str) -> bool:
        command = f".show table {name(table)} extents where tags has {string(f'ingest-by:{tag}')}"
        return bool(self._database.show(command))

    def _wait_for_operations_near(self, at: datetime, work: Work) -> None:
        """The server goes on with a command whose sender was killed before it could note the operation."""
        start, end = (
            f"datetime({moment:%Y-%m-%dT%H:%M:%SZ})" for moment in (at - CLOCK_SKEW, at + CLOCK_SKEW)
        )
        for operation in self._database.unfinished_operations(f"StartedOn > {start} and StartedOn < {end}"):
            with contextlib.suppress(OperationFailed):
                self._database.wait(operation, work)

    def _retention(self, table: str) -> timedelta:
        for entity in (f"table {name(table)}", f"database {name(self._database.name)}"):
            for row in self._database.show(f".show {entity} policy retention"):
                if period := (json.loads(row["Policy"] or "null") or {}).get("SoftDeletePeriod"):
                    return parse_duration(period)
        return timedelta.max


def _append(key: str, entry: Entry) -> str:
    line = io.StringIO()
    at = f"{entry.at:%Y-%m-%dT%H:%M:%SZ}"
    csv.writer(line).writerow([key, entry.sequence, entry.state, entry.digest, entry.operation, at])
    return f".ingest inline into table {LEDGER} <|\n{line.getvalue().rstrip()}"
