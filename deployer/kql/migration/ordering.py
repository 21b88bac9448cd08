"""The order of operations: each right after what it needs.

Update policies lead. That keeps the steps of each one's migration (source, mapping, target, function, policy)
next to each other, as ingestion can fail in the gaps between them.
"""

from deployer.kql.migration.operations import Backfill, Operation
from deployer.kql.migration.state import FIRST, LATE, Diff
from deployer.kql.queries import in_order
from deployer.kql.schema import Ref

_RANKS = {
    kind: rank
    for rank, kind in enumerate(
        (
            "update",
            "table",
            "external table",
            "entity_group",
            "materialized-view",
            "function",
            "row_level_security",
            "continuous-export",
            "database",
            "backfill",
            "stage",
            "rows",
        )
    )
}


def ordered(diff: Diff) -> list[Operation]:
    def rank(node: Ref) -> int:
        slow = any(isinstance(operation, Backfill) for operation in diff.nodes[node])
        return _RANKS["backfill" if slow else node.kind]

    def needs(node: Ref) -> list[Ref]:
        return diff.needs[node] if node in diff.needs else diff.usage.of(node)

    def on_cycle(node: Ref) -> None:
        # Usually no cycle at all, but a column that has the name of a function. The check after the writes decides.
        if node in diff.unvalidated:
            diff.unvalidated[node]()

    roots = [
        node
        for node, operations in diff.nodes.items()
        if operations and (node.kind != "stage" or node == LATE)
    ]
    nodes = in_order([FIRST, *sorted(roots, key=rank)], needs, on_cycle)
    return [operation for node in nodes for operation in diff.nodes.get(node, ())]
