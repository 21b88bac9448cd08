"""The rules of each resource type."""

import pytest

from tests.local.client import (
    ACCOUNT,
    BODIES,
    CLUSTER,
    CONTAINER,
    DATABASE,
    GROUP,
    HUB,
    IDENTITY,
    NAMESPACE,
    PERSON,
    SUBSCRIPTION,
    WORKSPACE,
    error_of,
)

SETTINGS = f"{CLUSTER}/providers/Microsoft.Insights/diagnosticSettings"
ASSIGNMENTS = "providers/Microsoft.Authorization/roleAssignments"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (GROUP, "dot."),
        (NAMESPACE, "short"),
        (HUB, "hub-"),
        (ACCOUNT, "Upper"),
        (CONTAINER, "a--b"),
        (CLUSTER, "c" * 23),
        (WORKSPACE, "a_b_c"),
    ],
)
def test_a_bad_name_is_refused(arm, path, name):
    arm.make(path)
    response = arm.send("PUT", f"{path.rpartition('/')[0]}/{name}", BODIES[path])
    assert response.status_code == 400
    assert "not a valid name" in response.text


@pytest.mark.parametrize(
    ("path", "change", "error"),
    [
        (GROUP, {"location": "westeurope"}, (409, "InvalidResourceGroupLocation")),
        (GROUP, {"location": "BadLocation"}, (400, "LocationNotAvailableForResourceGroup")),
        (CLUSTER, {"location": "West Europe"}, (409, "InvalidResourceLocation")),
        (CLUSTER, {"zones": ["1"]}, (400, "BadRequest")),
        (CLUSTER, {"properties": {"enableDoubleEncryption": True}}, (400, "BadRequest")),
        (CLUSTER, {"sku": {"name": "Dev(No SLA)_Standard_E2a_v4", "tier": "Standard"}}, (400, "BadRequest")),
        (DATABASE, {"properties": {"softDeletePeriod": "30d"}}, (400, "InvalidRequestContent")),
        (NAMESPACE, {"sku": {"name": "Premium"}}, (400, "BadRequest")),
        (NAMESPACE, {"properties": {"maximumThroughputUnits": 4}}, (400, "BadRequest")),
        (HUB, {"properties": {"partitionCount": 4}}, (400, "BadRequest")),
        (HUB, {"properties": {"partitionCount": 2, "messageRetentionInDays": 8}}, (400, "BadRequest")),
        (ACCOUNT, {"properties": {"isHnsEnabled": True}}, (400, "AccountPropertyCannotBeUpdated")),
        (ACCOUNT, {"sku": {"name": "Standard_ZRS"}}, (400, "AccountPropertyCannotBeUpdated")),
        (CONTAINER, {"properties": {"metadata": {"has-hyphen": "x"}}}, (400, "InvalidMetadata")),
        (CONTAINER, {"properties": {"publicAccess": "Blob"}}, (409, "PublicAccessNotPermitted")),
    ],
)
def test_a_refused_change_changes_nothing(arm, path, change, error):
    before = arm.make(path)
    assert error_of(arm.send("PUT", path, BODIES[path] | change)) == error
    assert arm.get(path) == before


def test_the_basic_tier_has_one_consumer_group_one_day_and_ten_hubs(arm):
    arm.make(NAMESPACE, sku={"name": "Basic"})
    assert arm.put(HUB)["properties"]["retentionDescription"]["retentionTimeInHours"] == 24
    assert arm.send("PUT", f"{HUB}/consumergroups/mine", {}).status_code == 403
    assert arm.send("DELETE", f"{HUB}/consumergroups/$Default").status_code == 400
    assert arm.names(f"{HUB}/consumergroups") == ["$Default"]
    assert [arm.send("PUT", f"{HUB}{n}", {}).status_code for n in range(10)] == [200] * 9 + [403]


def test_premium_partitions_only_grow(arm):
    arm.make(NAMESPACE, sku={"name": "Premium"})
    arm.put(HUB)
    assert arm.put(HUB, properties={"partitionCount": 3})["properties"]["partitionIds"] == ["0", "1", "2"]
    assert arm.send("PUT", HUB, BODIES[HUB]).status_code == 400


def test_a_cluster_rewrites_what_it_is_sent(arm):
    cluster = arm.make(CLUSTER, location="southeastasia", zones=["1", "2", "3"])
    assert (cluster["location"], cluster["zones"]) == ("Southeast Asia", ["2", "3", "1"])
    assert cluster["id"].endswith("/Clusters/main")


def test_a_system_identity_is_new_each_time_it_is_turned_on(arm):
    first = arm.make(CLUSTER)["identity"]["principalId"]
    assert arm.put(CLUSTER)["identity"]["principalId"] == first
    arm.put(CLUSTER, identity={"type": "None"})
    assert arm.put(CLUSTER)["identity"]["principalId"] != first


def test_a_stopped_cluster_hides_its_contents_until_it_is_started(arm):
    arm.make(DATABASE)
    arm.do("POST", f"{CLUSTER}/stop")

    assert arm.get(CLUSTER)["properties"]["state"] == "Stopped"
    message = arm.send("GET", f"{CLUSTER}/databases").json()["error"]["message"]
    assert message == "Cannot fetch databases while resource is in state 'Stopped'."
    assert arm.kusto(".show tables").status_code == 503
    arm.do("POST", f"{CLUSTER}/start")
    assert arm.names(f"{CLUSTER}/databases") == ["main/Db"]


