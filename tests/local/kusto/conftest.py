import pytest

from tests.local.kusto.driver import Driver


@pytest.fixture
def kusto():
    return Driver()
