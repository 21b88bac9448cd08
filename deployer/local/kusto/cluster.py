"""A Kusto cluster, as the rest of the local cloud sees it."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from deployer.local.kusto.host import Host

PATHS = ("/v1/rest/mgmt", "/v1/rest/query", "/v2/rest/query", "/v1/rest/auth/metadata")


class Cluster:
    """Safe to call from several threads. Database names ignore case, and None means an unlimited period."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def create_database(self, name: str) -> None:
        """Does nothing if the database exists."""
        raise NotImplementedError

    def drop_database(self, name: str) -> None:
        raise NotImplementedError

    def soft_delete_period(self, database: str) -> timedelta | None:
        raise NotImplementedError

    def set_soft_delete_period(self, database: str, period: timedelta | None) -> None:
        raise NotImplementedError

    def hot_cache_period(self, database: str) -> timedelta | None:
        raise NotImplementedError

    def set_hot_cache_period(self, database: str, period: timedelta | None) -> None:
        raise NotImplementedError

    def has_table(self, database: str, table: str) -> bool:
        raise NotImplementedError

    def has_mapping(self, database: str, table: str, mapping: str, data_format: str | None = None) -> bool:
        """Whether the table or its database has the mapping, of the kind that the format needs if given."""
        raise NotImplementedError

    def ingest(self, database: str, table: str, data: bytes, data_format: str, mapping: str | None) -> None:
        """Delivers a data connection's bytes. Never raises: `.show ingestion failures` lists what failed."""
        raise NotImplementedError

    @staticmethod
    def is_write(path: str, body: bytes) -> bool:
        """Whether the request asks for a change. `path` ends in one of PATHS."""
        raise NotImplementedError

    def handle(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, Any]:
        """Answers a request whose `path` ends in one of PATHS, with an HTTP status and a JSON value."""
        raise NotImplementedError

    def take_changed(self) -> set[str]:
        """The databases made, changed or dropped since the last call."""
        raise NotImplementedError

    def dump(self, database: str) -> dict[str, Any] | None:
        """The database as a JSON value, or None if it is gone. Costs its whole size, so call it sparingly."""
        raise NotImplementedError

    def restore(self, dumped: dict[str, Any]) -> None:
        """Brings back one database from what `dump` gave."""
        raise NotImplementedError
