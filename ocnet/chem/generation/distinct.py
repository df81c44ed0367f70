"""Deduplication of the sequence of generated molecules."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from ocnet.chem.generation.candidates import GeneratedMolecule
from ocnet.errors import InputError
from ocnet.hash_set import HashSet

# The settings are exhausted when less than this fraction of a window of candidates is new.
_WINDOW_SIZE, _MIN_NEW_FRACTION = 10_000, 0.01


def iter_distinct_molecules(blocks: Iterable[list[GeneratedMolecule]], count: int) -> Iterator[list[GeneratedMolecule]]:
    """Yield the first `count` distinct molecules of `blocks`, in order. Memory grows by 8 bytes per molecule.

    Raises:
        InputError: If the settings are exhausted before `count` molecules.
    """
    seen = HashSet()
    distinct_count = window_count = window_new_count = 0
    for block in blocks:
        hashes = np.array([_hash_smiles(molecule.smiles) for molecule in block], dtype=np.int64)
        new_indices = seen.find_new_indices(hashes)
        if len(new_indices):
            yield [block[index] for index in new_indices[: count - distinct_count]]
            seen.add(hashes[new_indices])
        distinct_count += len(new_indices)
        if distinct_count >= count:
            return
        window_count, window_new_count = window_count + len(block), window_new_count + len(new_indices)
        if window_count >= _WINDOW_SIZE:
            if window_new_count < _MIN_NEW_FRACTION * window_count:
                raise InputError(
                    f"These settings give only about {distinct_count:,} different molecules; `count` is {count:,}. "
                    "Widen the size range or extend the lists."
                )
            window_count = window_new_count = 0


def _hash_smiles(smiles: str) -> int:
    return int.from_bytes(hashlib.blake2b(smiles.encode(), digest_size=8).digest(), signed=True)
