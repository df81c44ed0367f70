"""Stage `design`: rounds of proposing molecules, labeling them, and refitting a surrogate to the labels."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import override

import polars as pl
from pydantic import Field

from ocnet.chem.molecule import Molecule
from ocnet.design.goals import Goal, add_derived_columns, list_source_columns, meets_goals, parse_goal, validate_goals
from ocnet.design.rounds import propose_round
from ocnet.design.settings import DesignSettings
from ocnet.design.space import DesignSpace
from ocnet.errors import InputError
from ocnet.io.output import write_table
from ocnet.quantum.labels import LabelSettings
from ocplatform.cluster.resources import InfrastructureError
from ocplatform.jobs.batch_executor import build_ledger_row
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job, format_unknown_name
from ocplatform.jobs.progress import StepProgress
from ocplatform.jobs.runner import run_step
from ocplatform.jobs.stage import DriverStage, RemainingWork
from ocplatform.lake.schema import Row, Table, compute_stable_id
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.molecules import MOLECULES, ORIGINS
from ocplatform.lake.tables.proposals import PROPOSALS
from ocplatform.stages.label import LabelStage
from ocplatform.tracking.runs import RunPlan, start_run

_ALGORITHM_VERSION = 1
_SEARCH_KEYS = ("leads", "core", "max_sa_score", "max_heavy_atoms", "search_size")
_BYTES_PER_ROW = 1400  # Includes the molecule's structure and label.


class DesignStage(DriverStage):
    """Each round's proposals are committed before they are labeled, so an interrupted design resumes unchanged.

    Attributes:
        goals: Each as `COLUMN=MIN:MAX`, `COLUMN=max` or `COLUMN=min`, on columns of `labels`.
        rounds: The number of rounds. Raising it continues the same design.
        count: The number of molecules in each round.
        oracle: The settings of the labels.
    """

    stage_name = "design"
    supports_gpu = False
    uses_tracking = True
    output_tables = (MOLECULES, ORIGINS, PROPOSALS)

    goals: tuple[str, ...]
    rounds: int = Field(5, ge=1, le=1000)
    count: int = Field(100, ge=1, le=10_000)
    seed: int = Field(0, ge=0)
    oracle: LabelSettings = LabelSettings()
    settings: DesignSettings = DesignSettings()

    @property
    def _parsed_goals(self) -> list[Goal]:
        return [parse_goal(text) for text in self.goals]

    @property
    def _stored_settings(self) -> Row:
        """Everything that determines the proposals."""
        return {key: getattr(self.settings, key) for key in _SEARCH_KEYS} | {
            "goals": self.goals,
            "count": self.count,
            "seed": self.seed,
            "oracle": self._build_label_stage().versioned_method,
            "version": _ALGORITHM_VERSION,
        }

    @property
    def _design_id(self) -> str:
        return compute_stable_id(self._stored_settings)

    @override
    def validate_inputs(self) -> None:
        validate_goals(self._parsed_goals)
        for column in list_source_columns(self._parsed_goals):
            if column not in self.oracle.property_names:
                kind = f"column of {self.oracle.level} labels"
                raise InputError(f"goals: {format_unknown_name(kind, column, self.oracle.property_names)}")
        DesignSpace(self.settings)  # Its constructor validates the leads and the core.

    @override
    def build_view_sql(self, context: StepContext) -> str:
        return self._build_proposals_sql(self.rounds)

    @override
    def estimate_remaining_work(self, context: StepContext) -> RemainingWork:
        finished_count = self._count_finished_rounds(context) * self.count
        pending_count = self.rounds * self.count - finished_count
        core_seconds = pending_count * self._build_label_stage().estimate_core_seconds(self.settings.max_heavy_atoms)
        return RemainingWork(finished_count, pending_count, core_seconds, _BYTES_PER_ROW, is_measured=False)

    @override
    def run(self, context: StepContext) -> str:
        if (finished_round_count := self._count_finished_rounds(context)) < self.rounds:
            self.validate_inputs()
            context.progress.set_counts(finished_round_count, self.rounds)
            plan = RunPlan(self.stage_name, context.step, self._stored_settings, "", [], job_text=context.job.text)
            with start_run(context.tracking, plan) as run:
                for round_number in range(1, self.rounds + 1):
                    if round_number > finished_round_count:
                        self._run_round(round_number, context)
                    run.log(self._compute_metrics(round_number, context), step=round_number)
        results = self._query_results(self.rounds, context).sort("meets_goals", descending=True, maintain_order=True)
        file_name = f"{context.step}.csv"
        with tempfile.TemporaryDirectory() as directory:
            write_table([results], Path(directory, file_name))
            context.lake.write_file(file_name, Path(directory, file_name).read_bytes())
        return f"{context.lake.uri}/{file_name}"

    def _run_round(self, round_number: int, context: StepContext) -> None:
        """Propose the molecules of `round_number` unless the lake has them, label them, and record the round."""
        proposals_sql = f"FROM ({self._build_proposals_sql(round_number)}) WHERE round = {round_number}"
        if context.lake.query(proposals_sql).is_empty():
            observations = self._query_results(round_number - 1, context)
            seed = 1000 * self.seed + round_number
            batch = propose_round(self._parsed_goals, observations, self.count, self.settings, seed)
            context.progress.new_row_counts.update(context.writer.add(self._build_rows(batch, round_number, context)))
        progress = StepProgress(context.lake, context.job.name, f"{context.step} round {round_number}")
        job = Job(context.job.name, {context.step: self._build_label_stage(proposals_sql)})
        run_step(replace(context, job=job, progress=progress))
        context.progress.new_row_counts.update(progress.new_row_counts)
        if progress.deferred_counts:
            raise InfrastructureError(
                f"Round {round_number} is incomplete: {progress.deferred_counts.most_common(1)[0][0]}"
            )
        unit_id = compute_stable_id(self._design_id, round_number)
        context.writer.add({LEDGER: [build_ledger_row(job.name, context.step, self, unit_id, method=self._design_id)]})
        context.progress.set_counts(round_number, self.rounds)

    def _build_label_stage(self, select: str | None = None) -> LabelStage:
        return LabelStage(settings=self.oracle, select=select, resources=self.resources)

    def _build_proposals_sql(self, last_round: int) -> str:
        return f"""
            SELECT molecule_id, round, rank, parent_smiles, chance, sa_score, method
            FROM proposals WHERE design_id = '{self._design_id}' AND round <= {last_round}
        """

    def _count_finished_rounds(self, context: StepContext) -> int:
        sql = f"SELECT count(*) FROM ledger WHERE stage = '{self.stage_name}' AND method = '{self._design_id}'"
        return min(context.lake.query(sql).item(), self.rounds)

    def _query_results(self, last_round: int, context: StepContext) -> pl.DataFrame:
        """Return the proposals up to `last_round` with the oracle's values, which are null where it failed."""
        columns = ", ".join(list_source_columns(self._parsed_goals))
        results = context.lake.query(
            f"""
            SELECT DISTINCT ON (round, rank) smiles, round, rank, {columns}, chance, sa_score, parent_smiles
            FROM ({self._build_proposals_sql(last_round)}) JOIN molecules USING (molecule_id)
            LEFT JOIN labels USING (molecule_id, method) ORDER BY round, rank, structure_id
            """
        )
        return add_derived_columns(results).with_columns(meets_goals(results, self._parsed_goals))

    def _compute_metrics(self, round_number: int, context: StepContext) -> dict[str, float]:
        results = self._query_results(round_number, context)
        batch = results.filter(round=round_number)
        metrics = {"hit_count": batch["meets_goals"].sum(), "total_hit_count": results["meets_goals"].sum()}
        medians = batch.select(pl.median(*(goal.column for goal in self._parsed_goals))).row(0, named=True)
        return {name: float(value) for name, value in metrics.items()} | {
            f"median_{column}": median for column, median in medians.items() if median is not None
        }

    def _build_rows(self, batch: pl.DataFrame, round_number: int, context: StepContext) -> dict[Table, list[Row]]:
        rows: dict[Table, list[Row]] = {table: [] for table in self.output_tables}
        design = {"design_id": self._design_id, "job": context.job.name, "step": context.step, "round": round_number}
        design |= {"method": self.oracle.method, "goals": list(self.goals)}
        for index, proposal in enumerate(batch.iter_rows(named=True)):
            molecule = Molecule(proposal["smiles"])
            key, source = {"molecule_id": molecule.id}, {"source": context.step}
            sizes = {"heavy_atoms": molecule.heavy_atom_count, "mol_weight": molecule.mol_weight}
            identity = {"smiles": molecule.smiles, "family": "designed", "charge": molecule.charge}
            position = (round_number - 1) * self.count + index
            estimates = {name: proposal[name] for name in ("parent_smiles", "chance", "sa_score")}
            rows[MOLECULES].append(key | source | sizes | identity)
            rows[ORIGINS].append(key | source | {"set_id": self._design_id, "position": position})
            rows[PROPOSALS].append(key | design | estimates | {"rank": index + 1})
        return rows
