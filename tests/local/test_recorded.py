"""Replays exchanges recorded against Azure, and compares statuses, operation headers and bodies."""

import json
import re

import pytest

from deployer.local.arm.address import Address
from deployer.local.arm.kinds import KINDS
from tests.local.client import BODIES
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

RECORDED = SHARED / "services/arm/recorded"
# The local cloud answers as the services do now, and most have changed since these were recorded.
OLDEST = "2022"
OPERATION_HEADERS = {"Azure-AsyncOperation", "Location"}
GENERATED = re.compile(
    r"11111111-.*|0{8}-0{4}-.*|\"?\d{4}-\d\d-\d\dT.*|\"(0x|11111111).*|https://.*|scrubbed-name"
)
# What one recording has and another of the same type does not: (path, the value that the local cloud lacks).
VARYING = [
    ("tags.NRMS.KustoPlatform.Classification.1P", "Default"),
    ("properties.trustedExternalTenants", [{"value": "*"}]),
    ("properties.networkAcls.bypass", "None"),
    ("properties.stateReason", None),
    ("properties.createdBy", "11111111-0000-4000-8000-000000000006"),  # the test's token names nobody
    ("properties.updatedBy", "11111111-0000-4000-8000-000000000006"),
]
BODY_OF_TYPE = {Address.parse(path).type: body for path, body in BODIES.items()}


def exchanges():
    for file in sorted(RECORDED.glob("Microsoft.*.json")):
        # Virtual networks are not served, so their diagnostic settings go on a workspace.
        text = re.sub(
            r"Microsoft.Network/virtualNetworks", "Microsoft.OperationalInsights/workspaces", file.read_text()
        )
        text = text.replace("microsoft.network/virtualnetworks", "microsoft.operationalinsights/workspaces")
        entries = json.loads(text)
        for index, entry in enumerate(entries):
            if Address.parse(entry["path"]).type in KINDS and entry["recorded_on"] >= OLDEST:
                earlier = [each for each in entries[:index] if each["path"] == entry["path"]]
                yield pytest.param(entry, earlier, id=f"{file.stem}-{index}")


def provide(arm, resource_id, location):
    """Makes a resource that the recording takes for granted, and all above it."""
    target = Address.parse(resource_id)
    for address in (*target.ancestors, target):
        if arm.send("GET", address.id).status_code == 404:
            arm.do("PUT", address.id, BODY_OF_TYPE[address.type] | {"location": location})


def prepare(arm, entry):
    location = ((entry["get_body"] or {}).get("location") or "westus2").replace(" ", "").lower()
    address, sent = Address.parse(entry["path"]), entry["put_body"].get("properties", {})
    for needed in (address.parent.id if address.ancestors else None, sent.get("storageAccountId")):
        if needed:
            provide(arm, needed, location)
    if hub := sent.get("eventHubResourceId"):
        provide(arm, hub, location)
        if sent["consumerGroup"] != "$Default":
            arm.do("PUT", f"{hub}/consumergroups/{sent['consumerGroup']}", {})


def differences(recorded, local, path=""):
    """Every recorded value must be there. Values that the service generates need only be strings."""
    if (path, recorded) in VARYING:
        return []
    if isinstance(recorded, dict) and isinstance(local, dict):
        return [
            difference
            for name, value in recorded.items()
            for difference in differences(value, local.get(name, KeyError), f"{path}.{name}".lstrip("."))
        ]
    generated = isinstance(recorded, str) and GENERATED.fullmatch(recorded) and isinstance(local, str)
    return [] if generated or recorded == local else [(path, recorded, local)]


@pytest.mark.parametrize(("entry", "earlier"), list(exchanges()))
def test_put_get_and_delete_answer_as_recorded(arm, entry, earlier):
    path, version = entry["path"], entry["api_version"]
    prepare(arm, entry)
    if entry["is_update"]:
        arm.do("PUT", path, (earlier or [entry])[-1]["put_body"], version=version)

    response = arm.send("PUT", path, entry["put_body"], version)
    assert response.status_code == entry["put_status"], response.text
    assert OPERATION_HEADERS & set(response.headers) == OPERATION_HEADERS & set(entry["lro_headers"])
    assert bool(response.content) == bool(entry["put_response_body"])
    if entry["polls"] and entry["put_response_body"]:
        state = entry["put_response_body"]["properties"]["provisioningState"]
        assert response.json()["properties"]["provisioningState"] == state

    assert arm.wait(response, path).status_code == 200
    assert differences(entry["get_body"], arm.get(path)) == []

    if entry["delete_status"]:
        response = arm.send("DELETE", path, version=version)
        assert response.status_code == entry["delete_status"]
        assert OPERATION_HEADERS & set(response.headers) == OPERATION_HEADERS & set(
            entry["delete_lro_headers"]
        )
        arm.wait(response, path)
        assert arm.send("GET", path).status_code == 404


def actions():
    entries = json.loads((RECORDED / "_actions.json").read_text()) if RECORDED.is_dir() else []
    for index, entry in enumerate(entries):
        address = Address.parse(entry["path"])
        if address.type in KINDS and address.tail != "checkNameAvailability":
            yield pytest.param(entry, id=f"{index}-{entry['method']}-{address.tail or address.type}")


@pytest.mark.parametrize("entry", list(actions()))
def test_patches_and_actions_answer_as_recorded(arm, entry):
    address = Address.parse(entry["path"])
    if address.type in BODY_OF_TYPE:
        provide(arm, address.id, "westus2")
    else:
        prepare(arm, {"path": address.id, "get_body": None, "put_body": entry["body"] or {}})
        if address.name != "RootManageSharedAccessKey":
            arm.do("PUT", address.id, entry["body"] or {"properties": {"rights": ["Send"]}})

    response = arm.send(entry["method"], entry["path"], entry["body"], entry["api_version"])

    assert response.status_code == entry["status"], response.text
    assert OPERATION_HEADERS & set(response.headers) == set(entry["lro_headers"])
    assert set(entry["response_body"] or ()) <= set(response.json() if response.content else ())


def test_built_in_roles_have_their_recorded_ids(arm):
    recorded = json.loads((RECORDED / "_builtin_roles.json").read_text())["roles"]
    listed = arm.get("/subscriptions/any/providers/Microsoft.Authorization/roleDefinitions")["value"]
    assert {role["properties"]["roleName"]: role["name"] for role in listed} == recorded
