import pytest

from tests.support import tools
from tests.support.registry import PrivateRegistry, Registry


@pytest.fixture(autouse=True)
def _retries_without_waiting(monkeypatch):
    monkeypatch.setattr("opfit.registry.crane.RETRY_WAITS", (0, 0))


@pytest.fixture
def source(tmp_path):
    with Registry(tmp_path / "source") as running:
        yield running


@pytest.fixture
def target(tmp_path):
    with Registry(tmp_path / "target") as running:
        yield running


@pytest.fixture
def private(tmp_path, monkeypatch):
    if not tools.docker_registry():
        pytest.skip(PrivateRegistry.ABSENT)
    with PrivateRegistry(tmp_path / "private") as running:
        monkeypatch.setenv("SSL_CERT_FILE", str(running.authority))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
        running.log_in(tmp_path / "docker")
        yield running
