import pytest

from tests.policy.support import policy_cluster


@pytest.fixture(scope="module")
def cluster(_isolated_environment):
    with policy_cluster() as running:
        yield running
