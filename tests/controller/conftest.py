import itertools
import signal

import pytest

from tests.controller.support import Space
from tests.support.cluster import Cluster
from tests.support.controller import Controller, install_manifests

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster(request, _isolated_environment):
    """An API server alone, unless the module asks for the rest of the control plane with `SCHEDULES_PODS`."""
    is_whole = getattr(request.module, "SCHEDULES_PODS", False)
    with Cluster(controllers=is_whole, scheduler=is_whole) as running:
        yield running


@pytest.fixture(scope="module")
def controller(cluster):
    install_manifests(cluster, "--custom-resource", "things.test.example.com", "--watch-recipe", "zalando-postgres")
    with Controller(cluster) as running:
        yield running
        running.stop(signal.SIGKILL)
    assert [line for line in running.logs() if "trace" in line] == []


@pytest.fixture
def space(cluster, controller):
    return Space(cluster, f"test-{next(_NUMBERS)}")
