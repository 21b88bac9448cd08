"""Blobs that are ingested once."""

import hashlib
from functools import partial
from urllib.parse import quote

from deployer.azure.blobs import Blobs
from deployer.azure.kusto_entries import LoadEntry
from deployer.azure.resource import ArmResource
from deployer.azure.roles import Grant, once_granted
from deployer.azure.uploads import Upload
from deployer.engine.graph import for_each
from deployer.engine.plan import Change, FieldChange, Remark
from deployer.engine.resource import Proposal, Resource, Run, Step, Work
from deployer.kql.commands import only_once
from deployer.kql.quoting import name, string
from deployer.kusto.database import Database

BLOBS_AT_ONCE = 3


class Load(Resource):
    def __init__(
        self, address: str, entry: LoadEntry, container: ArmResource, database: Database, grant: Grant
    ):
        blueprint = container.azure.blueprint
        super().__init__(address, blueprint.place(address))
        self._entry = entry
        self._container = container
        self._database = database
        self._grant = grant
        self._blobs = Blobs(container)
        upload = blueprint.resources.get(f"{container.address}.upload")
        self._upload = upload if isinstance(upload, Upload) else None
        self.needs |= {grant.address, (self._upload or container).address}

    def plan(self, run: Run) -> Proposal:
        if run.down:
            return Proposal()
        proposal = Proposal()
        digests = self._digests()
        pending = {}
        for blob, digest in digests.items():
            earlier = self._database.ledger.entry(self._key(blob))
            if earlier and earlier.state != "failed" and earlier.digest != digest:
                reason = (
                    f"{blob} has changed since it was loaded into {self._entry.table}, and loading it again "
                    "would double its rows. Put the old content back, and give new rows a new name"
                )
                proposal.refused.append(Remark(self.address, reason))
            elif not earlier or earlier.state != "done":
                pending[blob] = digest
        if not digests:
            proposal.notes.append(Remark(self.address, f"no blob's name starts with '{self._entry.prefix}'"))
        if pending:
            fields = [FieldChange(blob, after=digest) for blob, digest in pending.items()]
            change = Change(self.address, "run", fields, note=f"load into {self._entry.table}, once")
            proposal.steps.append(Step([change], partial(self._load_all, pending), 5 + 2 * len(pending)))
        return proposal

    def _digests(self) -> dict[str, str]:
        """The blobs as they will be once the upload is done."""
        if upload := self._upload:
            live = {blob: found.digest for blob, found in upload.live.items() if blob not in upload.removed}
            digests = live | upload.digests
        else:
            listed = {} if self._container.fresh else self._blobs.listed(self._entry.prefix)
            digests = {blob: found.digest for blob, found in listed.items()}
        return {blob: digests[blob] for blob in sorted(digests) if blob.startswith(self._entry.prefix)}

    def _path(self, blob: str) -> str:
        assert self._container.parent
        return f"{self._container.parent.name}/{self._container.name}/{quote(blob)}"

    def _key(self, blob: str) -> str:
        """Stored in users' ledgers: it must never change."""
        return f"load {self._path(blob)} into {self._entry.table}"

    def _load_all(self, pending: dict[str, str], work: Work) -> None:
        loaded: list[str] = []

        def load(blob: str) -> None:
            # Without the table's name, so that it still guards a table that was renamed.
            tag = f"deploy-{hashlib.sha256(self._path(blob).encode()).hexdigest()[:24]}"
            run_once = partial(
                self._database.ledger.run_once,
                self._key(blob),
                pending[blob],
                table=self._entry.table,
                tag=tag,
                command=self._command(blob, tag),
                work=work,
            )
            once_granted([self._grant], run_once, work)
            loaded.append(blob)
            work.status(f"{len(loaded)} of {len(pending)} blobs")

        for_each(list(pending), load, BLOBS_AT_ONCE)

    def _command(self, blob: str, tag: str) -> str:
        entry = self._entry
        options = [
            f"format={string(entry.format)}",
            *(f"{key}={value}" for key, value in only_once(tag).items()),
        ]
        if entry.mapping:
            options.append(f"ingestionMappingReference={string(entry.mapping)}")
        if entry.header:
            options.append("ignoreFirstRecord=true")
        source = string(f"{self._blobs.url}/{quote(blob)};managed_identity=system")
        return f".ingest async into table {name(entry.table)} ({source}) with ({', '.join(options)})"
