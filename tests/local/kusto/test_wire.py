import json

import pytest
from azure.kusto.data.exceptions import KustoApiError
from azure.kusto.data.response import KustoResponseDataSetV1, KustoResponseDataSetV2

from tests.local.kusto.test_scripts import furnished
from tests.support.shared import SHARED, needs_shared


def body(text):
    return json.dumps({"db": "Db", "csl": text}).encode()


@pytest.mark.parametrize(
    ("path", "parse"),
    [("/v1/rest/query", KustoResponseDataSetV1), ("/v2/rest/query", KustoResponseDataSetV2)],
)
def test_the_sdk_reads_a_query_reply(kusto, path, parse):
    _, reply = kusto.cluster.handle(path, {}, body("print true, datetime(2026-01-02), 1d, dynamic([1])"))
    parsed = parse(reply)
    flag, moment, length, items = parsed.primary_results[0][0].to_list()
    assert (flag, moment.day, length.days, items, parsed.errors_count) == (True, 2, 1, [1], 0)


def test_a_piped_command_adds_status_and_contents_tables(kusto):
    assert len(kusto.send(".show tables")[1]["Tables"]) == 1
    assert len(kusto.send(".show tables | count")[1]["Tables"]) == 4


def test_the_sdk_reads_an_error(kusto):
    error = KustoApiError(kusto.send(".drop table T")[1]).get_api_error()
    assert (error.code, error.permanent) == ("BadRequest_EntityNotFound", True)
    status, reply = kusto.send(".show tables", database="Absent")
    assert (status, reply["error"]["@type"]) == (404, "Kusto.Data.Exceptions.EntityNameDoesNotExistException")


@pytest.mark.parametrize("sent", [b"", b"[]", b'{"db": "Db"}', body("print 1"), body(".")])
def test_a_bad_request_is_a_400(kusto, sent):
    assert kusto.cluster.handle("/v1/rest/mgmt", {}, sent)[0] == 400


def test_a_read_only_request_changes_nothing(kusto):
    kusto.cluster.take_changed()
    assert kusto.send(".create table T (a:int)", {"X-MS-ReadOnly": "true"})[0] == 403
    assert kusto.send(".show tables", {"x-ms-readonly": "true"})[1]["Tables"][0]["Rows"] == []
    assert kusto.cluster.take_changed() == set()


@pytest.mark.parametrize(
    ("text", "writes"), [("// why\n.drop table T", True), (" . show tables", False), ("T | count", False)]
)
def test_is_write(kusto, text, writes):
    assert kusto.cluster.is_write("/v1/rest/mgmt", body(text)) is writes


def test_the_schema_is_withheld_until_it_is_later_than_a_version(kusto):
    [[text]] = kusto.rows(".show database Db schema as json")
    since = ".show database Db schema if_later_than 'v{MajorVersion}.{MinorVersion}' as json"
    since = since.format_map(json.loads(text)["Databases"]["Db"])
    assert kusto.rows(since) == []
    kusto.run(".create table T (a:int)")
    assert "System.Int32" in kusto.rows(since)[0][0]


@needs_shared
def test_result_columns_are_those_that_microsofts_parser_declares():
    lines = (SHARED / "services/kusto/recorded/command-result-schemas.tsv").read_text().splitlines()
    declared, kusto = dict(line.split("\t")[:2] for line in lines), furnished()
    for kind, text in {
        "ShowContinuousExports": "continuous-exports",
        "ShowDatabasePrincipals": "database Db principals",
        "ShowDatabaseSchemaAsCslScript": "database Db schema as csl script",
        "ShowDatabaseSchemaViolations": "database Db schema violations",
        "ShowDatabasesEntities": "databases entities with (resolveFunctionSchema=true)",
        "ShowEntityGroups": "entity_groups",
        "ShowExternalTables": "external tables",
        "ShowFunctions": "functions",
        "ShowIngestionFailures": "ingestion failures",
        "ShowMaterializedViews": "materialized-views",
        "ShowOperations": "operations",
        "ShowTableExtents": "table Out extents",
        "ShowTableIngestionMappings": "table Out ingestion mappings",
        "ShowTablePolicyUpdate": "table * policy update",
        "ShowTables": "tables",
        "ShowTablesDetails": "tables details",
    }.items():
        table = kusto.send(f".show {text}")[1]["Tables"][0]
        shown = ",".join("{ColumnName}:{ColumnType}".format_map(column) for column in table["Columns"])
        assert f"({shown})" == declared[kind].replace(" ", "")
        assert all(len(row) == len(table["Columns"]) for row in table["Rows"])
