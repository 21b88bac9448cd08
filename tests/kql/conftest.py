import pytest

from tests.kql.bench import Bench


@pytest.fixture
def bench():
    return Bench()
