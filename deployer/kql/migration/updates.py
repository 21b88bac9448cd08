"""Update policies: one list for each target table, checked against that table before any write."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from deployer.kql.code import hidden_values
from deployer.kql.migration import policies
from deployer.kql.migration.operations import Answer
from deployer.kql.migration.preview import outputs
from deployer.kql.migration.state import FIRST, Diff
from deployer.kql.policies import POLICIES, update_entries
from deployer.kql.queries import sources_of
from deployer.kql.schema import Ref, Table
from deployer.problems import Place

UPDATE = POLICIES["update"]
# Between tables that are all new nothing flows yet, and the server checks each policy as it is set.
MOST_CHECKS_OF_NEW_TABLES = 20
GAP_NOTE = "Rows that arrive in the moment between these steps can fail the policy."


@dataclass
class _Check:
    target: Ref
    place: Place
    query: str
    flowing: bool  # its source or its target exists already


def compare(diff: Diff) -> None:
    names = [ref.name for ref in {**diff.declared.entities, **diff.live.entities} if ref.kind == Table.kind]
    checks = [check for name in names for check in _compare(diff, Ref(Table.kind, name), names)]
    if not diff.setting.ask:
        return
    new = [check for check in checks if not check.flowing]
    if len(new) > MOST_CHECKS_OF_NEW_TABLES:
        checks = [check for check in checks if check.flowing]
        diff.note(
            diff.setting.address,
            f"{len(new)} update policies between new tables are checked only as they are set",
        )
    for check, answer in zip(checks, outputs(diff, [check.query for check in checks]), strict=True):
        _judge(diff, check, answer)


def _compare(diff: Diff, ref: Ref, tables: list[str]) -> list[_Check]:
    wanted, live = diff.declared.get(Table, ref.name), diff.live.get(Table, ref.name)
    before = live.policy(UPDATE.name) if live else None
    if before is None and not (wanted and wanted.policy(UPDATE.name)):
        return []
    after = _value_after(diff, wanted, before) if wanted else before
    active = [entry for entry in after or [] if entry.get("IsEnabled", True)]
    sources = [source for entry in active for source in sources_of(entry, tables)]
    changed = not UPDATE.same(after, before)
    used = (
        [u for entry in after or [] for u in diff.usage.in_query(entry["Query"])]
        if changed or diff.altered
        else []
    )
    disturbed = bool(active) and diff.disturbed([ref, *sources, *used])
    if live and ref in diff.result.removed:
        if disturbed:  # it would break its source's ingestion until the table goes
            policies.emit(diff, FIRST, live, live, UPDATE, None)
        return []
    declared = wanted.policies.get(UPDATE.name) if wanted else None
    place = declared.place if declared else Place("")
    address = diff.address(ref, "policies", UPDATE.name)
    if missing := [source for source in sources if not diff.after(source)]:
        if changed or any(
            s in diff.result.removed or s.name in diff.result.renamed.values() for s in missing
        ):
            fate = (
                "would no longer exist"
                if missing[0] in diff.live.entities or not changed
                else "is declared nowhere and does not exist"
            )
            diff.refuse(address, place, f"the source of this update policy, {missing[0]}, {fate}")
        return []
    if wanted and (changed or (disturbed and declared)):
        node = Ref(UPDATE.name, ref.name) if active else FIRST
        if active:
            upstream = [Ref(UPDATE.name, source.name) for source in sources]
            diff.needs[node] = [*upstream, *sources, ref, *used]
        elif not live or after:
            node = Ref(UPDATE.name, ref.name)
            diff.needs[node] = [*(s for entry in after or [] for s in sources_of(entry, tables)), ref, *used]
        reshaped = bool(live and before) and not diff.altered.isdisjoint([ref, *sources])
        note = " ".join(
            filter(None, ["" if changed else "Set again, so that the server checks it.", GAP_NOTE * reshaped])
        )
        policies.emit(diff, node, wanted, live, UPDATE, after, note=note)
        diff.streamed |= {source.name: None for source in sources if source in diff.live.entities}
    elif declared:
        secrets = [secret for entry in after or [] for secret in hidden_values(entry["Query"])]
        diff.note_unseen(address, secrets, [entry["Query"] for entry in before or []])
    if not changed and not disturbed:
        return []
    flowing = any(table in diff.live.entities for table in (ref, *sources))
    return [_Check(ref, place, entry["Query"], flowing) for entry in active]


def _value_after(diff: Diff, wanted: Table, before: Any) -> Any:
    declared = wanted.policies.get(UPDATE.name)
    if not declared or not declared.partial:
        return policies.value_after(diff, wanted, UPDATE, before)
    # Appending an edited entry beside its old self would ingest each row twice, so a source's entries are replaced.
    ours = {entry["Source"] for entry in declared.value or []}
    others = [
        entry
        for entry in before or []
        if entry["Source"] not in ours
        and not diff.prunes(wanted.ref, "policies", UPDATE.name, entry["Source"])
    ]
    return others + (declared.value or []) or None


def feeds(diff: Diff, table: str) -> list[Ref]:
    """The tables whose update policies take the rows of this one, directly or not."""
    fed, pending = [], [table]
    candidates = [
        entity for ref in {**diff.live.entities, **diff.declared.entities} if (entity := diff.after(ref))
    ]
    while pending:
        source = pending.pop()
        for entity in candidates:
            entries = update_entries(
                entity if UPDATE.name in entity.policies else diff.live.entities.get(entity.ref)
            )
            if entity.ref not in fed and any(
                Ref(Table.kind, source) in sources_of(e, [source]) for e in entries
            ):
                fed.append(entity.ref)
                pending.append(entity.name)
    return fed


def _judge(diff: Diff, check: _Check, answer: Answer) -> None:
    address, table = diff.address(check.target, "policies", UPDATE.name), check.target.name
    expected = list(diff.columns_after(table).items())
    if answer.error:
        diff.refuse(address, check.place, f"the update policy's query would fail: {answer.error}")
    elif answer.columns is None or not expected:
        reason = answer.not_run or "a query makes the table"
        diff.note(address, f"the check of its output against the table was not run: {reason}")
    elif [kind for _, kind in answer.columns] != [kind for _, kind in expected]:
        mismatch = _first_difference(answer.columns, expected, by=1)
        diff.refuse(
            address, check.place, f"the update policy's output would not match table '{table}': {mismatch}"
        )
    elif answer.columns != expected and sorted(answer.columns) == sorted(expected):
        mismatch = _first_difference(answer.columns, expected, by=0)
        swapped = f"the update policy would put values into the wrong columns of '{table}', as Kusto goes by position: {mismatch}"
        if check.target in diff.live.entities:
            diff.refuse(address, check.place, swapped)
        else:
            diff.note(address, swapped)


def _first_difference(output: list[tuple[str, str]], table: list[tuple[str, str]], by: int) -> str:
    for position, pair in enumerate(zip_longest(output, table), 1):
        if None in pair or pair[0][by] != pair[1][by]:
            given, wanted = (":".join(column) if column else "nothing" for column in pair)
            return f"at position {position} the query gives {given} and the table has {wanted}"
    return ""
