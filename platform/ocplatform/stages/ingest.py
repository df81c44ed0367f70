"""Stage `ingest`: a table or structure file as molecules, geometries and measurements."""

import hashlib
import json
import pickle
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, Self, override

from pydantic import PrivateAttr

from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import Molecule
from ocnet.chem.solvents import resolve_solvent
from ocnet.errors import Failure, InputError, ItemError
from ocnet.io.entry import Entry
from ocnet.io.table import read_table
from ocnet.workers import WorkerPool
from ocplatform.jobs.stage import JobPath, MapStage, OutputEstimate, TimeoutSeconds
from ocplatform.lake.retirement import retire_stale_rows
from ocplatform.lake.schema import Row, Rows, Table, compute_stable_id, quote_literal
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.tables.bookkeeping import FAILURES
from ocplatform.lake.tables.molecules import MEASUREMENTS, MOLECULES, ORIGINS, STRUCTURES, encode_geometry
from ocplatform.stages.ingest_rows import iter_file_rows, require_measured_columns
from ocplatform.stages.ingest_sets import SetClaim, SetRegistry

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

# Incremented when the same file can give other rows. A stored set is then replaced, unless its rows are the same.
READER_VERSION = 2
_MAX_COMPARED_ROW_COUNT = 100_000  # The comparison is serial, so a larger set is replaced without one.
_COMPARED_COLUMNS = {
    ORIGINS: ("position", "molecule_id", "structure_id"),
    MEASUREMENTS: ("position", "property", "value", "solvent", "split"),
    FAILURES: ("item",),
}


