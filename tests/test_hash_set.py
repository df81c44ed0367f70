import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ocnet.hash_set import HashSet

HASHES = st.integers(0, 30) | st.integers(2**64 - 5, 2**64 - 1)


@given(st.lists(st.lists(HASHES, max_size=20), max_size=12))
def test_hash_set_agrees_with_builtin_set(batches):
    hash_set, expected = HashSet(), set()
    for batch in batches:
        hashes = np.array(batch, dtype=np.uint64)
        assert hash_set.contains(hashes).tolist() == [value in expected for value in batch]
        new_indices = [batch.index(value) for value in dict.fromkeys(batch) if value not in expected]
        assert hash_set.find_new_indices(hashes).tolist() == new_indices
        hash_set.add(hashes)
        expected.update(batch)
