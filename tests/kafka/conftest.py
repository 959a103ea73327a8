import pytest

from tests.support.kafka import Cluster


@pytest.fixture
def cluster():
    return Cluster()
