"""A training run in MLflow: its inputs, fingerprint, metrics and artifacts."""

import hashlib
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

import ocnet
from ocplatform.tracking.packaging import compute_digest
from ocplatform.tracking.registry import (
    PinnedModel,
    find_models,
    register_model,
    sanitize_model_name,
    set_current_alias,
)
from ocplatform.tracking.relocation import relocate_artifacts
from ocplatform.tracking.store import TrackingStore, redact_credentials

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput

JOB_FILE = "job.yaml"
HELD_OUT_FILE = "held_out.parquet"
# MLflow's limits.
_MAX_PARAMETER_LENGTH = 6000
_MAX_PARAMETERS_PER_REQUEST = 100
_MAX_KEY_LENGTH = 250


@dataclass(frozen=True)
class TableInput:
    """The version of a Delta table that a run read."""

    name: str
    uri: str
    version: int

    @property
    def source(self) -> tuple[str, str]:
        """MLflow's source type and record. Its `DeltaDatasetSource` writes the same, but omits version 0."""
        return "delta_table", json.dumps({"path": redact_credentials(self.uri), "delta_table_version": self.version})


@dataclass(frozen=True)
class FileInput:
    """The version of a file that a run read."""

    name: str
    uri: str
    version: str  # a digest of its bytes

    @classmethod
    def from_path(cls, path: Path) -> FileInput:
        """Return the input for the current contents of `path`."""
        return cls(path.name, str(path.resolve()), compute_digest(path))

    @property
    def source(self) -> tuple[str, str]:
        """MLflow's source type and record."""
        return "local", json.dumps({"uri": self.uri})


@dataclass(frozen=True)
class RunPlan:
    """The specification of a run. Plans with equal fingerprints train the same model."""

    stage: str
    model_name: str
    settings: Mapping[str, Any]  # nested JSON values: everything that affects the weights
    rows_digest: str  # of the training rows. Table versions also change with compaction and with unrelated rows.
    inputs: Sequence[TableInput | FileInput]
    parent: PinnedModel | None = None
    job_text: str | None = None
    device: str = "cpu"
    # The fingerprint of this plan before its defaults were resolved. Resolving them needs the featurized rows, so
    # a repeated request is recognized by this one.
    request_fingerprint: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A stored digest of the stage, model name, settings, training rows and parent weights."""
        parts = [self.stage, self.model_name, self.settings, self.rows_digest, self.parent and self.parent.digest]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class TrackedRun:
    """A handle to an MLflow run."""

    tracking: TrackingStore
    id: str

    def log(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Log the values in `metrics` at `step`. The report plots `train_loss` and `valid_loss`."""
        client = self.tracking.client
        from mlflow.entities import Metric

        now_ms = int(time.time() * 1000)
        client.log_batch(
            self.id,
            metrics=[Metric(_sanitize_key(name), float(value), now_ms, step) for name, value in metrics.items()],
        )

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        """Log `settings` as parameters, with nested keys joined by dots."""
        client = self.tracking.client
        from mlflow.entities import Param

        parameters = [
            Param(_sanitize_key(name), text[:_MAX_PARAMETER_LENGTH]) for name, text in _flatten_settings(settings)
        ]
        for batch in batched(parameters, _MAX_PARAMETERS_PER_REQUEST, strict=False):
            client.log_batch(self.id, params=list(batch))

    def set_tag(self, key: str, value: str) -> None:
        """Set the run's tag `key` to `value`."""
        self.tracking.client.set_tag(self.id, key, value)

    def log_held_out(self, predictions: pl.DataFrame) -> None:
        """Log `predictions` (`target`, `reference`, `predicted`) as an artifact outside the registered model."""
        with tempfile.TemporaryDirectory() as directory:
            predictions.write_parquet(Path(directory, HELD_OUT_FILE))
            self.tracking.client.log_artifacts(self.id, directory)

    def read_held_out(self) -> pl.DataFrame | None:
        """Return the table that `log_held_out` logged, or None if there is none."""
        if not self.find_artifact(HELD_OUT_FILE):
            return None
        if artifact_directory := self.tracking.get_local_artifact_directory(self.id):
            return pl.read_parquet((artifact_directory / HELD_OUT_FILE).read_bytes())
        with tempfile.TemporaryDirectory() as directory:
            return pl.read_parquet(self.tracking.client.download_artifacts(self.id, HELD_OUT_FILE, directory))

    def find_artifact(self, name: str) -> str | None:
        """Return the path or URI of the top-level artifact `name`, or None if the run has none."""
        if artifact_directory := self.tracking.get_local_artifact_directory(self.id):
            return str(artifact_directory / name) if (artifact_directory / name).exists() else None
        client = self.tracking.client
        if any(artifact.path == name for artifact in client.list_artifacts(self.id)):
            return f"{client.get_run(self.id).info.artifact_uri}/{name}"
        return None

    def get_metric_curve(self, name: str) -> dict[int, float]:
        """Return the metric `name` by step. Where a resumed run logged a step twice, the later value is returned."""
        history = self.tracking.client.get_metric_history(self.id, name)
        return {point.step: point.value for point in sorted(history, key=lambda point: (point.step, point.timestamp))}

    def create_child(self, name: str, tags: Mapping[str, str]) -> TrackedRun:
        """Create and return a nested run with `name` and `tags`."""
        return _create_run(self.tracking, name, {"mlflow.parentRunId": self.id, **tags})

    def register(self, checkpoint: Path) -> PinnedModel:
        """Register the directory `checkpoint` as the next, and current, version of the plan's model."""
        return register_model(self.tracking, self.id, checkpoint)

    def terminate(self, status: str = "FINISHED") -> None:
        """End the run with the MLflow `status`."""
        self.tracking.client.set_terminated(self.id, status)


