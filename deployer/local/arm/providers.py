"""Registration of resource providers, which binds only a caller with an `oid`."""

import time

from deployer.local.arm.address import Address
from deployer.local.arm.kind import Kinds
from deployer.local.messages import Json, Refusal, Request, Response, not_served
from deployer.local.world import World

_ALWAYS_REGISTERED = ("microsoft.resources", "microsoft.authorization")
_REGISTERING_SECONDS = 10


def serve(world: World, kinds: Kinds, request: Request, address: Address) -> Response:
    namespaces = {name.lower(): name for name in (kind.type.partition("/")[0] for kind in kinds.values())}
    if not address.provided and request.method == "GET":
        return Response(
            200, {"value": [_shown(world, request, address, each) for each in namespaces.values()]}
        )
    namespace = namespaces.get(address.name.lower())
    if namespace is None:
        raise Refusal(404, "InvalidResourceNamespace", f"The local cloud has no provider '{address.name}'.")
    shown = _shown(world, request, address, namespace)
    if (request.method, address.tail.lower()) == ("POST", "register"):
        if world.store.get(key := _key(address, namespace)) is None:
            world.store.put("provider", key, time.time() + world.seconds(_REGISTERING_SECONDS))
        if shown["registrationState"] != "Registered":
            shown["registrationState"] = "Registering"
    elif request.method != "GET":
        raise not_served(request)
    return Response(200, shown)


def require_registered(world: World, request: Request, address: Address, namespace: str) -> None:
    if _state(world, request, address, namespace) != "Registered":
        message = f"The subscription is not registered to use namespace '{namespace}'."
        raise Refusal(409, "MissingSubscriptionRegistration", message)


def _key(address: Address, namespace: str) -> str:
    return f"provider/{address.subscription}/{namespace}".lower()


def _state(world: World, request: Request, address: Address, namespace: str) -> str:
    if request.caller is None or namespace.lower() in _ALWAYS_REGISTERED:
        return "Registered"
    ready_at = world.store.get(_key(address, namespace))
    if ready_at is None:
        return "NotRegistered"
    return "Registered" if ready_at <= time.time() else "Registering"


def _shown(world: World, request: Request, address: Address, namespace: str) -> Json:
    free = namespace.lower() in _ALWAYS_REGISTERED
    return {
        "id": f"/subscriptions/{address.subscription}/providers/{namespace}",
        "namespace": namespace,
        "registrationState": _state(world, request, address, namespace),
        "registrationPolicy": "RegistrationFree" if free else "RegistrationRequired",
    }
