"""Key Vault secrets. A vault of any name exists."""

import re
import time

from deployer.local.messages import (
    Refusal,
    Request,
    Response,
    bad_request,
    json_object,
    not_served,
    require_token,
)
from deployer.local.world import World, new_id

_PATH = re.compile(r"/(keyvault/[A-Za-z0-9-]+/secrets/[A-Za-z0-9-]{1,127})(?:/([0-9a-f]{32})?)?")


def is_write(request: Request) -> bool:
    return request.method != "GET"


def serve(world: World, request: Request) -> Response:
    require_token(request)
    match = _PATH.fullmatch(request.path)
    if not match or "api-version" not in request.query:
        raise bad_request("A secret is at /keyvault/VAULT/secrets/NAME?api-version=7.4.", "BadParameter")
    key, version = match[1].lower(), match[2]
    if request.method == "PUT" and not version:
        value, version, now = json_object(request).get("value"), new_id().replace("-", ""), int(time.time())
        if not isinstance(value, str):
            raise bad_request("'value' must be a string.", "BadParameter")
        attributes = {"enabled": True, "created": now, "updated": now}
        world.store.put("secret", f"{key}/{version}", {"value": value, "attributes": attributes})
        world.store.put("secret", key, version)
    elif request.method != "GET":
        raise not_served(request)
    version = version or world.store.get(key)
    secret = world.store.get(f"{key}/{version}")
    if secret is None:
        raise Refusal(
            404, "SecretNotFound", f"The secret '{key.rpartition('/')[2]}' was not found in this vault."
        )
    return Response(200, secret | {"id": f"{world.url}/{match[1]}/{version}"})
