"""A table's rows: what retention leaves of them, and what a change of columns does to them."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from deployer.local.kusto.model import Columns, Database, Entity, Extent, Table
from deployer.local.kusto.scalars import coerce, length_of, moment_of


def retention(db: Database, entity: Entity) -> timedelta:
    policy = db.effective(entity, "retention")
    return length_of(policy["SoftDeletePeriod"]) if policy else timedelta.max


def live_extents(db: Database, table: Table, now: datetime) -> list[Extent]:
    """Removes the extents and tags that have outlived their retention, and gives what is left."""
    if table.extents:
        period = retention(db, table)
        table.extents = [extent for extent in table.extents if now - moment_of(extent.created) < period]
    for rule in db.effective(table, "extent_tags_retention") or ():
        for extent in table.extents:
            if now - moment_of(extent.created) >= length_of(rule["RetentionPeriod"]):
                extent.tags = [tag for tag in extent.tags if not tag.startswith(rule["TagPrefix"])]
    return table.extents


def reshape(table: Table, columns: Columns, renamed: Mapping[str, str] = {}) -> None:
    """Gives the table these columns. Values follow their column, by `renamed` (new name to old) or by name,
    and are lost when its type changes."""
    places = {name: index for index, name in enumerate(table.columns)}
    origins = {name: renamed.get(name, name) for name in columns}
    sources = [
        (places[origins[name]] if table.columns.get(origins[name]) == kind else None, coerce(None, kind))
        for name, kind in columns.items()
    ]
    for extent in table.extents:
        extent.rows = [[empty if at is None else row[at] for at, empty in sources] for row in extent.rows]

    def carried(notes: dict[str, str]) -> dict[str, str]:
        return {name: notes[origin] for name, origin in origins.items() if origin in notes}

    table.column_docstrings = carried(table.column_docstrings)
    table.column_encodings = carried(table.column_encodings)
    table.columns = columns
