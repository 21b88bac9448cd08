import pytest

LATEST = "Latest on table T { T | summarize arg_max(ts, *) by id }"


@pytest.fixture
def kusto(kusto):
    kusto.run(".create table T (id:string, ts:datetime, v:int)")
    return kusto


def view(kusto, name="Latest"):
    return kusto.run(f".show materialized-view {name}")[0]


def test_plain_create_fails_and_ifnotexists_ignores_a_new_definition(kusto):
    kusto.run(".create function F() { T }", ".create function ifnotexists F() { T | take 1 }")
    kusto.run(f".create materialized-view {LATEST}")
    kusto.run(".create ifnotexists materialized-view Latest on table T { T | summarize count() by v }")
    assert kusto.run(".show function F")[0]["Body"] == "{ T }"
    assert "arg_max" in view(kusto)["Query"]
    assert "already exists" in kusto.refusal(".create function F() { T }")
    assert "already exists" in kusto.refusal(f".create materialized-view {LATEST}")
    assert "already exists" in kusto.refusal(".create-or-alter function Latest() { T }")


@pytest.mark.parametrize(
    "body",
    [
        "Absent",
        "Absent() | take 1",
        "let x = Absent | take 1; x",
        "T | join kind=inner (Absent) on id",
        "T | lookup Absent on id",
        "T | where id in (Absent | project id)",
        "T | extend x = Absent(v)",
        "T | project Absent",
        "external_table('Absent')",
    ],
)
def test_a_function_may_name_what_is_absent_only_with_skipvalidation(kusto, body):
    assert "'Absent'" in kusto.refusal(f".create function F() {{ {body} }}")
    kusto.run(f".create function with (skipvalidation='true') F() {{ {body} }}")
    assert [row[:2] for row in kusto.rows(".show database Db schema violations")] == [["Function", "F"]]


@pytest.mark.parametrize(
    "definition",
    [
        "(Input:(a:long), N:long) { Input | take N }",
        "() { let Double = (X:long) { X * 2 }; T | extend w = Double(v) }",
        "() { database('Other').Absent | take 1 }",
        "() { union isfuzzy=true Absent, T }",
        "() { T | extend (a, b) = series_fit_line(v) | mv-apply a on (summarize count()) }",
        "() { now() }",
    ],
)
def test_names_that_need_no_stored_entity_are_accepted(kusto, definition):
    assert kusto.run(f".create function F{definition}")[0]["Name"] == "F"


def test_a_function_comes_back_respelled_with_its_secrets_masked(kusto):
    kusto.run(".create function with (view=true) F(a : double = 1.5, b : time = 14d) {\n print h@'key'\n}")
    head = '.create-or-alter function with (skipvalidation = "true", view = true) '
    head += "F(a:real=1.5, b:timespan=time(14.00:00:00))"
    assert kusto.script()[-1] == head + " {\n print h'******'\n}"
    assert kusto.script("with (ShowObfuscatedStrings=true)")[-1] == head + " {\n print h@'key'\n}"
    for read in (".show functions", ".show databases entities", ".show database Db schema as json"):
        assert "key" not in str(kusto.rows(read))


def test_backfill_is_for_creation_only(kusto):
    text = f".create-or-alter materialized-view with (backfill=true) {LATEST}"
    kusto.run(text)
    assert "Unsupported propery" in kusto.refusal(text)


def test_an_async_backfill_takes_its_time(kusto):
    kusto.cloud.seconds = 60
    [[operation]] = kusto.rows(f".create async ifnotexists materialized-view with (backfill=true) {LATEST}")
    assert kusto.rows(f".show operations {operation} | project State") == [["InProgress"]]
    assert "backfill" in kusto.refusal("Latest | count")
    kusto.cloud.wait(seconds=60)
    assert kusto.rows(f".show operations {operation} | project State") == [["Completed"]]
    assert kusto.rows(".show operations | project State") == [["InProgress"], ["Completed"]]


def test_a_new_source_column_disables_a_star_view_until_it_is_altered_and_enabled(kusto):
    kusto.run(f".create materialized-view {LATEST}")
    assert "already enabled" in kusto.refusal(".enable materialized-view Latest")
    kusto.run(".alter-merge table T (w:int)")
    assert "already disabled" in kusto.refusal(".disable materialized-view Latest")
    kusto.run(".enable materialized-view Latest")
    assert not view(kusto)["IsEnabled"]
    kusto.run(f".alter materialized-view {LATEST}", ".enable materialized-view Latest")
    assert view(kusto)["IsEnabled"]


def test_auto_update_carries_added_and_dropped_columns_into_the_view(kusto):
    kusto.run(f".create materialized-view with (autoUpdateSchema=true) {LATEST}")
    kusto.run(".create materialized-view Sums on table T { T | summarize sum(v) by id }")
    kusto.run(".alter-merge table T (w:real)")
    assert view(kusto, "Sums")["IsEnabled"]
    kusto.run(".drop column T.v")
    assert (
        kusto.run(".show materialized-view Latest cslschema")[0]["Schema"] == "id:string,ts:datetime,w:real"
    )
    assert (view(kusto)["IsEnabled"], view(kusto, "Sums")["IsEnabled"]) == (1, 0)


@pytest.mark.parametrize(
    ("query", "cause"),
    [("summarize n=count() by v", "group by"), ("summarize n=avg(v) by id", "type"), ("take 1", "summarize")],
)
def test_what_an_alter_cannot_change(kusto, query, cause):
    kusto.run(".create materialized-view V on table T { T | summarize n=count() by id }")
    kusto.run(".alter materialized-view V on table T { T | where v > 1 | summarize n=count(), max(v) by id }")
    assert cause in kusto.refusal(f".alter materialized-view V on table T {{ T | {query} }}")


@pytest.mark.parametrize(
    "policy",
    ["ingestiontime false", "restricted_view_access true", """retention '{"SoftDeletePeriod":"00:00:00"}'"""],
)
def test_a_source_must_be_able_to_feed_a_view(kusto, policy):
    kusto.run(f".alter table T policy {policy}")
    assert "cannot be the source" in kusto.refusal(f".create materialized-view {LATEST}")


def test_a_view_on_a_view_needs_take_any(kusto):
    kusto.run(f".create materialized-view {LATEST}")
    kusto.run(".create materialized-view Once on table T { T | summarize take_any(*) by id }")
    child = ".create materialized-view V on materialized-view {0} {{ {0} | summarize count() by v }}"
    assert "take_any(*)" in kusto.refusal(child.format("Latest"))
    kusto.run(child.format("Once"))
    assert "source of materialized view 'V'" in kusto.refusal(".drop materialized-view Once")


def test_a_source_stays_until_its_views_go_or_follow(kusto):
    kusto.run(f".create materialized-view {LATEST}")
    assert "source of" in kusto.refusal(".drop table T")
    assert "source of" in kusto.refusal(".rename table T to U")
    kusto.run(".rename table T to ['U 2'] with (updateMaterializedViews=true)")
    assert view(kusto)["Query"] == "['U 2'] | summarize arg_max(ts, *) by id"
    assert kusto.rows(".show database Db schema violations") == []
    kusto.run(".drop materialized-view Latest", ".drop table ['U 2']")
