"""Stage `finetune`: trains and registers a model on rows of the lake or of a file."""

import hashlib
import secrets
import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, override

from pydantic import Field, model_validator

from ocnet.errors import InputError
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.learn.shipped import DEFAULT_PARENT
from ocplatform.jobs.model_name import ModelName
from ocplatform.jobs.stage import JobPath
from ocplatform.lake.schema import Row, quote_literal
from ocplatform.lake.tables.bookkeeping import FAILURES, SELECTIONS
from ocplatform.lake.tables.molecules import MOLECULES
from ocplatform.stages.registering import (
    TRAINING_DIRECTORY,
    RegisteringStage,
    list_table_inputs,
    validate_model_reference,
)
from ocplatform.tracking.registry import PinnedModel, resolve_model
from ocplatform.tracking.runs import FileInput, TableInput, find_trained_model
from ocplatform.training.finetuning import FinetuneRequest, SettingsSearch, run_finetuning

if TYPE_CHECKING:
    import polars as pl

    from ocplatform.jobs.context import StepContext


@dataclass(frozen=True)
class FinetuneStageSettings(FinetuneSettings, DataSettings):
    """The keys of both settings classes, which share `seed`."""

    def __post_init__(self) -> None:
        DataSettings.__post_init__(self)
        FinetuneSettings.__post_init__(self)


