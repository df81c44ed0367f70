"""The cost of planning, committing and querying on a lake of synthetic rows.

    python benchmarks/lake_scale.py DIRECTORY [--molecules 10000000] [--labels 1000000]

Times are CPU seconds, summed over threads. The lake in DIRECTORY is filled on the first run and kept.
"""

import argparse
import pickle
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa

from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.generation.settings import GenerationSettings
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.batch_executor import BatchResult
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job
from ocplatform.jobs.planning import find_backlog, write_pending_units
from ocplatform.jobs.runner import CommitBuffer
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import FLOAT32_LIST, FLOAT64, UNIT_ID_COLUMN, Table
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES
from ocplatform.stages.label import LabelStage

STAGE = LabelStage()
ATOM_COUNT = 110  # A generated molecule of mean size, with its hydrogens.
RANDOM = np.random.default_rng(0)
QUERY = """
    SELECT smiles, s0s1_ev FROM labels JOIN molecules USING (molecule_id)
    WHERE s0s1_ev BETWEEN 0.6 AND 0.8 AND heavy_atoms < 60 ORDER BY hole_reorg_ev LIMIT 100
"""


def create_context(lake: Lake) -> StepContext:
    return StepContext.from_job(Job("scale", {"label": STAGE}), "label", lake, SerialPool())


def add_molecules(lake: Lake, molecule_count: int) -> None:
    smiles = [molecule.smiles for molecule in generate_candidates(GenerationSettings(), 0, 500)]
    writer = LakeWriter(lake)
    with SqlSession(lake) as session:
        session.define_view("real", pa.table({"i": range(500), "text": smiles}))
        sql = f"""
            SELECT md5(n::TEXT) AS molecule_id, a.text[:60] || b.text[-60:] AS smiles, 20 + n % 90 AS heavy_atoms
            FROM range({molecule_count}) numbers(n)
            JOIN real a ON a.i = hash(n) % 500 JOIN real b ON b.i = hash(n + 1) % 500
        """
        for batch in session.iter_batches(sql, 250_000):
            writer.add({MOLECULES: pa.table(batch)})


def build_results(units: pa.Table, atom_count: int) -> dict[Table, pa.Table]:
    """Return the rows that actors would send for `units`. The values are random, which compresses badly."""
    count, unit_ids = len(units), units["unit_id"]
    ids = {"structure_id": unit_ids, "molecule_id": units["molecule_id"], "method": [STAGE.method] * count}

    def to_lists(values: np.ndarray) -> pa.Array:
        return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * values.shape[1], values.ravel())

    labels = {field.name: RANDOM.random(count) for field in LABELS.schema if field.type == FLOAT64}
    list_names = [field.name for field in LABELS.schema if field.type == FLOAT32_LIST]
    labels |= {name: to_lists(RANDOM.random((count, atom_count), "f")) for name in list_names}
    geometry = {
        "atomic_numbers": to_lists(RANDOM.choice(np.array([1, 6, 6, 7], np.int32), (count, atom_count))),
        "positions_angstrom": to_lists(RANDOM.random((count, 3 * atom_count), "f")),
    }
    entry = {
        "stage": "label",
        "method": STAGE.versioned_method,
        "attempt": 1,
        "ok": True,
        "core_seconds": 10.0,
        "rows": 2,
    }
    ledger = {"unit_id": unit_ids} | {name: [value] * count for name, value in entry.items()}
    return {
        LEDGER: LEDGER.to_arrow(pa.table(ledger)),
        STRUCTURES: STRUCTURES.to_arrow(pa.table(ids | geometry)).append_column(UNIT_ID_COLUMN, unit_ids),
        LABELS: LABELS.to_arrow(pa.table(ids | labels)).append_column(UNIT_ID_COLUMN, unit_ids),
    }


def list_pending_units(lake: Lake, unit_count: int) -> pa.Table:
    with create_context(lake).open_session() as session:
        find_backlog(session, STAGE, retry_failed=False)
        return session.query(f"SELECT unit_id, molecule_id FROM pending_units LIMIT {unit_count}").to_arrow()


def measure_cpu_seconds(action: Callable[[], object]) -> float:
    start_time = time.process_time()
    action()
    return time.process_time() - start_time


def measure_planning(lake: Lake) -> str:
    with create_context(lake).open_session() as session, tempfile.TemporaryDirectory() as directory:
        start_time = time.process_time()
        backlog = find_backlog(session, STAGE, retry_failed=False)
        count_s = time.process_time() - start_time
        write_s = measure_cpu_seconds(partial(write_pending_units, session, STAGE, Path(directory, "units")))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"plan: {backlog}: counted in {count_s:.1f} s, written with inputs in {write_s:.1f} s, peak {peak_gb:.2f} GB"


def measure_commit_rate(lake: Lake, units: pa.Table) -> float:
    """Return the units per CPU second through the runner's buffer, from pickled batches of 50 as Ray delivers them."""
    batches = [
        pickle.dumps(BatchResult(build_results(units.take(np.arange(start, start + 50)), ATOM_COUNT)))
        for start in range(0, len(units), 50)
    ]

    def commit_batches() -> None:
        with CommitBuffer(create_context(lake)) as buffer:
            for batch in batches:
                buffer.add(pickle.loads(batch).rows)
                buffer.commit_if_due()

    return len(units) / measure_cpu_seconds(commit_batches)


def measure_commit_cost(lake: Lake, units: pa.Table) -> str:
    writer = LakeWriter(lake)
    commits = [build_results(units.slice(start, 1000), ATOM_COUNT) for start in range(0, len(units), 1000)]
    first_s, *later_s = (measure_cpu_seconds(partial(writer.commit, rows)) for rows in commits)
    return f"{statistics.median(later_s):.3f} s (the first, which reads the keys, {first_s:.2f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--molecules", type=int, default=10_000_000)
    parser.add_argument("--labels", type=int, default=1_000_000)
    arguments = parser.parse_args()

    lake = Lake.create(arguments.directory)
    if not lake.get_versions("molecules"):
        add_molecules(lake, arguments.molecules)
        writer = LakeWriter(lake)
        for units in list_pending_units(lake, arguments.labels).combine_chunks().to_batches(20_000):
            writer.commit(build_results(pa.table(units), atom_count=1))

    # A new process, so that the peak memory is that of planning alone.
    with ProcessPoolExecutor(1, get_context("forkserver")) as executor:
        print(executor.submit(measure_planning, lake).result())
    print(f"filter and join: {measure_cpu_seconds(partial(lake.query, QUERY)):.1f} s")
    units = list_pending_units(lake, 70_000).combine_chunks()
    with tempfile.TemporaryDirectory() as directory:
        print(f"commit of 1,000 labels, new lake: {measure_commit_cost(Lake.create(directory), units[:10_000])}")
    for name in (
        "ledger",
        "structures",
        "labels",
    ):  # Delta checkpoints every 100 commits; a commit reads the log since.
        lake.load_table(name).create_checkpoint()
    print(f"commit of 1,000 labels, this lake: {measure_commit_cost(lake, units[:10_000])}")
    print(f"labels committed with their structures: {measure_commit_rate(lake, units[10_000:]):,.0f} per second")


if __name__ == "__main__":
    main()
