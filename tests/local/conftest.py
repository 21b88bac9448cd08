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