def test_a_database_has_its_creator_as_admin_unless_asked_not_to(arm):
    arm.make(DATABASE)
    (admin,) = arm.get(f"{DATABASE}/principalAssignments")["value"]
    assert (admin["properties"]["role"], len(admin["name"].removeprefix("main/Db/"))) == ("Admin", 36)
    arm.do("PUT", f"{DATABASE}2", BODIES[DATABASE], callerRole="None")
    assert arm.names(f"{DATABASE}2/principalAssignments") == []


def test_database_periods_are_the_data_planes_policies(arm):
    def periods():
        return [arm.get(DATABASE)["properties"].get(name) for name in ("softDeletePeriod", "hotCachePeriod")]

    arm.make(DATABASE, properties={"softDeletePeriod": "P30D"})
    assert "30.00:00:00" in arm.rows(".show database Db policy retention")[0][2]
    arm.rows(".alter database Db policy caching hot = 7d")
    assert periods() == ["P30D", "P7D"]
    arm.do("PATCH", DATABASE, {"kind": "ReadWrite", "properties": {"softDeletePeriod": "P60D"}})
    assert periods() == ["P60D", "P7D"]
    arm.put(DATABASE)
    assert periods() == [None, None]


def test_the_data_plane_shows_principals_assigned_through_arm(arm):
    arm.make(DATABASE)
    grant = {"principalId": PERSON, "principalType": "App", "role": "Viewer"}
    arm.put(f"{DATABASE}/principalAssignments/reader", properties=grant)
    assert PERSON in str(arm.rows(".show database Db principals"))
    assert arm.send("PUT", f"{DATABASE}/principalAssignments/twin", {"properties": grant}).status_code == 400


@pytest.mark.parametrize(
    ("path", "force", "revived"), [(WORKSPACE, None, True), (GROUP, None, True), (WORKSPACE, "true", False)]
)
def test_a_deleted_workspace_comes_back_unless_purged(arm, path, force, revived):
    before = arm.make(WORKSPACE, properties={"retentionInDays": 90})["properties"]
    arm.do("DELETE", path, force=force)
    after = arm.make(WORKSPACE)["properties"]
    assert (after["customerId"] == before["customerId"], after["retentionInDays"]) == (
        revived,
        90 if revived else 30,
    )


def test_diagnostic_settings_fill_in_categories_share_no_sink_and_outlive_their_resource(arm):
    arm.make(CLUSTER)
    sent = {"workspaceId": arm.make(WORKSPACE)["id"], "logs": [{"category": "Query", "enabled": True}]}
    logs = arm.put(f"{SETTINGS}/ours", properties=sent)["properties"]["logs"]
    assert (len(logs), [log["category"] for log in logs if log["enabled"]]) == (8, ["Query"])

    conflict = arm.send("PUT", f"{SETTINGS}/theirs", {"properties": sent})
    assert (conflict.status_code, conflict.json()["code"]) == (409, "Conflict")
    assert arm.send("GET", f"{SETTINGS}/theirs").json()["code"] == "ResourceNotFound"

    arm.do("DELETE", CLUSTER)
    assert arm.send("GET", SETTINGS).status_code == 404
    arm.put(CLUSTER)
    assert arm.names(SETTINGS) == ["ours"]


def test_an_account_lists_its_shares_queues_and_tables(arm):
    arm.make(ACCOUNT)
    for collection in (
        "fileServices/default/shares",
        "queueServices/default/queues",
        "tableServices/default/tables",
    ):
        arm.put(f"{ACCOUNT}/{collection}/theirs")
        assert arm.names(f"{ACCOUNT}/{collection}") == ["theirs"]


def test_a_scope_lists_assignments_at_above_and_below_it(arm):
    arm.make(HUB)
    arm.make(ACCOUNT)
    for scope in (SUBSCRIPTION, GROUP, NAMESPACE, HUB, ACCOUNT):
        assert arm.assign(scope, PERSON, "Reader").status_code == 201

    def scopes(**query):
        return {
            grant["properties"]["scope"] for grant in arm.get(f"{NAMESPACE}/{ASSIGNMENTS}", **query)["value"]
        }

    assert scopes() == {SUBSCRIPTION, GROUP, NAMESPACE, HUB}
    assert scopes(**{"$filter": "atScope()"}) == {SUBSCRIPTION, GROUP, NAMESPACE}
    assert scopes(**{"$filter": "principalId eq 'nobody'"}) == set()


def test_an_assignment_is_neither_repeated_nor_changed(arm):
    arm.make(ACCOUNT)
    name = arm.assign(GROUP, PERSON, "Reader").json()["name"]

    assert arm.assign(GROUP, PERSON, "Reader", name).ok
    assert error_of(arm.assign(GROUP, PERSON, "Reader")) == (409, "RoleAssignmentExists")
    assert error_of(arm.assign(GROUP, PERSON, "Owner", name))[1] == "RoleAssignmentUpdateNotPermitted"
    assert error_of(arm.assign(ACCOUNT, PERSON, "Reader", name))[1] == "RoleAssignmentUpdateNotPermitted"


def test_a_new_identity_is_found_at_once_only_with_its_type(arm, clock):
    principal = arm.make(IDENTITY)["properties"]["principalId"]
    assert error_of(arm.assign(GROUP, principal, "Reader", principal_type=None)) == (400, "PrincipalNotFound")
    assert arm.assign(GROUP, principal, "Reader").status_code == 201
    clock(31)
    assert arm.assign(GROUP, principal, "Owner", principal_type=None).status_code == 201
