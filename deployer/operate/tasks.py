"""Tasks: work that is done on request, and is no part of the desired state."""

import base64
import hmac
import json
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, quote_plus

from pydantic import Field

from deployer.azure.eventhubs import AuthorizationRule, Hub
from deployer.cloud.http import Service, ServiceError
from deployer.engine.failure import Failure
from deployer.problems import read_source
from deployer.spec.blueprint import Blueprint
from deployer.spec.types import Conditional, Known

EVENT_HUBS = Service("Event Hubs", "https://eventhubs.azure.net//.default", ("servicebus.windows.net",))
BATCH_BYTES = 200_000  # the smallest tier takes 256 KB
MOST_EVENTS = 1_000_000


class TaskEntry(Conditional):
    send: Known
    """The address of the event hub to send to."""
    events: Known
    """A file with one event a line, or a Python script that prints them."""
    count: Annotated[int, Field(ge=1, le=MOST_EVENTS)] = 100
    """The most events to send."""
    rule: Known | None = None
    """The address of an authorization rule to sign with. By default, your own login is used."""


@dataclass(frozen=True)
class SendEvents:
    hub: Hub
    rule: AuthorizationRule | None
    source: Path
    count: int

    def run(self) -> str:
        azure, namespace = self.hub.azure, self.hub.parent
        for resource in (namespace, self.hub):
            resource.observe(azure.values)
        endpoint = azure.values.require(namespace.ref("endpoint")).replace(":443/", "/").rstrip("/")
        url = f"{endpoint}/{quote(self.hub.name)}"
        headers = {"Content-Type": "application/vnd.microsoft.servicebus.json"}
        if self.rule:
            headers["Authorization"] = _signature(url, self.rule.name, self.rule.keys()["primaryKey"])
        sent = 0
        with closing(self._lines()) as lines:
            for batch in _batches(islice(filter(None, map(str.strip, lines)), self.count)):
                try:
                    messages = f"{url}/messages?api-version=2014-01"
                    azure.cloud.request(
                        EVENT_HUBS, "POST", messages, batch, headers=headers, repeatable=False
                    )
                except ServiceError as error:
                    remedy = " Sending takes Azure Event Hubs Data Sender, or a `rule` with Send." * (
                        error.status == 401
                    )
                    raise Failure(f"Stopped after {sent} events: {error}.{remedy}") from None
                sent += len(batch)
        if not sent:
            raise Failure(f"{self.source} gave no events")
        return f"Sent {sent} events to {self.hub.address}."

    def _lines(self) -> Generator[str, None, None]:
        if self.source.suffix.lower() != ".py":
            yield from read_source(self.source).split("\n")
            return
        command = [sys.executable, "-X", "utf8", str(self.source), str(self.count)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as script:
            assert script.stdout
            try:
                yield from script.stdout
            except GeneratorExit:
                script.kill()  # the count bounds even a script that never ends
                raise
        if script.returncode:
            raise Failure(f"{self.source} failed with exit code {script.returncode}")


def make_tasks(blueprint: Blueprint, entries: dict[str, TaskEntry]) -> dict[str, SendEvents]:
    tasks = {}
    for key, entry in entries.items():
        at = f"tasks.{key}"
        hub = blueprint.find(entry.send, Hub, "an event hub", f"{at}.send")
        rule = None
        if entry.rule:
            rule = blueprint.find(entry.rule, AuthorizationRule, "an authorization rule", f"{at}.rule")
        files = blueprint.files(entry.events, f"{at}.events")
        if len(files) > 1:
            blueprint.report(f"{at}.events", f"'{entry.events}' names {len(files)} files", "Name just one.")
        if hub and files:
            tasks[key] = SendEvents(hub, rule, files[0], entry.count)
    return tasks


def _batches(events: Iterator[str]) -> Iterator[list[dict[str, str]]]:
    batch: list[dict[str, str]] = []
    size = 0
    for event in events:
        event_size = len(json.dumps(event)) + 64  # with room for the service's own headers
        if batch and size + event_size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append({"Body": event})
        size += event_size
    if batch:
        yield batch


def _signature(url: str, rule: str, key: str) -> str:
    resource, expiry = quote_plus(url), int(time.time()) + 3600
    signed = base64.b64encode(hmac.digest(key.encode(), f"{resource}\n{expiry}".encode(), "sha256"))
    return f"SharedAccessSignature sr={resource}&sig={quote_plus(signed)}&se={expiry}&skn={quote_plus(rule)}"
