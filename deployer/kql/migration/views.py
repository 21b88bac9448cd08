"""Materialized views: altered in place where Kusto allows it, and otherwise rebuilt."""

from dataclasses import dataclass, replace

from deployer.engine.plan import Change, FieldChange
from deployer.kql import commands, properties
from deployer.kql.code import Term, hidden_values, is_unseen, mentions, same_code
from deployer.kql.migration import parts, policies, removal
from deployer.kql.migration.operations import Await, Backfill, Operation, Switch
from deployer.kql.migration.preview import outputs
from deployer.kql.migration.state import Diff, setting_changes, shown, shown_code
from deployer.kql.queries import Aggregation, in_order
from deployer.kql.quoting import short_name
from deployer.kql.schema import Ref, Table, View

ALTER_NOTE = "Rows that are already in the view are not computed again."
REPAIR_NOTE = "The view takes all its source's columns, and Kusto disables it unless it is altered to match."


@dataclass
class _Effect:
    """What the migration does to a view's columns."""

    rebuild: str = ""  # why altering is not enough
    lost: tuple[str, ...] = ()
    may_lose: bool = False  # the server could not tell us, and the query does not
    reshaped: bool = False


def compare(diff: Diff) -> None:
    views = {
        ref: view
        for ref in {**diff.declared.entities, **diff.live.entities}
        if isinstance(view := diff.after(ref), View)
    }
    dropping: dict[Ref, Ref] = {}  # each view that is rebuilt, to the one whose node drops it
    for ref in in_order(views, lambda ref: [views[ref].source] if views[ref].source in views else []):
        wanted, live = diff.declared.get(View, ref.name), diff.live.get(View, ref.name)
        if wanted and not diff.after(wanted.source):
            fate = (
                "would be dropped"
                if wanted.source in diff.live.entities
                else "is declared nowhere and does not exist"
            )
            diff.refuse(diff.address(ref), wanted.place, f"the view's source, {wanted.source}, {fate}")
            continue
        if not live:
            assert wanted
            _create(diff, wanted, diff.change(ref, "create"))
        elif _compare(diff, wanted, live, dropping):
            live = None
        elif wanted and live.backfills:
            change = diff.change(ref, "run", "backfill", note="Waits for the backfill of an earlier run.")
            diff.nodes[ref][:0] = [Await("", [change], wanted.place, each) for each in live.backfills]
        if wanted:
            parts.compare(diff, wanted, live)
            policies.compare(diff, wanted, live)


def _create(diff: Diff, view: View, change: Change) -> None:
    kind = Backfill if view.settings.get("backfill") else Operation
    diff.nodes[view.ref].append(kind(commands.create_view(view), [change], view.place))
    diff.altered.add(view.ref)
    if not view.enabled:
        _switch(diff, view, change)


def _switch(diff: Diff, view: View, change: Change) -> None:
    diff.nodes[view.ref].append(Switch(commands.switch(view), [change], view.place, view.name, view.enabled))


def _compare(diff: Diff, wanted: View | None, live: View, dropping: dict[Ref, Ref]) -> bool:
    """Whether the view is rebuilt. One that is not declared is only kept working."""
    ref = live.ref
    view, fields = diff.labelled(wanted, live) if wanted else (live, [])
    fields += _differences(view, live)
    edited = not same_code(view.query, live.query, comments=False)
    reviving = view.enabled and not live.enabled
    effect = _effect(diff, view, live, dropping, edited, reviving)
    if effect.rebuild:
        return _rebuild(diff, wanted and view, live, fields, effect.rebuild, dropping)

    follows = bool(view.settings.get("autoUpdateSchema"))
    repair = effect.reshaped and not edited and not follows and (wanted is not None or live.enabled)
    if effect.reshaped:
        diff.altered.add(ref)
        diff.lost[ref].update(effect.lost)
    if view.enabled != live.enabled:
        fields.append(FieldChange("enabled", live.enabled, view.enabled))
    if not fields and not repair and not effect.lost and not effect.may_lose:
        if wanted:
            diff.note_unseen(diff.address(ref), hidden_values(view.query), [live.query])
        return False
    if not wanted and is_unseen("".join(hidden_values(live.query))):
        diff.refuse(
            diff.address(ref),
            live.place,
            "this run would break the view, whose hidden strings cannot be read. Declare it",
        )
        return False

    loss = ""
    if effect.lost:
        loss = f"The view loses {'its column' if len(effect.lost) == 1 else 'its columns'} {', '.join(effect.lost)}"
    elif effect.may_lose:
        loss = (
            "The view may lose columns: it takes all that its query gives, and the server could not say which"
        )
    only_switched = [field.path for field in fields] == ["enabled"] and not repair and not loss
    action = "update" if not only_switched else "start" if view.enabled else "stop"
    change = diff.change(
        ref, action, fields=fields, loss=loss, note=ALTER_NOTE * edited or REPAIR_NOTE * repair
    )  # type: ignore[arg-type]
    if not only_switched:
        turned_off = {"autoUpdateSchema": False} if live.settings.get("autoUpdateSchema") else {}
        diff.emit(
            ref, change, view.place, commands.alter_view(replace(view, settings=turned_off | view.settings))
        )
        if "lookback" in live.settings and "lookback" not in view.settings:
            diff.emit(ref, change, view.place, commands.clear_lookback(ref))
    # The server may have disabled it between the change to its source and its own.
    if view.enabled != live.enabled or (view.enabled and diff.disturbed(diff.usage.of(ref))):
        _switch(diff, view, change)
    return False


