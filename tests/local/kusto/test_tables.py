import pytest


@pytest.fixture
def kusto(kusto):
    kusto.run(".create table T (a:int, b:string) with (folder='f', docstring='d')")
    kusto.run(".ingest inline into table T <|\n1,x\n2,y")
    return kusto


def schema(kusto, table="T"):
    return kusto.run(f".show table {table} cslschema")[0]["Schema"]


def test_create_of_an_existing_table_succeeds_and_changes_nothing(kusto):
    kusto.run(".create table T (z:real) with (folder='other')", ".create tables T (y:int), U (c:time)")
    assert kusto.script() == [
        '.create-merge table T (a:int, b:string) with (folder = "f", docstring = "d") ',
        ".create-merge table U (c:timespan) ",
    ]


def test_create_merge_appends_at_the_end_and_never_drops(kusto):
    kusto.run(".create-merge table T (lead:double, a:int, ['time']:date)")
    assert schema(kusto) == "a:int,b:string,lead:real,['time']:datetime"
    assert kusto.rows("T | take 1") == [[1, "x", None, None]]


@pytest.mark.parametrize("verb", ["create-merge", "alter-merge", "alter"])
def test_a_type_cannot_change_with_the_table(kusto, verb):
    assert "type of column 'a'" in kusto.refusal(f".{verb} table T (c:int, a:long)")
    assert schema(kusto) == "a:int,b:string"


def test_alter_reorders_with_the_values_and_overwrites_folder_and_docstring(kusto):
    kusto.run(".alter table T (b:string, c:string, a:int)")
    assert kusto.rows("T") == [["x", "", 1], ["y", "", 2]]
    assert kusto.rows(".show tables") == [["T", "Db", None, None]]


@pytest.mark.parametrize(
    "losing",
    [".alter table T (b:string)", ".drop column T.a", ".drop table T columns (a)"],
)
def test_a_dropped_column_comes_back_empty(kusto, losing):
    kusto.run(losing, ".alter-merge table T (a:int)")
    assert kusto.rows("T") == [["x", None], ["y", None]]


def test_retyping_loses_the_values_for_good(kusto):
    kusto.run(".alter column T.a type=long", ".alter column Db.T.a type=int")
    assert kusto.rows("T | project a") == [[None], [None]]


def test_renames_keep_values_and_column_notes(kusto):
    kusto.run(
        ".alter table T column-docstrings (a:'note')", ".rename column T.a to n", ".rename table T to U"
    )
    kusto.run(".rename columns b = U.n, n = U.b")
    assert kusto.run("U | take 1") == [{"b": 1, "n": "x"}]
    assert '.alter table U column-docstrings (b:"note")' in kusto.script()
    assert "only swap" in kusto.refusal(".rename columns c = U.n")


def test_tables_swap_in_one_rename_or_not_at_all(kusto):
    kusto.run(".create table U (u:int)", ".rename tables T=U, U=T, V=Absent ifexists")
    assert (schema(kusto), schema(kusto, "U")) == ("u:int", "a:int,b:string")
    assert "not found" in kusto.refusal(".rename tables V=T, W=Absent")
    assert "already exists" in kusto.refusal(".rename table T to U")
    assert schema(kusto) == "u:int"


def test_alter_of_column_docstrings_clears_those_not_listed(kusto):
    kusto.run(".alter table T column-docstrings (a:'1')", ".alter-merge table T column-docstrings (b:'2')")
    assert '.alter table T column-docstrings (a:"1", b:"2")' in kusto.script()
    kusto.run(".alter table T column-docstrings (b:'3')")
    assert '.alter table T column-docstrings (b:"3")' in kusto.script()


def test_drop_takes_all_the_tables_or_none(kusto):
    assert "not found" in kusto.refusal(".drop tables (T, Absent)")
    assert kusto.rows("T | count") == [[2]]
    assert kusto.rows(".drop tables (T, Absent) ifexists") == []


@pytest.mark.parametrize(
    "text",
    [
        ".create table U (time:datetime)",
        ".create table where (a:int)",
        ".create table U (a:integer)",
        ".create table U (a:int, a:int)",
        ".create table ['a/b'] (a:int)",
        ".create table U (a:int) with (colour='red')",
        ".create table U (a:int) and more",
        ".drop table T please",
        ".alter table T (a:int) with (folder='unclosed)",
    ],
)
def test_a_malformed_command_changes_nothing(kusto, text):
    before = kusto.script()
    kusto.refusal(text)
    assert kusto.script() == before


@pytest.mark.parametrize(
    "spelling",
    [
        """'[{"column":"a","Properties":{"Ordinal":"0"}}]'""",
        """'[{"Name":"a","CsvDataType":null,"Ordinal":0,"ConstValue":null}]'""",
        """'[{"Column":"a",' '"ordinal":0}]'""",
        """"[{'column':'a','Properties':{'Ordinal':'0'},}]" """,
    ],
)
def test_every_spelling_of_a_mapping_comes_back_as_one(kusto, spelling):
    create = f".create table T ingestion csv mapping 'm' {spelling}"
    assert kusto.run(create)[0]["Mapping"] == '[{"Properties":{"Ordinal":"0"},"column":"a","datatype":""}]'
    assert "already exists" in kusto.refusal(create)
    assert "'Absent' of kind 'Table'" in kusto.refusal(create.replace("table T", "table Absent"))


def test_a_mapping_serves_only_formats_of_its_kind(kusto):
    kusto.run(""".create database Db ingestion json mapping 'm' '[{"column":"a","path":"$.a"}]'""")
    assert kusto.cluster.has_mapping("db", "T", "m", "MULTIJSON")
    assert not kusto.cluster.has_mapping("db", "T", "m", "CSV")
    kusto.run(".drop database Db ingestion json mapping 'm'")
    assert not kusto.cluster.has_mapping("db", "T", "m")
