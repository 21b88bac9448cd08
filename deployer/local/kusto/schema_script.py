"""`.show database D schema as csl script`, spelled as Fabric's exports are."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from deployer.local.kusto.commands import Call, command, is_set, only
from deployer.local.kusto.model import Database, Entity, Export, ExternalTable, Function, Table, View
from deployer.local.kusto.policies import concealed
from deployer.local.kusto.policy_kinds import POLICIES
from deployer.local.kusto.results import Result, columns
from deployer.local.kusto.scalars import compact
from deployer.local.kusto.spelling import (
    identifier,
    masked,
    masked_connection,
    schema_text,
    single_quoted,
    verbatim,
)

_OTHER_POLICIES = [name for name in POLICIES if name not in ("retention", "update")]
_INCLUDED = ("includeencodingpolicies", "includesecuritysettings", "includeingestionmappings")


@command("show database _ schema as csl|kql script", "show database schema as csl|kql script")
def _show(call: Call) -> Result:
    options = only(call.reader.properties(), *_INCLUDED, "showobfuscatedstrings")
    included = (is_set(options, name, default=True) for name in _INCLUDED)
    script = _Script(call.database(), is_set(options, "showobfuscatedstrings"), *included)
    return Result(columns("DatabaseSchemaScript"), ([text] for text in script.commands()))


def _with(properties: Mapping[str, Any]) -> str:
    given = [f"{name} = {compact(value)}" for name, value in properties.items() if value is not None]
    return f"with ({', '.join(given)}) " if given else ""


def _notes(entity: Entity) -> dict[str, str | None]:
    return {"folder": entity.folder, "docstring": entity.docstring}


def _named(entity: Entity) -> str:
    return f"{entity.NOUN} {identifier(entity.name)}"


@dataclass
class _Script:
    db: Database
    reveal: bool
    encodings: bool
    security: bool
    mappings: bool

    def commands(self) -> Iterator[str]:
        db = self.db
        for table in db.tables.values():
            yield from self._table(table)
        yield from self._mappings(db)
        for external in db.external_tables.values():
            yield self._external_table(external)
            yield from self._mappings(external)
        yield from map(self._function, db.functions.values())
        for view in sorted(db.views.values(), key=lambda view: view.source in db.views):
            yield self._view(view)
            yield from self._policies(view, POLICIES)
        yield from map(self._export, db.exports.values())
        for entity in (db, *db.tables.values(), *db.external_tables.values()):
            yield from self._policies(entity, ["retention"])
            if isinstance(entity, Table):
                yield from self._column_encodings(entity)
            yield from self._policies(entity, _OTHER_POLICIES)
        for table in db.tables.values():
            yield from self._policies(table, ["update"])
        for entity in (db, *db.tables.values()) if self.security else ():
            for role, members in entity.roles.items():
                for principal, details in members.items():
                    notes = f" {single_quoted(details['notes'])}" if details["notes"] else ""
                    yield f".add {_named(entity)} {role} ({single_quoted(principal)}){notes}"

    def _code(self, text: str) -> str:
        return text if self.reveal else masked(text)

    def _table(self, table: Table) -> Iterator[str]:
        yield f".create-merge {_named(table)} ({schema_text(table.columns)}) {_with(_notes(table))}"
        if table.column_docstrings:
            notes = (f"{identifier(name)}:{compact(text)}" for name, text in table.column_docstrings.items())
            yield f".alter {_named(table)} column-docstrings ({', '.join(notes)})"
        yield from self._mappings(table)

    def _column_encodings(self, table: Table) -> Iterator[str]:
        for column, profile in table.column_encodings.items() if self.encodings else ():
            path = f"{identifier(table.name)}.[{single_quoted(column)}]"
            yield f".alter column {path} policy encoding type = '{profile}'"

    def _mappings(self, owner: Entity) -> Iterator[str]:
        for mapping in owner.mappings.values() if self.mappings else ():
            head = f".create-or-alter {_named(owner)} ingestion {mapping['kind']}"
            if isinstance(owner, ExternalTable):
                head = f".create {_named(owner)}"
            entries = compact(mapping["entries"]).replace("`", "\\u0060")
            name = single_quoted(mapping["name"])
            yield f"{head} mapping {name}\n```\n{entries}\n```"

    def _function(self, function: Function) -> str:
        properties = _with(_notes(function) | {"skipvalidation": "true", "view": function.is_view or None})
        definition = self._code(f"({function.parameters}) {{{function.body}}}")
        return f".create-or-alter function {properties}{identifier(function.name)}{definition}"

    def _view(self, view: View) -> str:
        properties = _with({"Folder": view.folder or None, "DocString": view.docstring or None})
        source = (
            f"{'materialized-view' if view.source in self.db.views else 'table'} {identifier(view.source)}"
        )
        closing = (
            "\n}" if "//" in view.query.rpartition("\n")[2] else " }"
        )  # a comment would swallow the brace
        body = f"{{ {self._code(view.query)}{closing}"
        return f".create-or-alter materialized-view {properties} {identifier(view.name)} on {source} {body}"

    def _external_table(self, table: ExternalTable) -> str:
        connections = table.connections if self.reveal else map(masked_connection, table.connections)
        parts = [
            f".create-or-alter {_named(table)}",
            table.columns and f"({schema_text(table.columns)})",
            f"kind = {table.kind}",
            table.sql_table and f"table = {identifier(table.sql_table)}",
            table.partitions and f"partition by ({table.partitions})",
            table.path_format and f"pathformat = ({table.path_format})",
            table.data_format and f"dataformat = {table.data_format}",
            f"({', '.join('h' + verbatim(connection) for connection in connections)})",
            _with(_notes(table) | table.options),
        ]
        return " ".join(str(part) for part in parts if part)

    def _export(self, export: Export) -> str:
        over = f"over ({', '.join(map(identifier, export.over))}) " if export.over else ""
        options = ", ".join(
            f"{name}=time({value})"
            if name in ("forcedLatency", "intervalBetweenRuns")
            else f"{name}={compact(value)}"
            for name, value in export.options.items()
        )
        target = f"to table {identifier(export.target)} with ({options})"
        return f".create-or-alter {_named(export)} {over}{target} <| {self._code(export.query)}"

    def _policies(self, entity: Entity, names: Iterable[str]) -> Iterator[str]:
        included = {"encoding": self.encodings}
        included |= dict.fromkeys(("row_level_security", "restricted_view_access"), self.security)
        for name in filter(entity.policies.get, names):
            policy, kind = entity.policies[name], POLICIES[name]
            if kind.script and included.get(name, True):
                text = kind.script(policy if self.reveal else concealed(policy))
                if name == "caching" and isinstance(entity, View):
                    text = text.replace(" = ", "=")
                yield f".alter {_named(entity)} policy {name} {text}"