class FinetuneStage(RegisteringStage):
    """Trains on `file`, on the result of the query `rows`, or by default on the lake's `measurements`."""

    stage_name = "finetune"
    input_table = MOLECULES

    settings: FinetuneStageSettings
    file: JobPath | None = None
    rows: str | None = None
    smiles_column: str | tuple[str, ...] | None = None
    parent: ModelName | None = Field(DEFAULT_PARENT, alias="from")

    @model_validator(mode="after")
    def _validate_exclusive_keys(self) -> Self:
        if sum(map(bool, (self.file, self.rows, self.select))) > 1:
            raise InputError("give only one of `file`, `rows` and `select`")
        if self.settings.preset and self.parent not in (None, DEFAULT_PARENT):
            raise InputError("give `preset` or `from`, not both: the parent determines the encoder's architecture")
        return self

    @property
    def parent_reference(self) -> str | None:
        """The model to start from, or None for random weights."""
        return None if self.settings.preset else self.parent

    @property
    def search_settings(self) -> dict[str, Any]:
        """The settings of a sweep that enter the fingerprint."""
        return {}

    @override
    def validate_inputs(self) -> None:
        super().validate_inputs()
        if self.file and not self.file.is_file():
            raise InputError(f"`file` does not exist: {self.file}.")

    @override
    def validate_in_job(self, context: StepContext) -> None:
        if self.parent_reference:
            validate_model_reference(self.parent_reference, context)
        if self.rows:
            with context.open_session() as session:
                session.build_relation(self.rows)

    @override
    def train_models(self, context: StepContext) -> list[PinnedModel]:
        request = self._build_request(context)
        return [find_trained_model(context.tracking, request.unresolved_plan) or self._train(request, context)]

    def create_search(self, request: FinetuneRequest, context: StepContext) -> SettingsSearch | None:
        """Return the search that precedes the training of `request` in `context`, or None to use its own settings."""
        return None

    def _build_request(self, context: StepContext) -> FinetuneRequest:
        data = self.settings if self.file or self.rows else self._resolve_property_names(context)
        source, rows_digest, inputs = self._read_training_rows(data, context)
        return FinetuneRequest(
            stage=self.stage_name,
            model_name=context.step,
            source=source,
            rows_digest=rows_digest,
            inputs=inputs,
            data=data,
            settings=self.settings,
            smiles_column=self.smiles_column,
            parent=resolve_model(self.parent_reference, context.tracking) if self.parent_reference else None,
            job_text=context.job.text,
            device=self.device,
            half_precision=self.half_precision,
            search_settings=self.search_settings,
        )

    def _resolve_property_names(self, context: StepContext) -> DataSettings:
        """Return the settings with each target and feature under the name that `ingest` stored it by."""
        from ocnet.learn.measurements import get_property_name  # Imports the table reader.

        stored_names = set(context.query("SELECT DISTINCT property FROM measurements")["property"])
        targets, features = (
            tuple(name if name in stored_names else get_property_name(name) or name for name in names)
            for names in (self.settings.targets, self.settings.features)
        )
        return replace(self.settings, targets=targets, features=features)

    def _read_training_rows(
        self, data: DataSettings, context: StepContext
    ) -> tuple[Path | pl.DataFrame, str, list[TableInput | FileInput]]:
        """Return the rows, their digest, and the versions of the file or tables that they come from."""
        if self.file:
            file_input = FileInput.from_path(self.file)
            return self.file, file_input.version, [file_input]
        with context.open_session() as session:
            sql = self.rows or self._build_measurements_sql(data)
            # Sorted, because the split and the fingerprint must not depend on the order of the table's files.
            rows = session.query(sql).sort("*")
            table_names = session.find_tables(sql) | session.find_tables(self.select or sql) | {MOLECULES.name}
            table_names -= {SELECTIONS.name}
            versions = {name: version for name, version in session.versions.items() if name in table_names}
        if rows.is_empty():
            targets = ", ".join(self.settings.targets)
            cause = "the query `rows` returns none" if self.rows else f"`measurements` has no value of {targets}"
            raise InputError(f"There are no training rows: {cause}.")
        return rows, hashlib.sha256(rows.write_ndjson().encode()).hexdigest(), list_table_inputs(context, versions)

    def _build_measurements_sql(self, data: DataSettings) -> str:
        """Return SQL that pivots `measurements` to the ingested rows, with the columns that `data` names."""
        columns = {"smiles": "smiles"}
        if isinstance(self.smiles_column, tuple) and len(self.smiles_column) > 1:
            columns = {name: f"(components ->> {quote_literal(name)})" for name in self.smiles_column}
        columns |= {"solvent": "solvent", "split": "split"}
        if data.group_column:
            columns[data.group_column] = "split_group"
        for name in filter(None, [*data.targets, *data.features, data.weight_column]):
            columns[name] = f"any_value(value) FILTER (property = {quote_literal(name)})"
        select_list = ", ".join('{} AS "{}"'.format(sql, name.replace('"', '""')) for name, sql in columns.items())
        return f"""
            SELECT {select_list} FROM measurements JOIN selected USING (molecule_id)
            GROUP BY set_id, position, selected.smiles, solvent, split, split_group, components
            HAVING bool_or(property IN ({", ".join(map(quote_literal, data.targets))}))
        """

    def _train(self, request: FinetuneRequest, context: StepContext) -> PinnedModel:
        # Imported here, so that a step that is already trained loads neither Ray nor torch.
        from ocplatform.training.distributed.ensemble import train_ensemble_on_ray

        def on_progress(name: str, finished_count: int, total_count: int) -> None:
            context.progress.set_counts(finished_count, total_count)

        context.writer.pin({table.name: table.version for table in request.inputs if isinstance(table, TableInput)})
        prepared = request.prepare(None, on_progress)
        if model := find_trained_model(context.tracking, prepared.plan):  # Its defaults were once given explicitly.
            return model
        train_ensemble = partial(train_ensemble_on_ray, resources=context.pool.resolve_resources(self.resources))
        search = self.create_search(request, context)
        # Not removed on failure, because it then holds the uncalibrated networks.
        root = context.lake.get_path(TRAINING_DIRECTORY) if context.lake.is_local else tempfile.gettempdir()
        directory = Path(root, f"{context.step}-{secrets.token_hex(8)}")
        model, result = run_finetuning(context.tracking, prepared, train_ensemble, directory, on_progress, search)
        shutil.rmtree(directory)
        failures = self._build_failure_rows(result.skipped, prepared.plan.fingerprint, model, context)
        context.progress.new_row_counts.update(context.writer.add({FAILURES: failures}))
        return model

    def _build_failure_rows(
        self, skipped: pl.DataFrame, unit_id: str, model: PinnedModel, context: StepContext
    ) -> list[Row]:
        return [
            {
                "unit_id": unit_id,
                "job": context.job.name,
                "step": context.step,
                "stage": self.stage_name,
                "method": model.uri,
                "item": f"row {row_number}",
                "kind": "input",
                "attempts": 1,
                "reason": "; ".join(reasons),
            }
            for row_number, reasons in skipped.group_by("row", maintain_order=True).agg("reason").rows()
        ]
