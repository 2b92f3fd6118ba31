import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def server():
    """One API server and scheduler for all tests that compare a check with them."""
    with Cluster(controllers=False) as running:
        running.add_namespace("ns")
        yield running
