"""Every resource type that the local cloud serves, by its name in lower case."""

from deployer.local.arm.identities import UserAssignedIdentity
from deployer.local.arm.kind import Kinds
from deployer.local.arm.kinds import connections, eventhubs, groups, kusto, monitor, roles, storage

KINDS: Kinds = {
    kind.type.lower(): kind
    for kind in (
        UserAssignedIdentity(),
        *connections.KINDS,
        *eventhubs.KINDS,
        *groups.KINDS,
        *kusto.KINDS,
        *monitor.KINDS,
        *roles.KINDS,
        *storage.KINDS,
    )
}
