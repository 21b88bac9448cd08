"""A cluster with one database, in a cloud whose clock and blobs the test controls."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from deployer.local.kusto.cluster import Cluster
from deployer.local.kusto.host import BlobDenied, BlobMissing, BlobNotLocal

IDENTITY = "11111111-1111-1111-1111-111111111111"
TENANT = "22222222-2222-2222-2222-222222222222"
LAKE = "http://127.0.0.1:1/lake/data"


class Cloud:
    def __init__(self):
        self.time = datetime(2026, 1, 1, tzinfo=UTC)
        self.seconds = 0
        self.blobs = {}
        self.readers = {None}
        self.assigned = []
        self.ids = 0

    def read_blob(self, url, principal_id):
        if not url.startswith(LAKE):
            raise BlobNotLocal(url)
        if principal_id not in self.readers:
            raise BlobDenied(url)
        if url not in self.blobs:
            raise BlobMissing(url)
        return self.blobs[url]

    def principal_id(self):
        return IDENTITY

    def tenant_id(self):
        return TENANT

    def streaming_enabled(self):
        return True

    def assigned_principals(self, database):
        return self.assigned

    def now(self):
        return self.time

    def new_id(self):
        self.ids += 1
        return str(uuid.UUID(int=self.ids))

    def seconds_for(self, work):
        return self.seconds

    def wait(self, **length):
        self.time += timedelta(**length)


class Driver:
    def __init__(self):
        self.cloud = Cloud()
        self.cluster = Cluster(self.cloud)
        self.cluster.create_database("Db")

    def send(self, text, headers=None, database="Db"):
        path = "/v1/rest/mgmt" if text.startswith(".") else "/v1/rest/query"
        status, reply = self.cluster.handle(
            path, headers or {}, json.dumps({"db": database, "csl": text}).encode()
        )
        return status, json.loads(json.dumps(reply, allow_nan=False))

    def run(self, *texts):
        """Runs each, and gives the rows of the last by column name."""
        for text in texts:
            status, reply = self.send(text)
            assert status == 200, (text, reply["error"]["@message"])
        table = reply["Tables"][0]
        names = [column["ColumnName"] for column in table["Columns"]]
        return [dict(zip(names, row, strict=True)) for row in table["Rows"]]

    def rows(self, text):
        return [list(row.values()) for row in self.run(text)]

    def refusal(self, text):
        status, reply = self.send(text)
        assert status == 400, reply
        assert reply["error"]["code"] != "NotRunLocally", reply
        return reply["error"]["@message"]

    def not_run(self, text):
        status, reply = self.send(text)
        assert (status, reply.get("error", {}).get("code")) == (400, "NotRunLocally"), reply
        return reply["error"]["message"]

    def script(self, options=""):
        return [text for (text,) in self.rows(f".show database Db schema as csl script {options}")]

    def policy(self, entity, name):
        return json.loads(self.run(f".show {entity} policy {name}")[0]["Policy"])
