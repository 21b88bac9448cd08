"""Routes a request under `/subscriptions`."""

import re
from collections.abc import Callable
from urllib.parse import quote, urlencode

from deployer.local.arm import operations, providers, tags, throttle
from deployer.local.arm.address import GROUP_TYPE, Address
from deployer.local.arm.kind import Kind
from deployer.local.arm.kinds import KINDS
from deployer.local.arm.lifecycle import Lifecycle, read
from deployer.local.messages import Json, Refusal, Request, Response, bad_request, not_served, require_token
from deployer.local.world import TENANT, Resource, World

_SUMMARY = ("id", "name", "type", "location", "kind", "sku", "zones", "identity", "tags")


def is_write(request: Request) -> bool:
    address = Address.parse(request.path)
    if request.method == "POST" and address.type in KINDS:
        return address.tail.lower() not in KINDS[address.type].queries()
    return request.method not in ("GET", "HEAD")


def serve(world: World, request: Request) -> Response:
    require_token(request)
    _check_version(request)
    address = Address.parse(request.path)
    if not address.pairs:
        raise not_served(request)
    if world.timing == "recorded":
        throttle.spend(world, request, address.subscription)
    tail = address.tail.lower()
    if address.type.endswith(f"/locations/{operations.COLLECTION}"):
        return operations.poll(world, KINDS, request, address.name)
    if len(address.pairs) == 1 and tail == "providers":
        return providers.serve(world, KINDS, request, address)
    if len(address.pairs) == 2 and len(address.provided) == 1 and tail in ("", "register"):
        return providers.serve(world, KINDS, request, address)
    if request.method == "GET" and len(address.pairs) == 1 and not tail:
        subscription = {"id": address.id, "subscriptionId": address.subscription, "tenantId": TENANT}
        return Response(200, subscription | {"displayName": "Local", "state": "Enabled"})
    if request.method == "GET" and tail:
        return _list(world, request, address)
    if address.type == tags.TYPE and address.group:
        tagged = _enter(world, request, address.scope)
        return tags.serve(world, request, tagged.kind, tagged.existing())
    return _serve_resource(world, request, address)


def _serve_resource(world: World, request: Request, address: Address) -> Response:
    lifecycle = _enter(world, request, Address(address.pairs))
    match request.method, address.tail.lower():
        case "GET", "":
            return lifecycle.get()
        case "HEAD", "":
            lifecycle.existing()
            return Response(204)
        case "PUT", "":
            providers.require_registered(world, request, address, lifecycle.kind.type.partition("/")[0])
            return lifecycle.put()
        case "PATCH", "":
            return lifecycle.patch()
        case "DELETE", "":
            return lifecycle.delete()
        case "POST", action:
            return lifecycle.act(action)
    raise not_served(request)


def _check_version(request: Request) -> None:
    version = request.query.get("api-version")
    if version is None:
        raise bad_request("The api-version query parameter is required.", "MissingApiVersionParameter")
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(-[A-Za-z]+)?", version):
        raise bad_request(f"The api-version '{version}' is invalid.", "InvalidApiVersionParameter")


def _kind(resource_type: str) -> Kind:
    if resource_type not in KINDS:
        raise bad_request(f"The local cloud has no resource type '{resource_type}'.", "InvalidResourceType")
    return KINDS[resource_type]


def _enter(world: World, request: Request, address: Address) -> Lifecycle:
    """Checks that everything above the address exists and lets the request through."""
    kind = _kind(address.type)
    if request.write and not (address.group or kind.extension):
        raise bad_request(f"A resource of type {kind.type} needs a resource group.", "InvalidResourceId")
    for ancestor in address.ancestors:
        holder_kind = _kind(ancestor.type)
        holder = holder_kind.find(world, ancestor)
        if holder is None and (ancestor.type == GROUP_TYPE or kind.extension):
            raise holder_kind.missing(ancestor)
        if holder is None:
            raise Refusal(
                404, "ParentResourceNotFound", f"The parent resource '{ancestor.id}' could not be found."
            )
        if ancestor.type == GROUP_TYPE or not kind.extension:
            holder_kind.admit(holder, request, address.type)
    return Lifecycle(world, KINDS, request, address)


def _list(world: World, request: Request, address: Address) -> Response:
    if address.tail.lower() == "resources" and not address.provided:
        return _list_tracked(world, request, address)
    member = address.child(address.tail, "")
    kind = _enter(world, request, member).kind
    found = kind.listed(world, member.parent, request)
    return _page(world, request, found, lambda resource: read(world, KINDS, resource))


def _list_tracked(world: World, request: Request, address: Address) -> Response:
    def summary(resource: Resource) -> Json:
        shown = KINDS[resource.address.type].render(world, resource) | {"location": resource.body["location"]}
        return {name: shown[name] for name in _SUMMARY if name in shown}

    if "$filter" in request.query:
        raise bad_request("The local cloud does not filter this list.", "InvalidFilterInQueryString")
    if address.group:
        _enter(world, request, address.group).existing()
    types = [name for name, kind in KINDS.items() if kind.tracked and name != GROUP_TYPE]
    return _page(
        world, request, [each for name in types for each in world.resources(name, address.id)], summary
    )


def _page(
    world: World, request: Request, found: list[Resource], show: Callable[[Resource], Json]
) -> Response:
    after = request.query.get("$skipToken", "")
    rest = sorted((each for each in found if each.key > after), key=lambda each: each.key)
    page = rest[: world.page_size]
    body: Json = {"value": [show(each) for each in page]}
    if len(rest) > len(page):
        query = urlencode(request.query | {"$skipToken": page[-1].key}, safe="$", quote_via=quote)
        body["nextLink"] = f"{world.url}{quote(request.path)}?{query}"
    return Response(200, body)