def find_trained_model(tracking: TrackingStore, plan: RunPlan) -> PinnedModel | None:
    """Return the model in `tracking` that `plan` has already trained, after making it the current version, or None.

    The defaults in `plan` may be resolved or not. OCNet 0.1 stored the unresolved fingerprint as `fingerprint`.
    """
    models = find_models(tracking, "request_fingerprint", plan.fingerprint)
    models = models or find_models(tracking, "fingerprint", plan.fingerprint)
    if not models:
        return None
    set_current_alias(models[0])
    return models[0]


@contextmanager
def start_run(tracking: TrackingStore, plan: RunPlan) -> Iterator[TrackedRun]:
    """Yield a new run for `plan` in `tracking`, or reopen its interrupted run, with the settings and inputs logged.

    The run ends as FINISHED, as KILLED after a `KeyboardInterrupt`, or as FAILED after any other exception.
    """
    tracking.create_experiment()
    relocate_artifacts(tracking)
    name = sanitize_model_name(plan.model_name)
    run = _reopen_run(tracking, plan) or _create_run(tracking, name, {"ocnet.fingerprint": plan.fingerprint})
    try:
        tags = {
            "ocnet.stage": plan.stage,
            "ocnet.model": name,
            "ocnet.code": get_code_version(),
            "ocnet.device": plan.device,
            "ocnet.request_fingerprint": plan.request_fingerprint or plan.fingerprint,
        }
        if plan.parent:
            tags |= {"ocnet.parent": plan.parent.uri, "ocnet.parent_digest": plan.parent.digest}
        for key, value in tags.items():
            run.set_tag(key, value)
        run.log_settings(plan.settings)
        tracking.client.log_inputs(run.id, [_build_dataset_input(source) for source in plan.inputs])
        if plan.job_text:
            tracking.client.log_text(run.id, redact_credentials(plan.job_text), JOB_FILE)
        yield run
    except BaseException as error:
        run.terminate("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise
    run.terminate()


@cache
def get_code_version() -> str:
    """Return the release, a digest of the sources (a submitted job has no `.git`), and the commit of a checkout."""
    library_directory = Path(ocnet.__file__).parent
    digest = hashlib.sha256()
    for package_directory in (library_directory, Path(__file__).parents[1]):
        for path in sorted(package_directory.rglob("*.py")):
            digest.update(path.read_bytes())
    parts = [f"ocnet {version('ocnet')}", f"sources {digest.hexdigest()[:12]}"]
    if (library_directory.parent / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
            commit = subprocess.check_output(command, cwd=library_directory, text=True, stderr=subprocess.DEVNULL)
            parts.append(f"commit {commit.strip()}")
    return ", ".join(parts)


def _reopen_run(tracking: TrackingStore, plan: RunPlan) -> TrackedRun | None:
    query = f"tags.`ocnet.fingerprint` = '{plan.fingerprint}' AND status != 'FINISHED'"
    unfinished_runs = tracking.client.search_runs([tracking.experiment_id], query)
    if not unfinished_runs:
        return None
    run_id = unfinished_runs[0].info.run_id
    tracking.client.update_run(run_id, status="RUNNING")
    return TrackedRun(tracking, run_id)


def _create_run(tracking: TrackingStore, name: str, tags: dict[str, str]) -> TrackedRun:
    run = tracking.client.create_run(tracking.experiment_id, tags=tags, run_name=name)
    return TrackedRun(tracking, run.info.run_id)


def _build_dataset_input(source: TableInput | FileInput) -> DatasetInput:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source_type, record = source.source
    # MLflow keeps one record for each name and digest, so the digest must distinguish the tables of two lakes.
    digest = source.version if isinstance(source, FileInput) else hashlib.sha256(record.encode()).hexdigest()[:32]
    return DatasetInput(
        Dataset(source.name, digest, source_type, record), [InputTag("mlflow.data.context", "training")]
    )


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", redact_credentials(value if isinstance(value, str) else json.dumps(value))


def _sanitize_key(name: str) -> str:
    """Replace the punctuation that MLflow rejects, since a metric may be named after a user's column."""
    return re.sub(r"[^\w. -]", "_", name).lstrip(".")[:_MAX_KEY_LENGTH]
