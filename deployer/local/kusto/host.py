"""What a cluster needs from the cloud around it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Protocol

SlowWork = Literal["ingest", "backfill"]


class BlobError(Exception):
    """A blob could not be read; the message says which and why."""


class BlobDenied(BlobError):
    """The identity has no role that reads the blob."""


class BlobMissing(BlobError):
    """The account, container or blob does not exist."""


class BlobNotLocal(BlobError):
    """The URL names a host outside the local cloud, which is never contacted."""


class Host(Protocol):
    def read_blob(self, url: str, principal_id: str | None) -> bytes:
        """Reads as the managed identity `principal_id`, or as the caller if None. Raises a BlobError."""

    def principal_id(self) -> str | None:
        """The object id of the cluster's system-assigned identity, if it has one."""

    def tenant_id(self) -> str: ...

    def streaming_enabled(self) -> bool: ...

    def assigned_principals(self, database: str) -> Sequence[tuple[str, str]]:
        """Roles granted through ARM, as in `("Viewer", "aadapp=ID;TENANT")` or `("AllDatabasesAdmin", …)`."""

    def now(self) -> datetime:
        """The time in UTC, with its time zone."""

    def new_id(self) -> str:
        """A fresh GUID. Given the same ids and times, a cluster that is sent the same calls ends the same."""

    def seconds_for(self, work: SlowWork) -> float:
        """How long an `async` command stays in progress."""
