import time

import pytest

from deployer.local.server import LocalCloud
from tests.local.client import Client


@pytest.fixture
def cloud():
    with LocalCloud() as cloud:
        yield cloud


@pytest.fixture
def arm(cloud):
    return Client(cloud.url)


@pytest.fixture
def clock(monkeypatch):
    """Moves the wall clock on by a number of seconds, and skips the latency of recorded timing."""
    real, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(skipped))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return skipped.append
