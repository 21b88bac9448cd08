"""Routes requests to each cluster's Kusto engine."""

from typing import TYPE_CHECKING

from deployer.local.messages import Refusal, Request, Response, require_token
from deployer.local.world import Resource, World

if TYPE_CHECKING:
    from deployer.local.engine import Engine

CLUSTERS = "Microsoft.Kusto/Clusters"


def state_of(cluster: Resource) -> str:
    return cluster.state if cluster.state in ("Creating", "Deleting") else str(cluster.private["power"])


def cluster_of(world: World, inner: Resource) -> Resource:
    return inner if inner.address.type == CLUSTERS.lower() else world.get(inner.address.ancestors[1].id)


def engine(world: World, inner: Resource) -> "Engine":
    """The engine of a cluster, given the cluster or something in it."""
    from deployer.local.engine import Engine  # slow to import, and many runs have no cluster

    cluster, engines = cluster_of(world, inner), world.memory("engines")
    if cluster.private["instance"] not in engines:
        engines[cluster.private["instance"]] = Engine(world, cluster.id)
    found: Engine = engines[cluster.private["instance"]]
    return found


def is_write(request: Request) -> bool:
    from deployer.local.kusto.cluster import PATHS, Cluster

    return (
        request.method == "POST"
        and request.path.endswith(PATHS)
        and Cluster.is_write(request.path, request.body)
    )


def serve(world: World, request: Request) -> Response:
    from deployer.local.kusto.cluster import PATHS

    name, _, rest = request.path.removeprefix("/kusto/").partition("/")
    cluster = world.named(CLUSTERS, name)
    if cluster is None or f"/{rest}" not in PATHS:
        raise Refusal(404, "NotFound", f"No cluster answers at {request.path}.")
    if (state := state_of(cluster)) != "Running":
        raise Refusal(503, "ServiceUnavailable", f"The cluster '{name}' cannot be reached: it is {state}.")
    if not rest.endswith("/auth/metadata"):
        require_token(request)
    return Response(*engine(world, cluster).handle(request))
