"""Stage `generate`: the first `count` distinct molecules of the generator's sequence."""

import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, override

import pyarrow as pa
from pydantic import Field

from ocnet.chem.generation.candidates import generate_candidates, validate_generation_settings
from ocnet.chem.generation.distinct import iter_distinct_molecules
from ocnet.chem.generation.settings import GenerationSettings
from ocnet.chem.molecule import Molecule
from ocnet.errors import Failure
from ocnet.workers import WorkerPool
from ocplatform.cluster.resources import InfrastructureError
from ocplatform.jobs.batch_executor import build_ledger_row
from ocplatform.jobs.stage import DriverStage, RemainingWork
from ocplatform.lake.schema import Table, compute_stable_id
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.molecules import MOLECULES, ORIGINS

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

_BLOCK_SIZE = 10_000
_BLOCK_TIMEOUT_S = 3600
# Up to this many draws take less time than starting an actor, so the driver makes them.
_MAX_LOCAL_DRAW_COUNT = 4000
_LOCAL_BLOCK_SIZE = 250
_SAMPLE_SIZE = 300
_BYTES_PER_ROW = 45
_CHARGED_ATOM = re.compile(r"[+-]\d?]")
_DRAW_COLUMNS = ("smiles", "family", "heavy_atoms", "mol_weight", "molecule_id", "charge", "position", "core_seconds")


class _Draw(NamedTuple):
    """One molecule of the sequence, in the order of `_DRAW_COLUMNS`."""

    smiles: str
    family: str
    heavy_atom_count: int
    mol_weight: float
    molecule_id: str
    charge: int
    position: int
    core_seconds: float


