"""The fine-tuning run that the `finetune` command and the `finetune` and `tune` stages share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ocnet.learn.features.spec import FEATURE_VERSION
from ocnet.learn.settings import (
    DEFAULTS_VERSION,
    DataSettings,
    FinetuneSettings,
    serialize_data_settings,
    serialize_finetune_settings,
)
from ocplatform.tracking.registry import PinnedModel
from ocplatform.tracking.runs import FileInput, RunPlan, TableInput, TrackedRun, start_run
from ocplatform.tracking.store import TrackingStore

# Functions import torch and the chemistry themselves: a request that was already trained needs neither.
if TYPE_CHECKING:
    from ocnet.io.table import Source
    from ocnet.learn.data.dataset import Dataset
    from ocnet.learn.data.preparation import ProgressCallback
    from ocnet.learn.training.ensemble import EpochCallback
    from ocnet.model.loop import TrainingMetrics
    from ocnet.model.nn.network import Network
    from ocnet.workflows.finetune import FinetuneInputs, FinetuneResult

type EnsembleTrainer = Callable[[Dataset, FinetuneSettings, Sequence[Network], EpochCallback], Sequence[Network]]
type SettingsSearch = Callable[[TrackedRun, FinetuneInputs, FinetuneSettings], FinetuneSettings]


@dataclass(frozen=True, eq=False)
class FinetuneRequest:
    """A fine-tuning as the user specified it, with its defaults unresolved."""

    stage: str
    model_name: str
    source: Source
    rows_digest: str  # of `source`; empty if it is not known before `source` is read
    inputs: Sequence[TableInput | FileInput]
    data: DataSettings
    settings: FinetuneSettings
    smiles_column: str | Sequence[str] | None = None  # several name the components of each row
    parent: PinnedModel | None = None
    job_text: str | None = None
    device: str = "cpu"
    half_precision: bool = False
    search_settings: Mapping[str, Any] = field(default_factory=dict)  # of a sweep, as JSON values

    @property
    def unresolved_plan(self) -> RunPlan:
        """The plan that identifies a repeated request without featurizing its rows."""
        settings = self._serialize_settings(self.data, self.settings)
        # Version 1 is omitted, so that the fingerprints that OCNet 0.1 stored still match.
        if DEFAULTS_VERSION > 1 and None in (self.data.inputs, self.settings.epochs, self.settings.members):
            settings["defaults_version"] = DEFAULTS_VERSION
        return RunPlan(
            self.stage,
            self.model_name,
            settings,
            self.rows_digest,
            self.inputs,
            self.parent,
            self.job_text,
            self.device,
        )

    def prepare(self, worker_count: int | None, on_progress: ProgressCallback) -> PreparedFinetuning:
        """Featurize the rows on `worker_count` processes, reporting to `on_progress`, and resolve every default."""
        from ocnet.learn.training.defaults import resolve_finetune_settings
        from ocnet.workflows.finetune import prepare_finetuning

        parent = self.parent.get_location() if self.parent else None
        inputs = prepare_finetuning(
            self.source, self.data, parent, self.settings.preset, self.smiles_column, worker_count, on_progress
        )
        settings = resolve_finetune_settings(inputs.dataset, self.settings)
        unresolved_plan = self.unresolved_plan
        plan = replace(
            unresolved_plan,
            settings=self._serialize_settings(inputs.data, settings),
            rows_digest=self.rows_digest or inputs.dataset.digest,
            request_fingerprint=unresolved_plan.fingerprint,
        )
        return PreparedFinetuning(plan, inputs, settings, self.half_precision)

    def _serialize_settings(self, data: DataSettings, settings: FinetuneSettings) -> dict[str, Any]:
        columns = [self.smiles_column] if isinstance(self.smiles_column, str) else self.smiles_column
        return {
            **serialize_data_settings(data),
            **serialize_finetune_settings(settings),
            "smiles_column": columns[0] if columns and len(columns) == 1 else columns or None,
            "recipe_version": FEATURE_VERSION,
            **({"half_precision": True} if self.half_precision else {}),
            **self.search_settings,
        }


@dataclass(frozen=True, eq=False)
class PreparedFinetuning:
    """Featurized rows and fully resolved settings. `plan` records and fingerprints those."""

    plan: RunPlan
    inputs: FinetuneInputs
    settings: FinetuneSettings
    half_precision: bool


def run_finetuning(
    tracking: TrackingStore,
    prepared: PreparedFinetuning,
    train_ensemble: EnsembleTrainer,
    output_directory: Path,
    on_progress: ProgressCallback,
    search: SettingsSearch | None = None,
    calibration_device: str = "cpu",
) -> tuple[PinnedModel, FinetuneResult]:
    """Train, calibrate, score and register a model in one MLflow run.

    Args:
        tracking: The store of the run and the model.
        prepared: The rows, settings and plan.
        train_ensemble: Trains the members, in this process or on Ray.
        output_directory: Receives the model's files.
        on_progress: Called with "epochs" and the finished and total epoch counts of all members.
        search: Returns the settings to train with, given the open run, the rows and the resolved settings.
        calibration_device: The device of this process. A job's driver is granted no GPU.

    Returns:
        The registered model, and its scores and held-out predictions.
    """
    from ocnet.model.device import resolve_device
    from ocnet.workflows.finetune import calibrate_and_save

    inputs = prepared.inputs
    with start_run(tracking, prepared.plan) as run:
        settings = search(run, inputs, prepared.settings) if search else prepared.settings
        assert settings.epochs and settings.members
        finished_counts, total_count = count(1), settings.epochs * settings.members

        def on_epoch(member_index: int, metrics: TrainingMetrics) -> None:
            on_progress("epochs", min(next(finished_counts), total_count), total_count)
            if member_index == 0 and metrics.valid_error is not None:  # One member's curves represent the ensemble.
                run.log({"train_loss": metrics.train_error, "valid_loss": metrics.valid_error}, metrics.epoch)

        networks = train_ensemble(inputs.dataset, settings, inputs.parents, on_epoch)
        result = calibrate_and_save(
            inputs, networks, output_directory, resolve_device(calibration_device), prepared.half_precision
        )
        scores = result.scores.unpivot(
            ["mae", "rmse", "r2", "spearman", "coverage", "trees_mae"], index="target"
        ).drop_nulls()
        run.log({f"{target}_{name}": value for target, name, value in scores.iter_rows()})
        run.log_held_out(result.held_out)
        return run.register(output_directory), result
