import pytest


@pytest.fixture(autouse=True)
def _own_cache_and_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("OPFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
