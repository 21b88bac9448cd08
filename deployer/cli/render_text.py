"""Plans and outcomes for people."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from deployer.cli.terminal import Line
from deployer.engine.apply import Outcome
from deployer.engine.plan import Change, FieldChange, Plan, Remark
from deployer.engine.values import HIDDEN

STYLES = {  # each action's sign and colour
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "replace": ("-+", "red"),
    "rename": (">", "yellow"),
    "delete": ("-", "red"),
    "adopt": ("=", "cyan"),
    "start": ("*", "cyan"),
    "stop": ("*", "cyan"),
    "run": ("*", "cyan"),
}
MOST_LINES = 20
INDENT = " " * 7


def plan(plan: Plan, title: str, needs_consent: list[Remark]) -> Iterator[Line]:
    yield f"Plan for {title}"
    if plan.changes:
        yield ""
    for change in plan.changes:
        yield from _change(change)
    yield from _section("Not declared, and left alone", _shortened([f"  {a}" for a in plan.undeclared], "  "))
    yield from _remarks("Notes", plan.notes)
    yield from _unread(plan)
    yield from _remarks("Needs consent when applied", needs_consent, "red")
    yield from _remarks("Refused, so nothing is changed", plan.refused, "red")
    if plan.changes or not plan.refused:
        yield ""
        yield _totals(plan)


def outcome(plan: Plan, outcome: Outcome, seconds: float) -> Iterator[Line]:
    yield from _remarks("Warnings", outcome.warnings, "yellow")
    yield from _remarks(
        "Failed", [Remark(change.address, reason) for change, reason in outcome.failed], "red"
    )
    skipped = [Remark(change.address, f"stopped by {cause}") for change, cause in outcome.not_tried]
    yield from _remarks("Not tried", skipped, "yellow")
    yield from _unread(plan)
    yield ""
    if outcome.failed:
        counts = f"{len(outcome.done)} done, {len(outcome.failed)} failed, {len(outcome.not_tried)} not tried"
        yield f"{counts}, in {clock(seconds)}. Remove the cause and run the same command to finish.", "red"
    else:
        yield f"Done: {_count(len(outcome.done), 'change')} in {clock(seconds)}.", "green"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def _unread(plan: Plan) -> Iterator[Line]:
    yield from _remarks("Unknown: could not be read, so not changed", plan.unknown, "yellow")
    yield from _remarks("Kept", plan.kept, "yellow")


def _totals(plan: Plan) -> str:
    if not plan.changes:
        return "No changes in what could be read." if plan.unknown else "No changes."
    actions: Counter[str] = Counter(change.action for change in plan.changes)
    totals = ", ".join(f"{actions[action]} to {action}" for action in STYLES if action in actions)
    losses = sum(bool(change.loss) for change in plan.changes)
    return f"Plan: {totals}." + (f" Data is lost by {losses} of them." if losses else "")


def _change(change: Change) -> Iterator[Line]:
    sign, colour = STYLES[change.action]
    yield f" {sign:>2} {change.address}" + (f"  ({change.note})" if change.note else ""), colour
    if change.loss:
        yield f"{INDENT}DATA LOSS: {change.loss}", "red"
    new = change.action in ("create", "run")
    # The command of a new object says all that its fields do.
    fields = [] if new and change.commands else change.fields
    yield from _shortened([_indented(_field(field, new)) for field in fields], INDENT)
    for command in change.commands:
        yield from _shortened(_indented(command).split("\n"), INDENT)


def _field(field: FieldChange, new: bool) -> str:
    if field.sensitive:
        return f"{field.path}: {HIDDEN}"
    after = f"${{{field.after_ref}}}, known after apply" if field.after_ref else _value(field.after)
    return f"{field.path}: {after}" if new else f"{field.path}: {_value(field.before)} -> {after}"


def _value(value: Any) -> str:
    if value is None:
        return "(unset)"
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _indented(text: str) -> str:
    return textwrap.indent(text, INDENT)


def _remarks(title: str, remarks: Iterable[Remark], colour: str = "") -> Iterator[Line]:
    """Those with one reason are listed together."""
    by_reason: dict[str, list[str]] = {}
    for remark in remarks:
        by_reason.setdefault(remark.reason, []).append(f"  {remark.address}")
    lines = [
        line
        for reason, addresses in by_reason.items()
        for line in (*_shortened(addresses, "  "), _indented(reason))
    ]
    yield from _section(title, lines, colour)


def _section(title: str, lines: list[str], colour: str = "") -> Iterator[Line]:
    if lines:
        yield ""
        yield (f"{title}:", colour) if colour else f"{title}:"
        yield from lines


def _shortened(lines: list[str], indent: str) -> list[str]:
    if len(lines) <= MOST_LINES + 1:
        return lines
    return [
        *lines[:MOST_LINES],
        f"{indent}... and {len(lines) - MOST_LINES} more; --format json has them all",
    ]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
