import os
import socket

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    """Fails any look-up of, or connection to, a host other than this machine."""
    connect, lookup = socket.socket.connect, socket.getaddrinfo

    def check(host):
        if host not in ("127.0.0.1", "::1", "localhost"):
            pytest.fail(f"a test tried to reach {host}")

    def guarded_connect(self, address):
        if isinstance(address, tuple):
            check(address[0])
        return connect(self, address)

    def guarded_lookup(host, *args, **kwargs):
        check(host)
        return lookup(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guarded_connect)
        patch.setattr(socket, "getaddrinfo", guarded_lookup)
        patch.setenv("NO_PROXY", "*")
        yield


@pytest.fixture(autouse=True)
def no_ambient_azure(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AZURE_", "ACTIONS_ID_TOKEN_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def rig(tmp_path):
    from deployer.local.server import LocalCloud
    from tests.support.rig import Rig

    with LocalCloud() as cloud:
        yield Rig(cloud, tmp_path / "project")
