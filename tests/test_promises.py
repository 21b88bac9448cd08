"""The seven promises, on every template and on a project that has every kind of resource."""

import base64
import json
import shutil
from urllib.parse import quote

import pytest

from deployer.azure.group import RecordHolder
from deployer.azure.kusto import ArmDatabase, Cluster
from deployer.azure.resource import ArmResource
from deployer.local.messages import Response
from deployer.local.server import LocalCloud
from deployer.project import load_project
from tests.support.rig import Rig, actions, invoke, refusal
from tests.support.shared import ROOT

TEMPLATES = sorted(path.name for path in (ROOT / "templates").iterdir())
EVERY_KIND = ROOT / "tests/projects/every-kind"


@pytest.fixture(params=[*TEMPLATES, "every-kind"])
def project(request, rig):
    if request.param in TEMPLATES:
        assert invoke("init", request.param, rig.folder).code == 0
    else:
        shutil.copytree(EVERY_KIND, rig.folder)
    return rig


@pytest.fixture
def deployed(project):
    project.up()
    return project


def of_kind(rig, kind=ArmResource):
    return {address: resource for address, resource in rig.resources().items() if isinstance(resource, kind)}


def row_counts(rig):
    return {
        (database, row["TableName"]): rig.count(database, row["TableName"])
        for database in of_kind(rig, ArmDatabase)
        for row in rig.kusto(database, ".show tables")
        if not row["TableName"].startswith("_deploy")
    }


def remove_section(rig, section):
    """Leaves the spec with its head, and without any resource."""
    head = (rig.folder / "deploy.yaml").read_text().partition(f"\n{section}:")[0]
    rig.write("deploy.yaml", head + "\n")


def test_every_kind_is_in_a_project():
    resources = load_project(EVERY_KIND, "dev", {}, offline=True).blueprint.resources.values()
    # The placeholder exists only beside a group that is not ours: see test_ownership.py.
    assert {type(resource) for resource in resources} >= set(ArmResource.__subclasses__()) - {RecordHolder}


def test_tasks_send_events_and_checks_pass(deployed):
    assert deployed.run("check", code=1).out.count("failed") >= 2
    before = sum(row_counts(deployed).values())
    for task in load_project(deployed.folder, "dev", {}, offline=True).tasks:
        deployed.run("run", task)
    assert sum(row_counts(deployed).values()) > before
    assert {check["status"] for check in deployed.run("check", "--format", "json").json["checks"]} == {
        "passed"
    }


def test_1_the_plan_is_what_up_does(project):
    plan = project.plan()
    assert set(of_kind(project)) <= set(actions(plan))
    done = project.up("--format", "json").json
    assert sorted(done["done"]) == sorted(change["address"] for change in plan["changes"])
    assert done["warnings"] == []


def test_1_the_plan_shows_what_was_deleted_by_hand(deployed):
    for address, resource in of_kind(deployed).items():
        if not resource.kind.children and not resource.kind.holds and resource.parent:
            deployed.send("DELETE", address)
            assert actions(deployed.plan()) == {address: "create"}
            deployed.up()


def test_1_what_cannot_be_read_is_unknown_and_never_missing(deployed):
    for address, resource in of_kind(deployed).items():
        paths = (resource.id.lower(), resource.collection.lower())
        with deployed.failing(
            lambda r, paths=paths: r.path.lower() in paths, refusal(403, "AuthorizationFailed")
        ):
            plan = deployed.plan("--exit-code", code=1)
            assert plan["changes"] == []
            assert address in [remark["address"] for remark in plan["unknown"]]
            assert deployed.up(code=1).writes == []
            assert deployed.down(code=1).writes == []


def test_2_a_second_up_writes_nothing(deployed):
    rows = row_counts(deployed)
    assert deployed.up().writes == []
    assert deployed.plan("--exit-code")["undeclared"] == []
    assert row_counts(deployed) == rows
    assert sum(rows.values()) > 0


def test_3_no_data_is_lost_without_consent_that_names_the_object(deployed):
    holders = [a for a, resource in of_kind(deployed).items() if resource.kind.holds and resource.kind.tagged]
    inside = [
        a for a, resource in of_kind(deployed).items() if resource.kind.holds and not resource.kind.tagged
    ]
    remove_section(deployed, "log_analytics")

    def allow(addresses):
        return [word for address in addresses for word in ("--allow-data-loss", address)]

    assert {c["address"] for c in deployed.plan()["changes"] if c["data_loss"]} == {*holders, *inside}
    for consent in (
        [],
        ["azure.resource_group"],
        inside,
        *([a for a in holders if a != one] for one in holders),
    ):
        assert deployed.up(*allow(consent), code=4).writes == []
    deployed.up(*allow(holders))
    deployed.assert_settled()


def test_3_shorter_retention_needs_consent(deployed):
    (database,) = of_kind(deployed, ArmDatabase)
    cluster = database.partition(".databases")[0]
    shorter = ("--var", "retention=40d")
    assert deployed.up(*shorter, code=4).writes == []
    assert deployed.up(*shorter, "--allow-data-loss", cluster, code=4).writes == []
    deployed.up(*shorter, "--allow-data-loss", database)
    assert deployed.live(database)["properties"]["softDeletePeriod"] == "P40D"
    deployed.up()  # longer again needs none


def test_3_down_needs_the_name_of_the_environment(deployed):
    unasked = deployed.run("down", code=2)
    assert unasked.writes == []
    assert "--confirm dev" in unasked.err
    assert deployed.run("down", "--confirm", "prod", code=4).writes == []


