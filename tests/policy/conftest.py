import pytest

from tests.policy.support import policy_cluster


@pytest.fixture(scope="module")
def cluster(_isolated_environment):
    with policy_cluster() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(running.kubeconfig))
        yield running