class IngestStage(MapStage):
    """Reads one file as a set, one unit for each row. If the step's file changes, the new set replaces the old one.

    Attributes:
        path: The file.
        name: The set's name. Default: the file's name without its extension.
        project: Distinguishes this step from steps of the same name that share the lake. Default: the job file's
            directory.
        smiles_column: Default: detected from the headers. Several are named components, such as a donor and an
            acceptor; the first is the row's molecule.
        solvent_column: Default: the column called solvent, if there is one.
        split_column: The column that assigns rows to train, valid or test.
        group_column: The column, such as a DOI, whose groups training keeps on one side of a split.
        properties: The columns to store as measurements. Default: those of known properties or mostly of numbers.
    """

    stage_name = "ingest"
    output_tables = (MOLECULES, ORIGINS, MEASUREMENTS, STRUCTURES)
    identity_columns = ("item",)
    batch_size = 256

    path: JobPath
    name: str | None = None
    project: str | None = None
    smiles_column: str | tuple[str, ...] | None = None
    solvent_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    properties: tuple[str, ...] | None = None
    time_limit_s: TimeoutSeconds = 60

    _claim: SetClaim = PrivateAttr()

    @property
    def source(self) -> str:
        """The set's name."""
        return self.name or self.path.name.removesuffix(".gz").rpartition(".")[0] or self.path.name

    @property
    @override
    def method(self) -> str:
        return f"{self.source}@{self._claim.set_id}"

    @property
    @override
    def default_core_seconds(self) -> float:
        return 5e-4

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(rows_per_unit=len(self.output_tables))

    @override
    def validate_inputs(self) -> None:
        if not self.path.is_file():
            raise InputError(f"`path`: there is no file {self.path}. A path is relative to the job file.")
        table = read_table(self.path, self.smiles_column)
        for column in filter(None, (self.solvent_column, self.split_column, self.group_column)):
            table.require_column(column)
        require_measured_columns(table, self.properties or ())

    @override
    def validate_in_job(self, context: StepContext) -> None:
        self._build_claim(SetRegistry(context, self.source))

    @override
    def build_view_sql(self, context: StepContext) -> str:
        # The text is hashed into the ids of stored selections.
        rows_sql = f"FROM origins WHERE source = {quote_literal(self.source)}"
        sql = f"SELECT molecule_id, position, name, fields {rows_sql}"
        if context.lake.query(f"SELECT count(DISTINCT set_id) {rows_sql}").item() <= 1:
            return sql
        registry = SetRegistry(context, self.source)
        owner = self._build_claim(registry)[0].owner
        set_id = next((claim.set_id for claim in registry.current_claims if claim.owner == owner), None)
        return f"{sql} AND set_id = {quote_literal(set_id)}" if set_id else sql

    @override
    def prepare(self, context: StepContext) -> Self:
        self.validate_inputs()  # An unreadable file must not end the claim on the previous set.
        registry = SetRegistry(context, self.source)
        claim, content_id = self._build_claim(registry)
        unclaimed, edition_count = registry.find_unclaimed_set(claim)
        # The edition count distinguishes a file that was changed and then changed back.
        prepared = self._with_claim(replace(claim, set_id=f"{content_id}-{edition_count}"))
        stored_claims = [*registry.current_claims, *filter(None, [unclaimed])]
        if matches := [stored for stored in stored_claims if stored.has_content(content_id)]:
            stored = max(matches, key=lambda match: match.reader_version)
            reused = self._with_claim(replace(claim, set_id=stored.set_id))
            if stored.reader_version == READER_VERSION or reused._has_same_rows(context):
                prepared = reused
        if not context.dry_run:
            registry.commit_claim(prepared._claim, unclaimed)
        return prepared

    def _build_claim(self, registry: SetRegistry) -> tuple[SetClaim, str]:
        """Return the step's claim, and the hash of its file and settings."""
        try:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"`path`: {self.path} cannot be read: {error.strerror}.") from None
        settings = [self.smiles_column, self.solvent_column, self.split_column, self.properties]
        settings += [self.group_column] if self.group_column else []  # Without it, the ids are those of format 1.
        content_id = compute_stable_id(digest, self.source, *settings)
        return registry.build_claim(self.project, self.path, compute_stable_id(*settings), content_id), content_id

    def _with_claim(self, claim: SetClaim) -> Self:
        copy = self.model_copy()
        copy._claim = replace(claim, reader_version=READER_VERSION)
        return copy

    def _has_same_rows(self, context: StepContext) -> bool:
        """Return whether reading the file again gives the rows that an older reader stored for the claimed set."""
        with SqlSession(context.lake) as session:
            self.define_inputs(session)
            units = session.query(f"{self.build_units_sql()} LIMIT {_MAX_COMPARED_ROW_COUNT + 1}").to_dicts()
            if len(units) > _MAX_COMPARED_ROW_COUNT:
                return False
            stored = {}
            for table, columns in _COMPARED_COLUMNS.items():
                column, value = ("method", self.method) if table == FAILURES else ("set_id", self._claim.set_id or "")
                sql = f"SELECT {', '.join(columns)} FROM {table.name} WHERE {column} = {quote_literal(value)}"
                stored[table] = set(session.query(sql).rows())
        computed: dict[Table, set[tuple]] = {table: set() for table in _COMPARED_COLUMNS}
        batches = [list(batch) for batch in batched(units, self.batch_size, strict=False)]
        with WorkerPool(1) as workers:
            for batch, outcomes in zip(
                batches, workers.map(self.compute_batch, batches, self.time_limit_s), strict=True
            ):
                if isinstance(outcomes, Failure):
                    return False
                for unit, outcome in zip(batch, outcomes, strict=True):
                    rows = {FAILURES: [unit]} if isinstance(outcome, Failure) else outcome
                    for table, columns in _COMPARED_COLUMNS.items():
                        computed[table].update(tuple(map(row.get, columns)) for row in rows.get(table, ()))
        return computed == stored

    @override
    def define_inputs(self, session: SqlSession) -> None:
        table = read_table(self.path, self.smiles_column)
        text_columns = {
            "name": table.find_column("name"),
            "solvent": table.require_column(self.solvent_column)
            if self.solvent_column
            else table.find_column("solvent"),
            "split": self.split_column and table.require_column(self.split_column),
            "split_group": self.group_column and table.require_column(self.group_column),
        }
        session.define_view("file_rows", iter_file_rows(table, text_columns, self.properties))

    @override
    def build_units_sql(self) -> str:
        return f"SELECT concat({quote_literal(self.source)}, ' row ', position) AS item, * FROM file_rows"

    @override
    def compute(self, unit: Row) -> Rows:
        # `iter_file_rows` pickled the entry on the driver; no pickle comes from the user's file.
        components = {name: _load_structure(entry) for name, entry in pickle.loads(unit["entry"]).items()}
        molecule, geometry = next(iter(components.values()))
        smiles_by_component = {name: component.smiles for name, (component, _) in components.items()}
        identity = {"molecule_id": molecule.id, "source": self.source}
        row_key = identity | {"set_id": self._claim.set_id, "position": unit["position"]}
        sizes = {"heavy_atoms": molecule.heavy_atom_count, "mol_weight": molecule.mol_weight, "charge": molecule.charge}
        origin = row_key | {"name": unit["name"], "note": molecule.note or None, "fields": unit["fields"]}
        rows: dict[Table, list[Row]] = {MOLECULES: [identity | sizes | {"smiles": molecule.smiles}], ORIGINS: [origin]}
        if geometry is not None:
            origin["structure_id"] = compute_stable_id(molecule.id, geometry.positions_angstrom.round(4).tolist())
            ids = {"structure_id": origin["structure_id"], "molecule_id": molecule.id, "method": "input"}
            rows[STRUCTURES] = [ids | encode_geometry(geometry)]
        problems = list(unit["problems"] or [])
        try:
            rows[MEASUREMENTS] = [
                row_key | measurement for measurement in _build_measurements(unit, smiles_by_component)
            ]
        except ItemError as error:
            problems.append(f"the row's values were left out: {error}")
        if problems:
            reason = "; ".join(problems)
            rows[FAILURES] = [{"item": unit["item"], "kind": "input", "reason": reason, "input": unit["fields"]}]
        return rows

    @override
    def finalize(self, context: StepContext) -> None:
        SetRegistry(context, self.source).delete_replaced_sets(self._claim.project)
        retire_stale_rows(context.writer)


def _load_structure(entry: Entry) -> tuple[Molecule, Geometry | None]:
    """Return the molecule and geometry of `entry`. A polymer is stored as its repeat unit, with the two `*`."""
    if repeat_unit := entry.load_repeat_unit():
        return Molecule(repeat_unit.smiles, repeat_unit.note), None
    return entry.load()


def _build_measurements(unit: Row, smiles_by_component: dict[str, str]) -> list[Row]:
    smiles, *other_smiles = smiles_by_component.values()
    values = {name: value for name, value in json.loads(unit["values"]).items() if value is not None}
    solvent = resolve_solvent(unit["solvent"], smiles) if values and unit["solvent"] else None
    conditions = {"solvent": solvent, "split": unit["split"], "split_group": unit["split_group"]}
    conditions["components"] = json.dumps(smiles_by_component) if other_smiles else None
    return [conditions | {"property": name, "value": value} for name, value in values.items()]
