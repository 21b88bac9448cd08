"""Tabular results, and the two frames that carry them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from deployer.local.kusto.model import Columns, Row
from deployer.local.kusto.scalars import DOTNET_TYPES


@dataclass
class Result:
    columns: Columns
    rows: Iterable[Row]  # lazy where it is long, since a script throws its commands' results away
    piped: bool = False


def columns(spec: str) -> Columns:
    """Reads `Name Count:long`, in which a column without a type is a string."""
    return {name: kind or "string" for name, _, kind in (word.partition(":") for word in spec.split())}


def row(schema: Columns, **values: Any) -> Row:
    """A row in which the columns not named are empty."""
    return [values.get(name, "" if kind == "string" else None) for name, kind in schema.items()]


NO_ID = "00000000-0000-0000-0000-000000000000"
_PROPERTIES = columns("Value")
_STATUS = columns(
    "Timestamp:datetime Severity:int SeverityName StatusCode:int StatusDescription Count:int RequestId:guid "
    "ActivityId:guid SubActivityId:guid ClientActivityId"
)
_CONTENTS = columns("Ordinal:long Kind Name Id PrettyName")
_COMPLETION = columns("Timestamp:datetime ClientRequestId Level:int LevelName StatusCode:int Payload")
_SUCCESS = "Query completed successfully"


def v1_reply(result: Result, now: str) -> dict[str, Any]:
    """A command's reply is one table. A query, or a command piped into one, adds status and contents."""
    results = [result]
    if result.piped:
        status = row(_STATUS, Timestamp=now, Severity=4, SeverityName="Info", StatusDescription=_SUCCESS)
        parts = {"QueryResult": "PrimaryResult", "QueryProperties": "@ExtendedProperties"}
        parts["QueryStatus"] = "QueryStatus"
        contents = [[i, kind, name, NO_ID, ""] for i, (kind, name) in enumerate(parts.items())]
        results += [Result(_PROPERTIES, []), Result(_STATUS, [status]), Result(_CONTENTS, contents)]
    return {"Tables": [_v1_table(f"Table_{index}", part) for index, part in enumerate(results)]}


def _v1_table(name: str, result: Result) -> dict[str, Any]:
    rows = list(result.rows)
    if "bool" in result.columns.values():  # an SByte: 0 or 1
        flags = [kind == "bool" for kind in result.columns.values()]
        rows = [
            [
                int(cell) if flag and cell is not None else cell
                for flag, cell in zip(flags, cells, strict=True)
            ]
            for cells in rows
        ]
    described = [
        {"ColumnName": column, "DataType": DOTNET_TYPES[kind], "ColumnType": kind}
        for column, kind in result.columns.items()
    ]
    return {"TableName": name, "Columns": described, "Rows": rows}


def v2_reply(result: Result, now: str) -> list[dict[str, Any]]:
    completion = row(_COMPLETION, Timestamp=now, Level=4, LevelName="Info", StatusCode=0, Payload=_SUCCESS)
    parts = {"PrimaryResult": result, "QueryCompletionInformation": Result(_COMPLETION, [completion])}
    tables = [
        {
            "FrameType": "DataTable",
            "TableId": index,
            "TableKind": kind,
            "TableName": kind,
            "Columns": [{"ColumnName": name, "ColumnType": type_} for name, type_ in part.columns.items()],
            "Rows": list(part.rows),
        }
        for index, (kind, part) in enumerate(parts.items())
    ]
    return [
        {"FrameType": "DataSetHeader", "IsProgressive": False, "Version": "v2.0"},
        *tables,
        {"FrameType": "DataSetCompletion", "HasErrors": False, "Cancelled": False},
    ]
