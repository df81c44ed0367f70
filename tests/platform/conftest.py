import pytest

from ocplatform.cluster.pool import RayPool
from ocplatform.lake.store import Lake


@pytest.fixture
def lake(tmp_path):
    return Lake.create(tmp_path / "lake")


@pytest.fixture(scope="session")
def ray_pool():
    """A pool on the one private Ray that all tests of a process use."""
    with RayPool("local") as pool:
        pool.start()
        yield pool