def test_4_down_leaves_nothing_of_ours(deployed):
    planned = deployed.down("--dry-run", "--format", "json")
    assert planned.writes == []
    assert set(of_kind(deployed)) <= set(actions(planned.json))
    deployed.down()
    assert [address for address in of_kind(deployed) if deployed.live(address)] == []
    assert deployed.down().writes == []


def test_4_down_leaves_all_of_anyone_elses(deployed):
    (cluster,) = of_kind(deployed, Cluster)
    account = "/providers/Microsoft.Storage/storageAccounts/theirs"
    body = {"location": "westeurope", "kind": "StorageV2", "sku": {"name": "Standard_LRS"}}
    deployed.send("PUT", "azure.resource_group", body, below=account)
    location = deployed.live(cluster)["location"]
    deployed.send("PUT", cluster, {"kind": "ReadWrite", "location": location}, below="/databases/Theirs")
    assert len(deployed.plan("--exit-code")["undeclared"]) == 2

    result = deployed.down(code=4)
    assert "databases.Theirs" in result.out
    assert "storageAccounts/theirs" in result.out
    assert [a for a in of_kind(deployed) if deployed.live(a)] == ["azure.resource_group", cluster]
    resources = deployed.resources()
    assert deployed.arm.get(resources["azure.resource_group"].id + account, "2026-09-01")
    assert deployed.arm.get(resources[cluster].id + "/databases/Theirs", "2025-02-14")


@pytest.mark.parametrize("share", range(4))
def test_5_an_up_that_is_killed_at_any_write_is_finished_by_the_next(project, share):
    files = sorted(project.folder.rglob("*"))
    total = len(project.up().writes)
    rows = row_counts(project)
    for writes in range(1 + share, total, 4):
        with LocalCloud() as cloud:
            rig = Rig(cloud, project.folder)
            with rig.killed_after(writes):
                rig.up(code=None)
            rig.up()
            rig.assert_settled()
            assert row_counts(rig) == rows, f"killed after {writes} writes"
    assert sorted(project.folder.rglob("*")) == files


def test_5_a_down_that_is_killed_at_each_write_is_finished_by_the_next(deployed):
    for _ in range(50):
        with deployed.killed_after(1):
            if not deployed.down(code=None).writes:
                break
    deployed.down()
    assert [address for address in of_kind(deployed) if deployed.live(address)] == []


def test_6_secrets_stay_secret(project, monkeypatch):
    secret = 'marked s3cret/+"\\'
    spellings = [
        secret,
        quote(secret, safe=""),
        base64.b64encode(secret.encode()).decode(),
        json.dumps(secret)[1:-1],
    ]
    monkeypatch.setenv("MARKED", secret)
    project.edit("    hubs:\n", "    hubs:\n      extra: {properties: {userMetadata: '${secret.MARKED}'}}\n")
    project.edit("outputs:\n", "outputs:\n  marked: ${secret.MARKED}\n")

    def echo(request, serve):
        if request.method == "PUT" and request.path.endswith("/extra"):
            return refusal(400, "BadRequest", f"Not valid: {' or '.join(spellings)}")
        return serve()

    results = [project.run("plan"), project.run("plan", "--format", "json")]
    with project.intercepting(echo):
        results += [project.up(code=1), project.up("--format", "json", code=1)]
    results += [project.up(), project.run("outputs"), project.run("outputs", "--format", "json")]
    monkeypatch.setenv("MARKED", "its successor")
    results += [project.run("plan"), project.run("plan", "--format", "json")]
    assert results[-1].json["changes"][0]["fields"][0]["sensitive"]

    assert project.live("eventhubs.ingest.hubs.extra")["properties"]["userMetadata"] == secret
    tags = [project.live(address).get("tags") for address in of_kind(project)]
    seen = "\n".join([*(result.text for result in results), json.dumps(tags)])
    assert "Not valid" in seen
    for hidden in ("s3cret", "its successor", "SharedAccessKey=", *spellings):
        assert hidden not in seen


def test_6_links_use_identities_with_the_least_role(deployed):
    group = deployed.resources()["azure.resource_group"].id
    (cluster,) = of_kind(deployed, Cluster)
    assignments = deployed.arm.get_all(
        f"{group}/providers/Microsoft.Authorization/roleAssignments", "2022-04-01"
    )
    granted = {
        (a["properties"]["scope"].split("/")[-2].lower(), a["properties"]["roleDefinitionId"][-36:-28])
        for a in assignments
        if a["properties"]["principalId"] == deployed.live(cluster)["identity"]["principalId"]
        and "deploy-address=roles." not in a["properties"]["description"]
    }
    assert granted == {("eventhubs", "a638d3c7"), ("containers", "2a2b9908")}  # receiver and reader


def test_7_a_failure_inside_a_200_is_a_failure(project):
    (cluster,) = of_kind(project, Cluster)
    failed = Response(
        200, {"status": "Failed", "error": {"code": "NoCapacity", "message": "The region is full."}}
    )
    with project.failing(lambda r: "kusto/locations" in r.path.lower(), failed):
        outcome = project.up("--format", "json", code=1).json
    assert outcome["failed"] == [{"address": cluster, "reason": "NoCapacity: The region is full."}]
    assert {entry["stopped_by"] for entry in outcome["not_tried"]} == {cluster}
    assert "eventhubs.ingest" in outcome["done"]


def test_7_a_check_that_could_not_run_is_skipped(deployed):
    with deployed.failing(lambda r: "/rest/query" in r.path, refusal(403, "Forbidden")):
        checks = deployed.run("check", "--format", "json", code=1).json["checks"]
    assert {check["status"] for check in checks} == {"skipped"}
