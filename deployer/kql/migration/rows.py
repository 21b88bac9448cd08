"""Commands that add rows. Each runs once, which the ledger's numbered entries record."""

import re
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256

from deployer.engine.plan import Change
from deployer.kql import commands
from deployer.kql.code import terms
from deployer.kql.migration.operations import AddRows, Remember
from deployer.kql.migration.state import FIRST, Diff
from deployer.kql.migration.updates import feeds
from deployer.kql.schema import Ref, Rows, Table
from deployer.problems import Place

RETIRED = "retired"  # the digest of an entry that no longer speaks for any rows
_URL = re.compile(r"\w+://[^?;]*")


def ledger_key(number: int) -> str:
    return f"script {number}"


@dataclass(eq=False)
class _Entry:
    number: int
    state: str
    identity: str
    table: str

    @property
    def digest(self) -> str:
        return f"{self.identity}:{self.table}"


def compare(diff: Diff) -> None:
    if not diff.declared.rows:
        return
    history, corrections = _history(diff)
    identities = dict(zip(diff.declared.rows, _identities(diff.declared.rows), strict=True))
    pending = [
        rows
        for table in dict.fromkeys(r.table for r in identities)
        for rows in _pending(table, identities, history)
    ]
    number = len(diff.setting.history)
    previous: list[Ref] = []
    changes = []
    for rows in filter(set(pending).__contains__, identities):
        identity = identities[rows]
        own = [entry for entry in history if entry.table == rows.table]
        entry = next((e for e in own if e.identity == identity and e.state != "done"), None)
        if not entry:
            entry, number = _Entry(number, "", identity, rows.table), number + 1
        current = {identities[other] for other in identities if other.table == rows.table}
        outdated = [
            e
            for e in own
            if e.state != "failed"
            and (
                e.identity not in current
                or (_replaces(identity) and e.state == "done" and _replaces(e.identity))
            )
        ]
        history = [e for e in history if e not in outdated]
        node = Ref("rows", str(entry.number))
        diff.needs[node] = [*previous, *_needs(diff, rows, node)]
        change = _change(diff, rows, identity, bool(outdated))
        tag = f"deploy-{identity}"
        diff.nodes[node].append(
            AddRows(
                commands.add_rows(rows, tag),
                [change],
                rows.place,
                ledger_key(entry.number),
                entry.digest,
                rows.table,
                tag,
            )
        )
        diff.nodes[node] += [
            Remember("", [change], rows.place, ledger_key(e.number), RETIRED) for e in outdated
        ]
        previous = [node]
        changes.append(change)
    # Before anything else, so that no interruption leaves the ledger speaking of the wrong table.
    renames = [
        change for operation in diff.nodes[FIRST] for change in operation.changes if change.action == "rename"
    ]
    if served := (renames + changes)[:1]:
        diff.nodes[FIRST][:0] = [Remember("", served, Place(""), key, digest) for key, digest in corrections]


def _history(diff: Diff) -> tuple[list[_Entry], list[tuple[str, str]]]:
    """The entries that speak for rows that exist, and corrections for the tables that are renamed or gone."""
    new_names = {old: ref.name for ref, old in diff.result.renamed.items() if ref.kind == Table.kind}
    entries, corrections = [], []
    for number, past in enumerate(diff.setting.history):
        identity, _, table = past.digest.partition(":")
        entry = _Entry(number, past.state, identity, new_names.get(table, table))
        if past.digest == RETIRED:
            continue
        if not diff.live.get(Table, entry.table):
            corrections.append((ledger_key(number), RETIRED))
            continue
        if entry.table != table and entry.state == "done":
            corrections.append((ledger_key(number), entry.digest))
        entries.append(entry)
    return entries, corrections


def _identities(commands: list[Rows]) -> list[str]:
    """What makes a command the same one: not its layout, its table's name or its credentials."""
    seen: Counter[tuple[str, str]] = Counter()
    identities = []
    for rows in commands:
        if rows.verb == "ingest inline":
            content: object = [line.strip() for line in rows.payload.removeprefix("<|").strip().split("\n")]
        else:
            content = [_without_credentials(*term) for term in terms(rows.payload)]
        settings = sorted(
            (key.lower(), [term.text for term in terms(text)]) for key, text in rows.properties.items()
        )
        digest = sha256(repr((content, settings)).encode()).hexdigest()[:12]
        digest = f"replace-{digest}" if rows.verb == "set-or-replace" else digest
        seen[rows.table, digest] += 1
        identities.append(digest if seen[rows.table, digest] == 1 else f"{digest}-{seen[rows.table, digest]}")
    return identities


def _without_credentials(kind: str, text: str) -> str:
    if kind in ("string", "hidden") and (url := _URL.match(text)):
        return url[0]
    return "" if kind == "hidden" else text


def _replaces(identity: str) -> bool:
    return identity.startswith("replace-")


def _pending(table: str, identities: dict[Rows, str], history: list[_Entry]) -> list[Rows]:
    done = {
        entry.identity: entry.number for entry in history if entry.table == table and entry.state == "done"
    }
    pending: list[Rows] = []
    replaced_at = (
        -1
    )  # what was added before a replacement is gone, and has to be added again if it follows it
    for rows, identity in identities.items():
        if rows.table == table:
            if done.get(identity, -1) <= replaced_at:
                pending.append(rows)
            if _replaces(identity):
                replaced_at = 2**63 if pending[-1:] == [rows] else done[identity]
    return pending


def _needs(diff: Diff, rows: Rows, node: Ref) -> list[Ref]:
    table = Ref(Table.kind, rows.table)
    used = diff.usage.in_query(rows.query)
    if not diff.columns_after(rows.table) and table not in diff.needs:  # this command makes the table
        diff.needs[table] = [node]
        return [ref for ref in used if ref != table]
    return [table, *used, *(Ref("update", fed.name) for fed in feeds(diff, rows.table))]


def _change(diff: Diff, rows: Rows, identity: str, edited: bool) -> Change:
    table = Ref(Table.kind, rows.table)
    loss = note = ""
    if rows.verb == "set-or-replace":
        if emptied := [ref.name for ref in (table, *feeds(diff, rows.table)) if ref in diff.live.entities]:
            loss = f"This replaces all the rows of {', '.join(emptied)}"
    elif edited:
        loss = (
            f"An earlier version of the scripts added rows to '{rows.table}' with a command that has since changed "
            "or gone. Those rows stay, so this one may duplicate them"
        )
    elif table in diff.live.entities:
        note = "It runs once. If these rows were added without deploy, they will be there twice."
        if rows.verb == "set":
            loss = f"'.set' makes a new table, but '{rows.table}' exists, so this may duplicate its rows"
    return diff.change(table, "run", "rows", identity, loss=loss, note="" if loss else note)
