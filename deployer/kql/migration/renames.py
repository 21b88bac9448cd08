"""Declared renames that are still to be done."""

from deployer.engine.plan import FieldChange
from deployer.kql import commands
from deployer.kql.migration.state import FIRST, Diff
from deployer.kql.queries import rename_entity
from deployer.kql.renames import Rename
from deployer.kql.schema import Ref, Table, View


def rename_entities(diff: Diff) -> None:
    for kind, renames in diff.declared.renames.items():
        live, declared = (
            {ref.name for ref in s.entities if ref.kind == kind} for s in (diff.live, diff.declared)
        )
        for rename in renames.pending(live, declared):
            old, new = Ref(kind, rename.old), Ref(kind, rename.new)
            if _blocked(diff, diff.address(new), rename):
                continue
            has_views = any(view.source == old for view in diff.live.all(View))
            change = diff.change(new, "rename", fields=[FieldChange("name", old.name, new.name)])
            diff.emit(FIRST, change, rename.place, commands.rename(old, new.name, has_views=has_views))
            rename_entity(diff.live, old, new.name)
            diff.result.renamed[new] = old.name
            if kind == Table.kind:
                diff.streamed[new.name] = None


def rename_columns(diff: Diff, wanted: Table, live: Table) -> None:
    ref = wanted.ref
    for rename in wanted.renames.pending(list(live.columns), wanted.columns):
        if _blocked(diff, diff.address(ref, "columns", rename.new), rename):
            continue
        fields = [FieldChange("name", rename.old, rename.new)]
        change = diff.change(ref, "rename", "columns", rename.new, fields=fields)
        diff.emit(ref, change, rename.place, commands.rename_column(ref, rename.old, rename.new))
        live.rename_column(rename.old, rename.new)
        diff.lost[ref].add(rename.old)
        diff.altered.add(ref)


def _blocked(diff: Diff, address: str, rename: Rename) -> bool:
    if rename.blocked_by:
        diff.refuse(
            address,
            rename.place,
            f"'{rename.old}' is to be renamed to '{rename.new}', but '{rename.blocked_by}' exists too. "
            "Drop the one that is not wanted, or take the rename out of the scripts",
        )
    return bool(rename.blocked_by)
