"""The cluster's managed identity, and the policy that says what it may be used for."""

import uuid
from typing import Any

from deployer.local.kusto.errors import KustoError
from deployer.local.kusto.host import Host
from deployer.local.kusto.model import Database

_USAGES = (
    *(
        "NativeIngestion",
        "ExternalTable",
        "DataConnection",
        "AutomatedFlows",
        "SandboxArtifacts",
        "SqlRequest",
    ),
    *("AzureAI", "ExportRequest", "ExternalDataRequest", "All"),
)


def directory_id(name: str) -> str:
    """A stable id for what only Microsoft Entra could look up."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name.lower()))


def _resolve(host: Host, identity: str) -> str:
    own = host.principal_id()
    if not own or identity.lower() not in ("system", own.lower()):
        raise KustoError(f"Managed identity '{identity}' is not assigned to the cluster.")
    return own


def completed_policy(host: Host, entries: list[dict[str, str]]) -> list[dict[str, Any]]:
    """One entry for each identity, with its usages joined and the rest filled in."""
    usages: dict[str, set[str]] = {}
    for entry in entries:
        named = {usage.strip().lower() for usage in entry["AllowedUsages"].split(",")}
        for unknown in named - {usage.lower() for usage in _USAGES}:
            raise KustoError(f"Invalid policy: '{unknown}' is not a managed identity usage.")
        usages.setdefault(_resolve(host, entry["ObjectId"]), set()).update(named)
    return [
        {
            "ObjectId": object_id,
            "ClientId": directory_id(object_id),
            "TenantId": host.tenant_id(),
            "DisplayName": "local",
            "IsSystem": True,
            "AllowedUsages": ", ".join(usage for usage in _USAGES if usage.lower() in allowed),
        }
        for object_id, allowed in usages.items()
    ]


def allowed_identity(host: Host, db: Database, identity: str, usage: str) -> str:
    """The identity's object id, if the database's policy allows it this usage."""
    object_id = _resolve(host, identity)
    for entry in db.policies.get("managed_identity", ()):
        if entry["ObjectId"] == object_id and {usage, "All"} & set(entry["AllowedUsages"].split(", ")):
            return object_id
    raise KustoError(f"The managed_identity policy does not allow identity '{identity}' the usage '{usage}'.")


def identity_in(connection: str) -> str | None:
    _, found, identity = connection.lower().partition(";managed_identity=")
    return identity.partition(";")[0] if found else None
