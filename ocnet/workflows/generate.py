"""Generation of new conjugated molecules."""

import itertools
from collections.abc import Iterator
from functools import partial

import polars as pl

from ocnet.chem.generation.candidates import GeneratedMolecule, generate_candidates, validate_generation_settings
from ocnet.chem.generation.distinct import iter_distinct_molecules
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.errors import Failure, InputError
from ocnet.workers import WorkerPool, count_local_cores
from ocnet.workflows.rows import ResultStream, make_table_workflow

_SCHEMA = {"smiles": pl.String, "family": pl.String, "heavy_atoms": pl.Int32, "mol_weight": pl.Float64}
_CHUNK_SIZE = 500
_CHUNK_TIMEOUT_S = 600
# Generating fewer molecules takes less time than starting a process.
_MIN_MOLECULES_PER_WORKER = 2000


@make_table_workflow
def generate(count: int, settings: GenerationSettings | None = None, workers: int | None = None) -> ResultStream:
    """Generate distinct molecules. They depend only on `settings`, and a larger `count` only appends rows.

    Args:
        count: The number of molecules.
        settings: The seed, size range, family weights and building blocks.
        workers: The number of processes. Default: one for each core.

    Returns:
        The columns `smiles`, `family`, `heavy_atoms` and `mol_weight`.

    Raises:
        InputError: `count` is below 1, or `settings` is invalid or cannot produce `count` molecules.
    """
    if count < 1:
        raise InputError(f"`count` must be at least 1; got {count}.")
    settings = settings or GenerationSettings()
    validate_generation_settings(settings)
    worker_count = min(workers or count_local_cores(), count // _MIN_MOLECULES_PER_WORKER)
    if worker_count > 1:
        chunks = _generate_in_parallel(settings, worker_count)
    else:
        chunk_size = min(count + 20, _CHUNK_SIZE)
        chunks = map(partial(_generate_chunk, settings, chunk_size), itertools.count(0, chunk_size))
    batches = (pl.DataFrame(rows, _SCHEMA, orient="row") for rows in iter_distinct_molecules(chunks, count))
    return ResultStream(count, batches)


def _generate_in_parallel(settings: GenerationSettings, worker_count: int) -> Iterator[list[GeneratedMolecule]]:
    with WorkerPool(worker_count) as pool:
        starts = itertools.count(0, _CHUNK_SIZE)
        for chunk in pool.map(partial(_generate_chunk, settings, _CHUNK_SIZE), starts, _CHUNK_TIMEOUT_S):
            if isinstance(chunk, Failure):
                raise InputError(f"Generation failed: {chunk.reason}")
            yield chunk


def _generate_chunk(settings: GenerationSettings, chunk_size: int, start: int) -> list[GeneratedMolecule]:
    return generate_candidates(settings, start, start + chunk_size)
