"""Sending to an event hub over REST."""

import base64
import hmac
import re
import time
from html import escape
from urllib.parse import unquote, urlsplit

from deployer.local.arm.kinds.connections import enqueue
from deployer.local.arm.kinds.eventhubs import TIERS, Namespace
from deployer.local.arm.kinds.roles import SENDS_EVENTS, permits
from deployer.local.messages import Refusal, Request, Response, bad_request, not_served
from deployer.local.world import Resource, World

_PATH = re.compile(r"/eventhubs/([^/]+)/([^/]+)/messages")
_BATCH = "application/vnd.microsoft.servicebus.json"
_SIGNED = "SharedAccessSignature "


def is_write(request: Request) -> bool:
    return request.method == "POST"


def serve(world: World, request: Request) -> Response:
    try:
        _send(world, request)
    except Refusal as refusal:
        body = f"<Error><Code>{refusal.status}</Code><Detail>{escape(str(refusal))}</Detail></Error>"
        return Response(refusal.status, body.encode(), {"Content-Type": "application/xml; charset=utf-8"})
    return Response(201)


def _send(world: World, request: Request) -> None:
    match = _PATH.fullmatch(request.path)
    if not match or request.method != "POST":
        raise not_served(request)
    namespace = world.named(Namespace.type, match[1])
    hub = world.find(f"{namespace.id}/eventhubs/{match[2]}") if namespace else None
    if not namespace or not hub:
        raise Refusal(404, "NotFound", f"The messaging entity '{match[1]}/{match[2]}' could not be found.")
    if request.token:
        allowed = permits(world, request.caller, SENDS_EVENTS, hub.id)
    else:
        allowed = not namespace.properties["disableLocalAuth"] and _is_signed(world, request, namespace, hub)
    if not allowed:
        raise Refusal(401, "Unauthorized", "Unauthorized access: the 'Send' claim is required.")
    if hub.properties["status"] in ("Disabled", "SendDisabled"):
        raise Refusal(403, "EntityDisabled", f"The messaging entity '{hub.name}' is disabled.")
    if len(request.body) > (limit := TIERS[namespace.body["sku"]["name"]].message_bytes):
        raise Refusal(
            413, "TooLarge", f"The message has {len(request.body)} bytes, and the limit is {limit}."
        )
    enqueue(world, hub, _bodies(request))


def _bodies(request: Request) -> list[bytes]:
    if not request.headers.get("Content-Type", "").lower().startswith(_BATCH):
        return [request.body]
    batch = request.json if isinstance(request.json, list) else []
    if not batch or not all(
        isinstance(event, dict) and isinstance(event.get("Body"), str) for event in batch
    ):
        raise bad_request('A batch is a list of one or more {"Body": "text"}.')
    return [event["Body"].encode() for event in batch]


def _is_signed(world: World, request: Request, namespace: Resource, hub: Resource) -> bool:
    """Whether an unexpired signature, by a rule that may send, covers the request's path."""
    header = request.headers.get("Authorization", "")
    fields = dict(field.partition("=")[::2] for field in header.removeprefix(_SIGNED).split("&"))
    if not header.startswith(_SIGNED) or not {"sr", "sig", "se", "skn"} <= fields.keys():
        return False
    audience = urlsplit("//" + unquote(fields["sr"]).split("://")[-1]).path.rstrip("/").lower()
    if not f"{request.path.lower()}/".startswith(f"{audience}/"):
        return False
    if not fields["se"].isdecimal() or int(fields["se"]) < time.time():
        return False
    rules = [
        world.find(f"{holder.id}/authorizationrules/{unquote(fields['skn'])}") for holder in (hub, namespace)
    ]
    keys = [
        key for rule in rules if rule and "Send" in rule.properties["rights"] for key in rule.private.values()
    ]
    text = f"{fields['sr']}\n{fields['se']}".encode()
    return unquote(fields["sig"]) in (
        base64.b64encode(hmac.digest(key.encode(), text, "sha256")).decode() for key in keys
    )