def _differences(view: View, live: View) -> list[FieldChange]:
    stored = dict(live.settings)
    if "dimensionTables" in view.settings:
        stored.setdefault(
            "dimensionTables", view.settings["dimensionTables"]
        )  # the server may not give it back
    fields = setting_changes(properties.VIEW, view.settings, stored)
    if view.source != live.source:
        fields.append(shown("source", live.source.name, view.source.name))
    if not same_code(view.query, live.query):
        fields.append(shown_code("query", live.query, view.query))
    return fields


def _effect(
    diff: Diff, view: View, live: View, dropping: dict[Ref, Ref], edited: bool, reviving: bool
) -> _Effect:
    if view.source != live.source:
        return _Effect("its source changes")
    if view.source in dropping:
        return _Effect(f"its source, '{view.source.name}', is rebuilt")
    if live.settings.get("lookback_column") not in (None, view.settings.get("lookback_column")):
        return _Effect("its lookback column changes")
    disturbed = diff.disturbed(diff.usage.of(view.ref))
    if not (edited or disturbed or reviving):
        return _Effect()
    before, after = Aggregation.of(live.query), Aggregation.of(view.query)
    if before.keys != after.keys:
        return _Effect("what it groups by changes")
    stored_as = short_name(diff.result.renamed.get(view.ref, view.name))
    old = diff.setting.ask([f"{stored_as}\n| getschema"])[0] if diff.setting.ask else None
    [new] = outputs(diff, [view.query])
    if new.error and (edited or disturbed):
        diff.refuse(diff.address(view.ref), view.place, f"the view's query would fail: {new.error}")
        return _Effect()
    if not old or old.columns is None or new.columns is None:
        return _inferred_effect(diff, view, before, after, disturbed or reviving)
    types = diff.columns[view.name] = dict(new.columns)
    for column, kind in old.columns:
        if types.get(column, kind) != kind:
            return _Effect(f"its column '{column}' changes from {kind} to {types[column]}")
    lost = tuple(column for column, _ in old.columns if column not in types)
    return _Effect(lost=lost, reshaped=old.columns != new.columns)


def _inferred_effect(
    diff: Diff, view: View, before: Aggregation, after: Aggregation, disturbed: bool
) -> _Effect:
    """From the text alone. It errs towards asking for consent."""
    reached = diff.usage.reached(diff.usage.of(view.ref))
    retyped = {column for ref in reached for column in diff.retyped.get(ref, ())}
    through_functions = any(ref.kind == "function" for ref in reached)
    if not after.all_columns and not through_functions:
        retyped &= set(mentions(view.query))
    if retyped:
        return _Effect(f"the type of '{min(retyped)}' changes in its source")
    was, will_be = diff.live.get(Table, view.source.name), diff.columns_after(view.source.name)
    for name in sorted(before.outputs.keys() & after.outputs.keys()):
        if _typed(before.outputs[name], was.columns if was else {}) != _typed(after.outputs[name], will_be):
            return _Effect(f"the type of its column '{name}' may change")
    carried = [
        name for name, given in before.outputs.items() if after.all_columns and given == [("word", name)]
    ]
    lost = [name for name in before.outputs if name not in after.outputs and name not in carried]
    if before.all_columns:
        lost += sorted({column for ref in reached for column in diff.lost.get(ref, ())})
    rewritten = before.shaping != after.shaping or any(
        r.kind == "function" and r in diff.altered for r in reached
    )
    may_lose = before.all_columns and (rewritten or not after.all_columns)
    reshaped = list(before.outputs) != list(after.outputs) or (after.all_columns and (disturbed or may_lose))
    return _Effect(lost=tuple(lost), may_lose=may_lose, reshaped=reshaped)


def _typed(expression: list[Term], columns: dict[str, str]) -> list[str]:
    """Two expressions that this makes equal have the same type."""
    return [columns.get(term.text, term.text) if term.kind == "word" else term.kind for term in expression]


def _rebuild(
    diff: Diff, view: View | None, live: View, fields: list[FieldChange], why: str, dropping: dict[Ref, Ref]
) -> bool:
    ref = live.ref
    if not view:
        diff.refuse(
            diff.address(ref),
            live.place,
            f"this view is not declared, and would have to be rebuilt because {why}. Declare it or drop it",
        )
        return False
    refill = (
        "only the rows that its source still has come back"
        if view.settings.get("backfill")
        else "it starts empty, as it does not set backfill=true"
    )
    change = diff.change(
        ref, "replace", fields=fields, loss=f"The view is dropped and created again because {why}; {refill}"
    )
    # A view on a view has to go before its source does, so the drops gather in the node of the first.
    node = dropping[ref] = dropping.get(live.source, ref)
    diff.nodes[node][:0] = [
        *removal.take_views_on(diff, ref),
        Operation(commands.drop(ref), [change], view.place),
    ]
    if node != ref and view.source != live.source:
        diff.needs[ref] = [node, *diff.usage.of(ref)]
    _create(diff, view, change)
    return True
