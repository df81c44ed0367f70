import numpy as np
import pytest

from ocnet.errors import ItemError
from ocnet.film.cache import ArrayCache


def test_cache_computes_once_for_each_kind_and_inputs(tmp_path):
    cache, values = ArrayCache(tmp_path), iter(range(9))
    keys = [("a", 1), ("a", 2), ("b", 1), ("a", 1)]
    assert [int(cache.load_or_compute(*key, lambda: {"x": next(values)})["x"]) for key in keys] == [0, 1, 2, 0]


@pytest.mark.parametrize("is_pickled", [False, True])
def test_cache_rejects_damaged_or_pickled_file(tmp_path, is_pickled):
    cache = ArrayCache(tmp_path)
    cache.save("a", 1, {"x": np.arange(100)})
    (path,) = tmp_path.iterdir()
    if is_pickled:
        np.savez(path, x=np.array([{}]))
    else:
        path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ItemError, match="damaged"):
        cache.load("a", 1)
