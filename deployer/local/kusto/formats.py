"""Turns ingested bytes into rows."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from deployer.local.kusto.errors import KustoError, NotRun
from deployer.local.kusto.model import Columns, Row
from deployer.local.kusto.scalars import coerce, member, stamp

_DELIMITERS = {"csv": ",", "tsv": "\t", "psv": "|", "scsv": ";", "sohsv": "\x01"}
# The kinds of mapping that each format takes.
FORMAT_KINDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_DELIMITERS, "tsve", "txt", "raw"), ("csv",)),
    **dict.fromkeys(("json", "multijson", "singlejson"), ("json",)),
    **dict.fromkeys(("avro", "apacheavro"), ("avro", "apacheavro")),
    **{name: (name,) for name in ("parquet", "orc", "sstream", "w3clogfile")},
}
_EPOCH_UNITS = {"Seconds": 1e6, "Milliseconds": 1e3, "Microseconds": 1, "Nanoseconds": 1e-3}
TRANSFORMS = (
    *(f"DateTimeFromUnix{unit}" for unit in _EPOCH_UNITS),
    *(
        "SourceLocation",
        "SourceLineNumber",
        "DropMappedFields",
        "PropertyBagArrayToDictionary",
        "BytesAsBase64",
    ),
)
_PATH_STEP = re.compile(r"""\.?\['([^']*)'\]|\.?\["([^"]*)"\]|\[(\d+)\]|\.([^.\[]+)""")
_SPACE = re.compile(r"\s*")


def read_records(data: bytes, data_format: str) -> list[Any]:
    if data_format not in FORMAT_KINDS:
        raise KustoError(f"'{data_format}' is not a data format.")
    if data_format not in (*_DELIMITERS, "txt", "raw") and FORMAT_KINDS[data_format] != ("json",):
        raise NotRun(f"the ingestion of {data_format} data")
    try:
        text = data.decode("utf-8-sig")
        if data_format in _DELIMITERS:
            lines = io.StringIO(text, newline="")
            return list(filter(None, csv.reader(lines, delimiter=_DELIMITERS[data_format], strict=True)))
        if data_format in ("txt", "raw"):
            return [[line] for line in text.splitlines()] if data_format == "txt" else [[text]]
        if data_format == "json":  # one record a line
            return [json.loads(line, parse_constant=str) for line in text.split("\n") if line.strip()]
        return list(_documents(text))
    except (ValueError, csv.Error) as error:
        raise KustoError(f"Stream has a malformed {data_format} format: {error}") from error


def unzip(data: bytes) -> bytes:
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise KustoError(f"Stream is not a valid gzip archive: {error}") from error


def _documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(parse_constant=str), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        yield from document if isinstance(document, list) else [document]


def to_rows(
    records: list[Any],
    schema: Columns,
    data_format: str,
    mapping: list[dict[str, Any]] | None,
    origin: str = "",
) -> list[Row]:
    """Without a mapping, fields go to columns by position, or by name for JSON."""
    if mapping:
        readers = {entry["column"]: _field_reader(entry["Properties"], origin) for entry in mapping}
    else:
        by_name = FORMAT_KINDS[data_format] == ("json",)
        readers = {name: _follow([name if by_name else index]) for index, name in enumerate(schema)}
    cells = [(readers.get(name, lambda *_: None), kind) for name, kind in schema.items()]
    return [
        [coerce(read(record, line), kind) for read, kind in cells] for line, record in enumerate(records, 1)
    ]


FieldReader = Callable[[Any, int], Any]


def _follow(steps: list[Any]) -> FieldReader:
    def read(value: Any, _line: int) -> Any:
        for step in steps:
            value = member(value, step)
        return value

    return read


def _field_reader(properties: dict[str, str], origin: str) -> FieldReader:
    transform = properties.get("Transform", "")
    if "ConstValue" in properties or transform == "SourceLocation":
        return lambda *_: properties.get("ConstValue", origin)
    if transform == "SourceLineNumber":
        return lambda _, line: line
    if "Ordinal" in properties:
        read = _follow([int(properties["Ordinal"])])
    elif "Path" not in properties:
        raise NotRun("a mapping with an entry that has neither a Path nor an Ordinal")
    else:
        steps = _PATH_STEP.findall(properties["Path"][1:])
        read = _follow(
            [int(index) if index else single or double or bare for single, double, index, bare in steps]
        )
    if not transform:
        return read
    if not transform.startswith("DateTimeFromUnix"):
        raise NotRun(f"the mapping transform {transform}")
    unit = _EPOCH_UNITS[transform.removeprefix("DateTimeFromUnix")]
    return lambda record, line: _from_epoch(read(record, line), unit)


def _from_epoch(amount: Any, microseconds: float) -> str | None:
    try:
        return stamp(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=float(amount) * microseconds))
    except (TypeError, ValueError, OverflowError):
        return None
