"""Every policy as data: where it applies, its fields with their defaults, and how it is written."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from deployer.local.kusto.errors import KustoError
from deployer.local.kusto.policy_fields import (
    OMITTED,
    REQUIRED,
    Convert,
    choice,
    each,
    flag,
    moment,
    period,
    real,
    record,
    text,
    whole,
    within,
)
from deployer.local.kusto.reader import Reader, lower_keys, read_json
from deployer.local.kusto.scalars import compact
from deployer.local.kusto.spelling import double_quoted, identifier, verbatim

UNLIMITED = "365000.00:00:00"
_KEY_KINDS = ("Unknown", "Hash", "UniformRange")
_ASSIGNMENTS = ("Default", "Uniform", "ByPartition")
_KEY_PROPERTIES = {
    "Hash": record(
        {
            "Function": (choice("XxHash64"), REQUIRED),
            "MaxPartitionCount": (within(whole, 2, 2048), REQUIRED),
            "Seed": (whole, 1),
            "PartitionAssignmentMode": (choice(*_ASSIGNMENTS), "Default"),
        }
    ),
    "UniformRange": record(
        {
            "Reference": (moment, REQUIRED),
            "RangeSize": (period, REQUIRED),
            "OverrideCreationTime": (flag, False),
        }
    ),
}


def _partition_key(value: Any) -> Any:
    kind = choice(*_KEY_KINDS)(lower_keys(value).get("kind"))
    if kind not in _KEY_PROPERTIES:
        raise KustoError("Invalid policy: a partition key's Kind must be Hash or UniformRange.")
    fields = {"ColumnName": (text, REQUIRED), "Kind": (lambda _: kind, REQUIRED)}
    return record(fields | {"Properties": (_KEY_PROPERTIES[kind], REQUIRED)})(value)


def _partitioning_script(policy: dict[str, Any]) -> str:
    """The script has the kinds of key as numbers, where `.show policy` has names."""
    keys = [key | {"Kind": _KEY_KINDS.index(key["Kind"])} for key in policy["PartitionKeys"]]
    return _escaped(policy | {"PartitionKeys": keys})


def _json(reader: Reader) -> Any:
    return read_json(reader.string())


def _escaped(policy: Any) -> str:
    return double_quoted(compact(policy))


def _assigned(reader: Reader, kind: str) -> Any:
    reader.expect("=")
    return reader.typed(kind)


def _retention_changes(reader: Reader) -> Any:
    if reader.token.kind == "string":
        return _json(reader)
    changes = {"SoftDeletePeriod": _assigned(reader, "timespan")} if reader.accept("softdelete") else {}
    if not changes or reader.peek() == "recoverability":
        reader.expect("recoverability")
        reader.expect("=")
        changes["Recoverability"] = reader.expect("enabled", "disabled")
    return changes


def caching_policy(data: str, index: str) -> dict[str, Any]:
    return {"DataHotSpan": {"Value": data}, "IndexHotSpan": {"Value": index}}


def _caching(reader: Reader) -> Any:
    both = reader.expect("hot", "hotdata") == "hot"
    data = index = _assigned(reader, "timespan")
    if not both:
        reader.expect("hotindex")
        index = _assigned(reader, "timespan")
    windows = []
    while reader.accept(",") or reader.peek() == "hot_window":
        reader.expect("hot_window")
        least, _, most = _assigned(reader, "datetime"), reader.expect(".."), reader.typed("datetime")
        windows.append({"MinValue": f"{moment(least)}Z", "MaxValue": f"{moment(most)}Z"})
    return caching_policy(data, index) | ({"HotWindows": windows} if windows else {})


def _caching_script(policy: dict[str, Any]) -> str:
    data, index = policy["DataHotSpan"]["Value"], policy["IndexHotSpan"]["Value"]
    window = ", hot_window = datetime({MinValue}) .. datetime({MaxValue})"
    windows = "".join(map(window.format_map, policy.get("HotWindows", ())))
    if windows and data == index:  # the only form in which the docs have windows
        return f"hot = time({data}){windows}"
    return f"hotdata = time({data}) hotindex = time({index}){windows}"


def _streaming(reader: Reader) -> Any:
    switch = reader.accept("enable", "disable")
    return {"IsEnabled": switch == "enable"} if switch else _json(reader)


def _row_level_security(reader: Reader) -> Any:
    enabled = reader.expect("enable", "disable") == "enable"
    reader.properties()
    return {"IsEnabled": enabled, "Query": reader.string()}


def _row_order(reader: Reader) -> Any:
    return reader.listed(lambda: {"ColumnName": reader.name(), "Direction": reader.expect("asc", "desc")})


def _row_order_script(keys: list[dict[str, str]]) -> str:
    return "(" + ", ".join(f"{identifier(key['ColumnName'])} {key['Direction']}" for key in keys) + ")"


def _mirroring(reader: Reader) -> Any:
    if reader.token.kind == "string":
        return _json(reader)
    policy = {}
    if reader.accept("partition"):
        reader.expect("by")
        policy["Partitions"] = reader.group().strip()
    if reader.accept("kind"):
        reader.expect("=")
        reader.expect("delta")
    if reader.accept("dataformat"):
        reader.expect("=")
        reader.expect("parquet")
    return policy | reader.properties()


def _mirroring_script(policy: dict[str, Any]) -> str:
    partitions = f"partition by ({policy['Partitions']}) " if policy["Partitions"] else ""
    options = [
        f"{name}={compact(policy[name])}" for name in ("IsEnabled", "Backfill", "TargetLatencyInMinutes")
    ]
    if policy["EffectiveDateTime"]:
        options.append(f"EffectiveDateTime=datetime({policy['EffectiveDateTime']})")
    return f"{partitions}kind=delta with ({', '.join(options)})"


def _merge_fields(old: dict[str, Any], changes: Any) -> Any:
    return lower_keys(old) | lower_keys(changes)


def _append(old: list[Any], added: Any) -> Any:
    return [*old, *added] if isinstance(added, list) else added


@dataclass(frozen=True)
class PolicyKind:
    title: str
    applies_to: tuple[str, ...]
    normalise: Convert = field(default=lambda policy: policy)
    read: Callable[[Reader], Any] = _json
    read_changes: Callable[[Reader], Any] | None = None  # if `.alter-merge` has a grammar of its own
    merge: Callable[[Any, Any], Any] | None = _merge_fields  # None if there is no `.alter-merge`
    script: Callable[[Any], str] | None = _escaped  # None if the schema script leaves it out
    has_wildcard: bool = True  # `.show table * policy ...`
    has_plural: bool = False  # `.alter tables (...) policy ...`


def _switch(title: str) -> PolicyKind:
    return PolicyKind(
        title,
        ("table",),
        read=lambda reader: {"IsEnabled": reader.typed("bool")},
        merge=None,
        script=lambda policy: compact(policy["IsEnabled"]),
        has_plural=True,
    )


_STORES = ("database", "table", "materialized-view")
_WINDOW = record({"MinValue": (moment, REQUIRED), "MaxValue": (moment, REQUIRED)})
_LOOKBACK = record(
    {"Kind": (choice("Default", "All", "HotCache", "Custom"), "Default"), "CustomPeriod": (period, None)}
)

POLICIES = {
    "retention": PolicyKind(
        "RetentionPolicy",
        _STORES,
        record(
            {
                "SoftDeletePeriod": (within(period, "0s", "10675199d"), UNLIMITED),
                "Recoverability": (choice("Enabled", "Disabled"), "Enabled"),
            }
        ),
        read_changes=_retention_changes,
        script=lambda policy: verbatim(compact(policy)),
        has_plural=True,
    ),
    "caching": PolicyKind(
        "CachingPolicy", _STORES, read=_caching, merge=None, script=_caching_script, has_plural=True
    ),
    "streamingingestion": PolicyKind(
        "StreamingIngestionPolicy",
        ("database", "table"),
        record(
            {
                "IsEnabled": (flag, False),
                "HintAllocatedRate": (real, None),
                "NumberOfRowStores": (whole, None),
                "SealIntervalLimit": (period, None),
                "SealThresholdBytes": (whole, None),
                "UsageTags": (each(text), []),
                "IsMaintenanceActive": (flag, False),
            }
        ),
        read=_streaming,
        has_wildcard=False,
    ),
    "ingestionbatching": PolicyKind(
        "IngestionBatchingPolicy",
        ("database", "table"),
        record(
            {
                "MaximumBatchingTimeSpan": (within(period, "10s", "30m"), "00:05:00"),
                "MaximumNumberOfItems": (within(whole, 1, 25_000), 500),
                "MaximumRawDataSizeMB": (within(whole, 100, 4096), 1024),
            }
        ),
        has_plural=True,
    ),
    "merge": PolicyKind(
        "ExtentsMergePolicy",
        _STORES,
        record(
            {
                "RowCountUpperBoundForMerge": (whole, 16_000_000),
                "OriginalSizeMBUpperBoundForMerge": (whole, 30_000),
                "MaxExtentsToMerge": (whole, 100),
                "MaxRangeInHours": (whole, 24),
                "AllowRebuild": (flag, True),
                "AllowMerge": (flag, True),
                "Lookback": (_LOOKBACK, _LOOKBACK({})),
            }
        ),
        has_plural=True,
    ),
    "sharding": PolicyKind(
        "ShardingPolicy",
        ("database", "table"),
        record(
            {
                **dict.fromkeys(
                    ("MaxRowCount", "MaxExtentSizeInMb", "MaxOriginalSizeInMb"), (whole, OMITTED)
                ),
                "ShardEngineMaxRowCount": (whole, 1_048_576),
                "ShardEngineMaxExtentSizeInMb": (whole, 8192),
                "ShardEngineMaxOriginalSizeInMb": (whole, 3072),
            }
        ),
    ),
    "partitioning": PolicyKind(
        "PartitioningPolicy",
        ("table", "materialized-view"),
        record(
            {
                "PartitionKeys": (each(_partition_key), REQUIRED),
                "EffectiveDateTime": (moment, None),
                "MinRowCountPerOperation": (whole, 0),
                "MaxRowCountPerOperation": (whole, 0),
                "MaxOriginalSizePerOperation": (whole, 0),
            }
        ),
        script=_partitioning_script,
    ),
    "encoding": PolicyKind("EncodingPolicy", ("database", "table"), has_wildcard=False),
    "extent_tags_retention": PolicyKind(
        "ExtentTagsRetentionPolicy",
        ("database", "table"),
        each(record({"TagPrefix": (text, REQUIRED), "RetentionPeriod": (period, REQUIRED)})),
        merge=None,
    ),
    "auto_delete": PolicyKind(
        "AutoDeletePolicy",
        ("table",),
        record({"ExpiryDate": (moment, REQUIRED), "DeleteIfNotEmpty": (flag, False)}),
        merge=None,
        has_wildcard=False,
    ),
    "ingestiontime": _switch("IngestionTimePolicy"),
    "restricted_view_access": _switch("RestrictedViewAccessPolicy"),
    "row_level_security": PolicyKind(
        "RowLevelSecurityPolicy",
        ("table", "materialized-view", "external table"),
        read=_row_level_security,
        merge=None,
        script=lambda policy: (
            f"{'enable' if policy['IsEnabled'] else 'disable'} {double_quoted(policy['Query'])}"
        ),
    ),
    "roworder": PolicyKind(
        "RowOrderPolicy",
        ("table",),
        read=_row_order,
        merge=lambda old, new: list({key["ColumnName"]: key for key in [*old, *new]}.values()),
        script=_row_order_script,
        has_plural=True,
    ),
    "mirroring": PolicyKind(
        "MirroringPolicy",
        ("table",),
        record(
            {
                "Format": (choice("parquet"), "parquet"),
                "IsEnabled": (flag, True),
                "Partitions": (text, None),
                "PathFormat": (text, None),
                "Backfill": (flag, False),
                "EffectiveDateTime": (moment, None),
                "TargetLatencyInMinutes": (within(whole, 5, 180), 180),
            }
        ),
        read=_mirroring,
        script=_mirroring_script,
    ),
    "query_acceleration": PolicyKind(
        "QueryAccelerationPolicy",
        ("external table",),
        record(
            {
                "IsEnabled": (flag, REQUIRED),
                "Hot": (within(period, "1d", "10675199d"), REQUIRED),
                "HotWindows": (each(_WINDOW), []),
                "MaxAge": (within(period, "1m", "10675199d"), None),
                "ManagedIdentity": (text, None),
                "HotDateTimeColumn": (text, None),
            }
        ),
        script=None,
    ),
    "managed_identity": PolicyKind(
        "ManagedIdentityPolicy",
        ("database",),
        each(record({"ObjectId": (text, REQUIRED), "AllowedUsages": (text, REQUIRED)})),
        merge=_append,
        script=None,
    ),
    "update": PolicyKind(
        "UpdatePolicy",
        ("table",),
        each(
            record(
                {
                    "IsEnabled": (flag, False),
                    "Source": (text, REQUIRED),
                    "SourceIsWildCard": (flag, OMITTED),
                    "Query": (text, REQUIRED),
                    "IsTransactional": (flag, False),
                    "PropagateIngestionProperties": (flag, False),
                    "ManagedIdentity": (text, None),
                }
            )
        ),
        merge=_append,
    ),
}
