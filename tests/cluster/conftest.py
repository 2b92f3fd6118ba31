import itertools

import pytest

from tests.cluster.support import Releases

_NUMBERS = itertools.count()


@pytest.fixture
def releases(cluster, tmp_path):
    return Releases(cluster, f"test-{next(_NUMBERS)}", tmp_path)
