"""Sending events, and their way along data connections."""

import base64
import gzip
import hmac
import time
from urllib.parse import quote_plus

import pytest

from tests.local.client import (
    CLUSTER,
    CONNECTION,
    DATABASE,
    GROUP,
    HUB,
    IDENTITY,
    NAMESPACE,
    PERSON,
    Client,
    token_of,
)

LINK = {
    "eventHubResourceId": HUB,
    "consumerGroup": "$Default",
    "tableName": "T",
    "mappingRuleName": "M",
    "dataFormat": "JSON",
    "managedIdentityResourceId": CLUSTER,
}


@pytest.fixture
def receiver(arm):
    """The id of the role assignment that lets the cluster read the hub."""
    arm.make(HUB)
    arm.make(DATABASE)
    arm.rows(".create table T (n:int)")
    arm.rows(
        """.create table T ingestion json mapping 'M' '[{"column":"n","Properties":{"Path":"$.value"}}]'"""
    )
    return arm.assign(
        HUB, arm.get(CLUSTER)["identity"]["principalId"], "Azure Event Hubs Data Receiver"
    ).json()["id"]


def connect(arm, path=CONNECTION, **changes):
    """Returns the finished operation."""
    response = arm.send("PUT", path, {"kind": "EventHub", "properties": LINK | changes})
    assert response.ok, response.text
    return arm.wait(response, path).json()


def numbers(arm):
    return [n for (n,) in arm.rows("T | take 99")]


def test_each_connection_carries_the_events_sent_since_it_was_made(arm, receiver):
    arm.publish({"value": 1})
    assert connect(arm)["status"] == "Succeeded"
    assert arm.publish({"value": 2}, {"value": 3}).status_code == 201
    connect(arm)
    assert numbers(arm) == [2, 3]

    connect(arm, f"{CONNECTION}2", retrievalStartDate="2020-01-01T00:00:00Z")
    assert numbers(arm) == [2, 3, 1, 2, 3]


def test_events_wait_for_a_stopped_cluster(arm, receiver):
    connect(arm)
    arm.do("POST", f"{CLUSTER}/stop")
    arm.publish({"value": 1})
    arm.do("POST", f"{CLUSTER}/start")
    arm.publish({"value": 2})
    assert numbers(arm) == [1, 2]


def test_events_stop_when_the_role_goes(arm, receiver):
    connect(arm)
    arm.do("DELETE", receiver)
    arm.publish({"value": 1})
    assert numbers(arm) == []


def test_a_single_event_may_be_zipped(arm, receiver):
    connect(arm, compression="GZip")
    arm.session.post(f"{arm.url}/eventhubs/events/telemetry/messages", data=gzip.compress(b'{"value": 5}'))
    assert numbers(arm) == [5]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"tableName": "Other"}, "table does not exist"),
        ({"mappingRuleName": "Other"}, "mapping does not exist"),
        ({"dataFormat": "CSV"}, "mapping does not exist"),
        ({"consumerGroup": "other"}, "consumer group"),
        ({"eventHubResourceId": f"{HUB}2"}, "event hub"),
        ({"managedIdentityResourceId": IDENTITY}, "does not have the managed identity"),
    ],
)
def test_a_connection_to_something_missing_fails_inside_the_poll(arm, receiver, change, reason):
    operation = connect(arm, **change)
    assert (operation["status"], operation["error"]["code"]) == ("Failed", "EventHubValidationErorFound")
    assert reason in operation["error"]["message"]
    assert arm.send("GET", CONNECTION).status_code == 404


def test_a_failed_update_leaves_the_connection_as_it_was(arm, receiver):
    connect(arm)
    before = arm.get(CONNECTION)
    assert connect(arm, tableName="Other")["status"] == "Failed"
    assert arm.get(CONNECTION) == before


def test_a_connection_fails_until_its_role_has_propagated(cloud, arm, receiver, clock):
    cloud.role_delay = 60
    principal = arm.send("DELETE", receiver).json()["properties"]["principalId"]
    arm.assign(GROUP, principal, "Azure Event Hubs Data Receiver")
    assert "permission" in connect(arm)["error"]["message"]
    clock(61)
    assert connect(arm)["status"] == "Succeeded"


def test_a_named_caller_needs_a_data_role_to_send(cloud, arm):
    arm.make(HUB)
    person = Client(cloud.url, token_of(PERSON))
    arm.assign(GROUP, PERSON, "Owner")
    assert person.publish({}).status_code == 401
    arm.assign(NAMESPACE, PERSON, "Azure Event Hubs Data Sender")
    assert person.publish({}).status_code == 201


def test_a_batch_must_be_well_formed_and_small(arm):
    arm.make(HUB)
    assert arm.publish().status_code == 400
    assert arm.publish("x" * 2**20).status_code == 413


@pytest.mark.parametrize(
    ("case", "status"),
    [
        ({}, 201),
        ({"right": "Listen"}, 401),
        ({"lifetime": -60}, 401),
        ({"key": "old"}, 401),
        ({"hub": "tele"}, 401),
    ],
)
def test_a_signature_is_checked_against_its_rule(arm, case, status):
    arm.make(HUB)
    arm.put(f"{HUB}/authorizationRules/device", properties={"rights": [case.get("right", "Send")]})
    text = arm.send("POST", f"{HUB}/authorizationRules/device/listKeys").json()["primaryConnectionString"]
    parts = dict(part.split("=", 1) for part in text.split(";"))
    assert parts["Endpoint"] == arm.url.replace("http:", "sb:") + "/eventhubs/events/"

    audience = quote_plus(parts["Endpoint"] + case.get("hub", parts["EntityPath"]))
    expiry = int(time.time()) + case.get("lifetime", 60)
    digest = hmac.digest(
        case.get("key", parts["SharedAccessKey"]).encode(), f"{audience}\n{expiry}".encode(), "sha256"
    )
    fields = f"sr={audience}&sig={quote_plus(base64.b64encode(digest))}&se={expiry}&skn=device"
    arm.session.headers["Authorization"] = f"SharedAccessSignature {fields}"
    assert arm.publish({}).status_code == status
