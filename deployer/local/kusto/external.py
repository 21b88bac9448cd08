"""External tables and continuous exports. They are definitions only: no storage is read or written."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from deployer.local.kusto.commands import Call, command, is_set, only
from deployer.local.kusto.errors import KustoError
from deployer.local.kusto.formats import FORMAT_KINDS
from deployer.local.kusto.identities import allowed_identity, identity_in
from deployer.local.kusto.model import Database, Export, ExternalTable, Row
from deployer.local.kusto.query import output_columns
from deployer.local.kusto.reader import Reader
from deployer.local.kusto.references import uses
from deployer.local.kusto.results import Result, columns, row
from deployer.local.kusto.scalars import coerce, compact, length_of, stamp
from deployer.local.kusto.spelling import masked, masked_connection

_TABLES = columns(
    "TableName TableType Folder DocString Properties ConnectionStrings:dynamic Partitions:dynamic PathFormat"
)
_EXPORTS = columns(
    "Name ExternalTableName Query ForcedLatency:timespan IntervalBetweenRuns:timespan CursorScopedTables "
    "ExportProperties LastRunTime:datetime StartCursor IsDisabled:bool LastRunResult ExportedTo:datetime "
    "IsRunning:bool"
)
_FILES = {"Compressed": False, "CompressionType": None, "FileExtension": None, "IncludeHeaders": "None"}
_FILES |= {"Encoding": None, "NamePrefix": None}
# The options that each kind of external table keeps, with their defaults.
OPTIONS: dict[str, dict[str, Any]] = {
    "storage": _FILES,
    "delta": _FILES | {"AutoUpdateSchema": False},
    "sql": {"FireTriggers": False, "CreateIfNotExists": False, "PrimaryKey": None, "SqlDialect": None},
}
_TRIAL_OPTIONS = ("sampleuris", "filespreview", "validatenotempty", "dryrun")
_EXPORT_OPTIONS = {
    "forcedLatency": ("timespan", "00:00:00"),
    "intervalBetweenRuns": ("timespan", None),
    "sizeLimit": ("long", 104_857_600),
    "distributed": ("bool", True),
    "distribution": ("string", None),
    "distributionKind": ("string", None),
    "parquetRowGroupSize": ("long", None),
    "managedIdentity": ("string", None),
}


def _after(reader: Reader, *words: str) -> bool:
    """Reads the words, if the first is here."""
    if not reader.accept(words[0]):
        return False
    for word in words[1:]:
        reader.expect(word)
    return True


def _read_table(reader: Reader, name: str) -> ExternalTable:
    schema = reader.schema() if reader.peek() == "(" else {}
    if not _after(reader, "kind", "="):
        raise reader.expected("'kind'")
    kind = reader.expect(*OPTIONS, "blob", "adl")
    table = ExternalTable(
        name=name, columns=schema, kind=kind if kind in OPTIONS else "storage", connections=[]
    )
    if table.kind == "sql" and _after(reader, "table", "="):
        table.sql_table = reader.name()
    if table.kind == "storage":
        table.partitions = reader.group().strip() if _after(reader, "partition", "by") else ""
        table.path_format = reader.group().strip() if _after(reader, "pathformat", "=") else ""
        table.data_format = reader.keyword().lower() if _after(reader, "dataformat", "=") else ""
        if table.data_format not in FORMAT_KINDS:
            raise reader.expected("a data format")
    table.connections = reader.listed(reader.string)
    if not table.connections or not (schema or table.kind == "delta"):
        raise KustoError("An external table needs a schema and a connection string.")
    return table


@command("create|alter|create-or-alter external table _")
def _define_table(call: Call) -> Result:
    db, table = call.db, _read_table(call.reader, call.name)
    known = {name.lower(): name for name in OPTIONS[table.kind]}
    properties = call.last_properties("folder", "docstring", *known, *_TRIAL_OPTIONS)
    table.options = {name: properties[key] for key, name in known.items() if key in properties}
    table.describe(properties)
    existing = db.external_tables[call.name] if call.verb == "alter" else db.external_tables.get(call.name)
    db.claim(call.name, db.tables, *([db.external_tables] if call.verb == "create" else []))
    for identity in filter(None, map(identity_in, table.connections)):
        allowed_identity(call.request.host, db, identity, "ExternalTable")
    if existing:
        table.policies, table.roles, table.mappings = existing.policies, existing.roles, existing.mappings
    if not is_set(properties, "dryrun"):
        db.external_tables.add(table)
    return _tables([table])


@command("alter external table _ folder|docstring")
def _alter_note(call: Call) -> Result:
    call.set_note()
    return _show_tables(call)


@command("drop external table _")
def _drop_table(call: Call) -> Result:
    return _tables(call.db.external_tables.drop([call.name], if_exists=call.if_exists()))


@command("show external table _", "show external tables")
def _show_tables(call: Call) -> Result:
    tables = call.db.external_tables
    return _tables([tables[call.name]] if call.name else tables.values())


def _tables(tables: Iterable[ExternalTable]) -> Result:
    def described(table: ExternalTable) -> Row:
        connections = [masked_connection(connection) for connection in table.connections]
        if table.kind == "sql":
            target = {"TargetEntityName": table.sql_table, "TargetEntityConnectionString": connections[0]}
        else:
            target = {"Format": (table.data_format or "parquet").capitalize()}
        properties = compact(target | OPTIONS[table.kind] | table.options)
        kind = "Blob" if table.kind == "storage" else table.kind.capitalize()
        partitions = table.partitions or None
        return [
            table.name,
            kind,
            table.folder,
            table.docstring,
            properties,
            connections,
            partitions,
            table.path_format,
        ]

    return Result(_TABLES, map(described, tables))


def check_export(db: Database, export: Export, call: Call) -> None:
    target = db.external_tables[export.target]
    db.tables.require(export.over)
    output = output_columns(db, export.query, call.request.now)
    if not export.over and any(name in db.views for name in uses(export.query).entities):
        raise KustoError("Continuous export from a materialized view is not supported.")
    known = output and target.columns and all(output.values())
    if known and sorted((output or {}).values()) != sorted(target.columns.values()):
        raise KustoError(f"The query's schema does not match that of external table '{target.name}'.")
    if identity := export.options.get("managedIdentity"):
        allowed_identity(call.request.host, db, identity, "AutomatedFlows")
    elif any(connection.lower().endswith(";impersonate") for connection in target.connections):
        raise KustoError("A continuous export to a table that uses impersonation needs a managedIdentity.")


@command("create-or-alter continuous-export _")
def _define_export(call: Call) -> Result:
    reader, db = call.reader, call.db
    over = reader.listed(reader.name) if reader.accept("over") else []
    if not _after(reader, "to", "table"):
        raise reader.expected("'to table'")
    target = reader.name()
    properties = only(reader.properties(), "isdisabled", *map(str.lower, _EXPORT_OPTIONS))
    reader.expect("<|")
    given = {
        name: (properties.get(name.lower(), default), kind)
        for name, (kind, default) in _EXPORT_OPTIONS.items()
    }
    options = {name: coerce(value, kind) for name, (value, kind) in given.items() if value is not None}
    if None in options.values() or length_of(options.get("intervalBetweenRuns", "0s")) < timedelta(minutes=1):
        raise KustoError(
            "A continuous export needs valid properties and an intervalBetweenRuns of at least 1m."
        )
    started = db.exports[call.name].started if call.name in db.exports else stamp(call.request.now)
    query = reader.rest().strip().removesuffix(";")
    export = Export(name=call.name, over=over, target=target, query=query, options=options, started=started)
    export.enabled = not is_set(properties, "isdisabled")
    check_export(db, export, call)
    return _exports(db, [db.exports.add(export)])


@command("enable|disable continuous-export _")
def _switch_export(call: Call) -> Result:
    call.reader.end()
    call.db.exports[call.name].enabled = call.verb == "enable"
    return _show_exports(call)


@command("drop continuous-export _")
def _drop_export(call: Call) -> Result:
    call.db.exports.drop([call.name], if_exists=call.if_exists())
    return _exports(call.db, call.db.exports.values())


@command("show continuous-export _", "show continuous-exports")
def _show_exports(call: Call) -> Result:
    exports = call.db.exports
    return _exports(call.db, [exports[call.name]] if call.name else exports.values())


def _exports(db: Database, exports: Iterable[Export]) -> Result:
    def described(export: Export) -> Row:
        options = {name[0].upper() + name[1:]: value for name, value in export.options.items()}
        scoped = export.over or [name for name in uses(export.query).entities if name in db.tables]
        return row(
            _EXPORTS,
            Name=export.name,
            ExternalTableName=export.target,
            Query=masked(export.query),
            ForcedLatency=options.pop("ForcedLatency"),
            IntervalBetweenRuns=options.pop("IntervalBetweenRuns"),
            CursorScopedTables=compact([f"['{db.name}'].['{name}']" for name in scoped]),
            ExportProperties=compact(options),
            StartCursor=export.started,
            IsDisabled=not export.enabled,
            IsRunning=False,
        )

    return Result(_EXPORTS, map(described, exports))