class GenerateStage(DriverStage):
    """Blocks of draws are computed in parallel but committed in order, so the lake holds a prefix of the sequence."""

    stage_name = "generate"
    supports_gpu = False
    output_tables = (MOLECULES, ORIGINS)

    count: int = Field(ge=1, le=10**9)
    name: str = "generated"
    settings: GenerationSettings = GenerationSettings()

    @property
    def method(self) -> str:
        """The set's name, and the fingerprint of the settings that define its sequence."""
        return f"{self.name}@{self.settings.fingerprint}"

    @property
    def _set_id(self) -> str:
        return compute_stable_id(self.method)

    @override
    def validate_inputs(self) -> None:
        validate_generation_settings(self.settings)

    @override
    def build_view_sql(self, context: StepContext) -> str:
        return f"SELECT molecule_id FROM origins WHERE set_id = '{self._set_id}' ORDER BY position LIMIT {self.count}"

    @override
    def estimate_remaining_work(self, context: StepContext) -> RemainingWork:
        finished_count = min(self._query_stored_prefix(context)[0], self.count)
        if not (pending_count := self.count - finished_count):
            return RemainingWork(finished_count, 0)
        sample = self._build_columns(_generate_draws(self.settings, range(_SAMPLE_SIZE)))
        core_seconds = pending_count * fmean(sample["core_seconds"])
        return RemainingWork(finished_count, pending_count, core_seconds, _BYTES_PER_ROW, sample)

    @override
    def run(self, context: StepContext) -> str:
        from ocplatform.jobs.runner import CommitBuffer  # Workers import this module, and need no Delta or DuckDB.

        stored_count, start = self._query_stored_prefix(context)
        context.progress.set_counts(min(stored_count, self.count), self.count)
        if stored_count >= self.count:
            return ""
        self.validate_inputs()
        context.writer.recover_pending_commit()  # Another job may have written `origins` but not yet `molecules`.
        with closing(self._iter_new_blocks(start, context)) as new_blocks, CommitBuffer(context) as buffer:
            blocks: Any = chain(self._iter_stored_blocks(start, context), new_blocks)
            for block in iter_distinct_molecules(blocks, self.count):
                if isinstance(block[0], _Draw):
                    buffer.add(self._build_rows(block, context))
                    context.progress.advance(len(block))
                    buffer.commit_if_due()
        return ""

    def _query_stored_prefix(self, context: StepContext) -> tuple[int, int]:
        """Return the number of this sequence's molecules in the lake, and the position of the next draw."""
        counts = "count(*), coalesce(max(position) + 1, 0)"
        return context.query(f"SELECT {counts} FROM origins WHERE set_id = '{self._set_id}'").row(0)

    def _iter_stored_blocks(self, stop: int, context: StepContext) -> Iterator[list[Any]]:
        with context.open_session() as session:
            ids_sql = f"SELECT molecule_id FROM origins WHERE set_id = '{self._set_id}' AND position < {stop}"
            for batch in session.iter_batches(f"SELECT smiles FROM molecules WHERE molecule_id IN ({ids_sql})"):
                yield [Molecule(smiles) for smiles in batch["smiles"].to_pylist()]

    def _iter_new_blocks(self, start: int, context: StepContext) -> Generator[list[_Draw]]:
        """Yield the infinite sequence from the position `start`, in order."""
        settings = _SettingsWithLists(**asdict(self.settings), lists=self.settings.read_lists())
        progress = context.progress
        if self.count - progress.finished_count <= _MAX_LOCAL_DRAW_COUNT:
            for _ in range(_MAX_LOCAL_DRAW_COUNT // _LOCAL_BLOCK_SIZE):
                yield _generate_draws(settings, range(start, start := start + _LOCAL_BLOCK_SIZE))
        while True:
            draws_per_molecule = 1.02 * (start + 1) / (progress.finished_count + 1)
            draw_count = int(draws_per_molecule * (self.count - progress.finished_count)) + 1
            starts = range(start, start + draw_count, _BLOCK_SIZE)
            work = partial(_generate_block, settings, _BLOCK_SIZE)
            blocks_by_start: dict[int, list[_Draw]] = {}
            with closing(context.pool.map(work, partial(iter, starts), len(starts), self.resources)) as block_lists:
                for block in chain.from_iterable(block_lists):
                    if isinstance(block, Failure):
                        raise InfrastructureError(f"The generator failed: {block.reason}")
                    blocks_by_start[block[0].position] = block
                    while start in blocks_by_start:
                        yield blocks_by_start.pop(start)
                        start += _BLOCK_SIZE

    def _build_columns(self, draws: list[Any]) -> dict[str, list]:
        columns = dict(zip(_DRAW_COLUMNS, map(list, zip(*draws, strict=True)), strict=True))
        return columns | {"source": [self.name] * len(draws), "set_id": [self._set_id] * len(draws)}

    def _build_rows(self, draws: list[Any], context: StepContext) -> dict[Table, pa.Table]:
        columns = self._build_columns(draws)
        unit_id = compute_stable_id(self._set_id, draws[0].position, draws[-1].position)
        entry = build_ledger_row(context.job.name, context.step, self, unit_id, method=self.method)
        entry |= {"items": len(draws), "rows": 2 * len(draws), "core_seconds": sum(columns["core_seconds"])}
        rows = pa.table(columns)
        return {LEDGER: LEDGER.to_arrow([entry])} | {
            table: table.to_arrow(rows.select([name for name in table.schema.names if name in columns]))
            for table in self.output_tables
        }


@dataclass(frozen=True)
class _SettingsWithLists(GenerationSettings):
    """Settings that include the text of the building-block lists, because a worker may lack their files."""

    lists: tuple[str, ...] = ()

    @override
    def read_lists(self) -> tuple[str, ...]:
        return self.lists


def _generate_draws(settings: GenerationSettings, positions: range) -> list[_Draw]:
    start_time = time.thread_time()
    candidates = generate_candidates(settings, positions.start, positions.stop)
    core_seconds = (time.thread_time() - start_time) / len(candidates)
    draws = []
    for candidate, position in zip(candidates, positions, strict=True):
        molecule = Molecule(candidate.smiles)
        # Molecule.charge parses the SMILES, so skip it when no atom has a formal charge.
        charge = molecule.charge if _CHARGED_ATOM.search(candidate.smiles) else 0
        draws.append(_Draw(*candidate, molecule.id, charge, position, core_seconds))
    return draws


def _generate_block(settings: GenerationSettings, size: int, start: int, workers: WorkerPool) -> list[_Draw] | Failure:
    return next(workers.map(partial(_generate_draws, settings), [range(start, start + size)], _BLOCK_TIMEOUT_S))
