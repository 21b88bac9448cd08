"""Security roles. They are kept and shown, and never enforced: every caller is an admin."""

from collections.abc import Iterator

from deployer.local.kusto.commands import Call, command
from deployer.local.kusto.errors import KustoError
from deployer.local.kusto.host import Host
from deployer.local.kusto.identities import directory_id
from deployer.local.kusto.model import Database, Entity, Row
from deployer.local.kusto.results import Result, columns
from deployer.local.kusto.scalars import coerce

_PRINCIPALS = columns(
    "Role PrincipalType PrincipalDisplayName PrincipalObjectId PrincipalFQN Notes RoleAssignmentIdentifier"
)
_ROLES = {
    f"{title.lower()}s": title
    for title in ("Admin", "User", "Viewer", "UnrestrictedViewer", "Ingestor", "Monitor")
}
_TYPES = {"aaduser": "AAD User", "aadgroup": "AAD Group", "aadapp": "AAD Application", "msauser": "MSA User"}


def _resolved(host: Host, written: str) -> tuple[str, dict[str, str]]:
    """The name that the server keeps, which has ids where people write addresses, and the details."""
    kind, _, rest = written.partition("=")
    kind, (name, _, tenant) = kind.strip().lower(), rest.strip().partition(";")
    if kind not in _TYPES or not name:
        raise KustoError(f"'{written}' is not a valid principal name.")
    key = coerce(name, "guid") or directory_id(name)
    details = {"type": _TYPES[kind], "display": name, "object": key}
    if kind == "aadapp":
        details |= {"display": f"{name} (app id: {key})", "object": directory_id(key)}
    elif "@" in name and kind != "aadgroup":
        details["display"] = f"{name.partition('@')[0]} (upn: {name})"
    return f"{kind}={key};{coerce(tenant, 'guid') or host.tenant_id()}", details


@command(
    f"add|drop|set database _ {'|'.join(_ROLES)}",
    "add|drop|set table _ admins|ingestors",
    "add|drop|set function|materialized-view _ admins",
    "add|drop|set external table _ admins",
)
def _change(call: Call) -> Result:
    reader, entity, role = call.reader, call.entity(), call.words[-1]
    written = [] if call.verb == "set" and reader.accept("none") else reader.listed(reader.string)
    named = dict(_resolved(call.request.host, principal) for principal in written)
    quiet = reader.accept("skip-results")
    notes = reader.string() if reader.token.kind == "string" else ""
    reader.end()
    members = {} if call.verb == "set" else entity.roles.get(role, {})
    if call.verb == "drop":
        entity.roles[role] = {name: details for name, details in members.items() if name not in named}
    else:
        entity.roles[role] = members | {name: details | {"notes": notes} for name, details in named.items()}
    return Result(_PRINCIPALS, [] if quiet else _rows(call, entity))


@command("show database|table|function|materialized-view _ principals", "show external table _ principals")
def _show(call: Call) -> Result:
    return Result(_PRINCIPALS, _rows(call, call.entity()))


def _rows(call: Call, entity: Entity) -> Iterator[Row]:
    """The entity's own roles, after those that it inherits."""
    db, host = entity if isinstance(entity, Database) else call.db, call.request.host
    held = [
        (role if role.startswith("All") else f"Database {db.name} {role}", *_resolved(host, principal))
        for role, principal in host.assigned_principals(db.name)
    ]
    for owner in [db] if entity is db else [db, entity]:
        for role, members in owner.roles.items():
            label = f"{owner.KIND} {owner.name} {_ROLES[role]}"
            held += [(label, name, details) for name, details in members.items()]
    for label, name, details in held:
        yield [
            label,
            details["type"],
            details["display"],
            details["object"],
            name,
            details.get("notes", ""),
            "",
        ]
