"""The chemical SQL functions: `has_substructure`, `similarity` and `standard_smiles`."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem import rdFingerprintGenerator

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError, ItemError
from ocnet.hash_set import HashSet
from ocplatform.lake.dialect.matching import MATCH, NO_MATCH, UNKNOWN, match_smiles
from ocplatform.lake.dialect.patterns import CompiledPattern, compile_patterns

_MIN_COMPILED_ROW_COUNT = 2000  # RDKit matches fewer rows in less time than it takes to load the compiled matcher.
_MORGAN_GENERATOR = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)


def register_functions(
    connection: duckdb.DuckDBPyConnection, iter_stored_smiles: Callable[[], Iterator[pl.Series]]
) -> None:
    """Add the functions to `connection`. `iter_stored_smiles` yields the canonical SMILES of the lake's molecules."""
    search = SubstructureSearch(iter_stored_smiles)
    connection.create_function(
        "has_substructure", search.match, ["VARCHAR", "VARCHAR"], "BOOLEAN", type=PythonUDFType.ARROW
    )
    connection.create_function(
        "similarity", _compute_similarity, ["VARCHAR", "VARCHAR"], "DOUBLE", null_handling=FunctionNullHandling.SPECIAL
    )
    connection.create_function(
        "standard_smiles", _standardize_smiles, ["VARCHAR"], "VARCHAR", null_handling=FunctionNullHandling.SPECIAL
    )


class SubstructureSearch:
    """`has_substructure`. The compiled matcher is used only for the SMILES from `iter_stored_smiles`."""

    def __init__(self, iter_stored_smiles: Callable[[], Iterator[pl.Series]]) -> None:
        self._iter_stored_smiles = iter_stored_smiles
        self._row_count = 0

    @cached_property
    def _stored_hashes(self) -> HashSet:
        hashes = HashSet()
        for smiles in self._iter_stored_smiles():
            hashes.add(smiles.hash().to_numpy())
        return hashes

    def match(self, smiles: pa.ChunkedArray, patterns: pa.ChunkedArray) -> pa.Array:
        """Return whether each of `smiles` contains the corresponding SMARTS in `patterns`. An invalid one does not."""
        self._row_count += len(smiles)
        texts, pattern_texts = pl.Series(smiles), pl.Series(patterns)
        results = np.zeros(len(texts), bool)
        for smarts in pattern_texts.unique():
            indices = (pattern_texts == smarts).arg_true().to_numpy()
            for pattern in compile_patterns(smarts):
                results[indices] |= self._match_pattern(texts.gather(indices), pattern)
        return pa.array(results)

    def _match_pattern(self, smiles: pl.Series, pattern: CompiledPattern) -> np.ndarray:
        results = np.full(len(smiles), UNKNOWN, np.int8)
        if self._row_count >= _MIN_COMPILED_ROW_COUNT:
            text = np.frombuffer(smiles.str.join("").item().encode(), np.uint8)
            offsets = np.concatenate([[0], smiles.str.len_bytes().to_numpy().cumsum(dtype=np.int64)])
            results = match_smiles(
                text, offsets, pattern.parents, pattern.bonded, pattern.atom_tables, pattern.bond_tables
            )
            results[~self._stored_hashes.contains(smiles.hash().to_numpy())] = UNKNOWN
        with rdBase.BlockLogs():
            for index in np.flatnonzero(results == UNKNOWN).tolist():
                structure = Chem.MolFromSmiles(smiles[index])
                results[index] = MATCH if structure and structure.HasSubstructMatch(pattern.query) else NO_MATCH
        return results == MATCH


def _standardize_smiles(text: str | None) -> str | None:
    try:
        return None if text is None else parse_smiles(text).smiles
    except ItemError:
        return None


def _compute_similarity(smiles: str | None, reference: str | None) -> float | None:
    """Return the Tanimoto similarity of the Morgan fingerprints of `smiles` and the standardized `reference`."""
    with rdBase.BlockLogs():
        structure = Chem.MolFromSmiles(smiles) if smiles else None
    if structure is None or reference is None:
        return None
    return DataStructs.TanimotoSimilarity(
        _MORGAN_GENERATOR.GetFingerprint(structure), _compute_reference_fingerprint(reference)
    )


@lru_cache(maxsize=4096)
def _compute_reference_fingerprint(text: str) -> DataStructs.ExplicitBitVect:
    try:
        return _MORGAN_GENERATOR.GetFingerprint(Chem.MolFromSmiles(parse_smiles(text).smiles))
    except ItemError as error:
        raise InputError(f"similarity: the reference {text!r} cannot be read: {error}") from None
