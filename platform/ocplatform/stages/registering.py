"""The base of the stages that register models, and the check of a reference to such a model."""

import shutil
from abc import abstractmethod
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, override

from ocnet.errors import InputError
from ocnet.io.atomic import write_files_atomically
from ocplatform.jobs.stage import DriverStage, JobPath
from ocplatform.tracking.packaging import list_model_files
from ocplatform.tracking.registry import PinnedModel, parse_model_uri, resolve_model
from ocplatform.tracking.runs import FileInput, TableInput

if TYPE_CHECKING:
    from ocplatform.jobs.context import StepContext

TRAINING_DIRECTORY = "_ocnet/training"  # In the lake: the state of unfinished runs.


class RegisteringStage(DriverStage):
    """A stage that trains models and registers them in MLflow.

    Attributes:
        half_precision: Whether the weights are stored as float16, which halves their size.
        out: A directory that receives a copy of the model.
    """

    uses_tracking = True

    half_precision: bool = False
    out: JobPath | None = None

    @abstractmethod
    def train_models(self, context: StepContext) -> list[PinnedModel]:
        """Return the registered models of `context`'s step, after training those that do not exist."""

    @override
    def validate_inputs(self) -> None:
        if self.out and self.out.exists():
            is_replaceable = self.out.is_dir() and ((self.out / "model.json").exists() or not any(self.out.iterdir()))
            if not is_replaceable:
                raise InputError(f"`out` must be a new directory, an empty one or a model; got {self.out}.")

    @override
    def run(self, context: StepContext) -> str:
        models = self.train_models(context)
        if self.out:
            _export_model(models[0], self.out)
        return ", ".join(model.uri for model in models)

    def list_model_names(self, step: str) -> list[str]:
        """Return the names under which a step called `step` registers its models."""
        return [step]


def _export_model(model: PinnedModel, output_directory: Path) -> None:
    paths = list_model_files(Path(model.get_location()))
    try:
        with write_files_atomically(output_directory) as directory:
            for path in paths:
                shutil.copy(path, directory)
    except OSError as error:
        raise InputError(f"{model.uri} is registered, but cannot be copied to {output_directory}: {error}") from None


def list_table_inputs(context: StepContext, versions: Mapping[str, int]) -> list[TableInput | FileInput]:
    """Return the run inputs for the table `versions`, by name, of `context`'s lake."""
    return [TableInput(name, context.lake.get_table_uri(name), version) for name, version in versions.items()]


def find_registering_step(reference: str, context: StepContext) -> RegisteringStage | None:
    """Return the step before `context`'s that will register the model `reference`, or None if there is none."""
    if not reference.startswith("models:"):
        return None
    name, _, _ = parse_model_uri(reference)
    for step, stage in takewhile(lambda entry: entry[0] != context.step, context.job.steps.items()):
        if isinstance(stage, RegisteringStage) and name in stage.list_model_names(step):
            return stage
    return None


def validate_model_reference(reference: str, context: StepContext) -> None:
    """Raise `InputError` unless the model `reference` exists, or a step before `context`'s will register it."""
    if not find_registering_step(reference, context):
        resolve_model(reference, context.tracking)
