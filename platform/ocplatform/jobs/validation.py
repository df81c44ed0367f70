"""The checks that run before a job's first step, so that it does not fail hours later for a known cause."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from ocnet.errors import InputError
from ocplatform.cluster.pool import TaskPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job, format_unknown_name
from ocplatform.jobs.selection import find_selection_column
from ocplatform.jobs.stage import DriverStage, Stage
from ocplatform.lake.sql import SqlSession
from ocplatform.lake.store import Lake
from ocplatform.tracking.store import redact_credentials


def create_validated_contexts(
    job: Job, only: Sequence[str], lake: Lake, pool: TaskPool, tracking_uri: str | None, retry_failed: bool
) -> list[StepContext]:
    """Return a context for each step of `job` that is named in `only`, or for all steps if it is empty.

    `lake`, `pool`, `tracking_uri` and `retry_failed` are passed to `StepContext.from_job`. Nothing is written.

    Raises:
        InputError: If `only` has an unknown name, or a step's settings, input files or `select` are invalid.
    """
    if unknown_names := [name for name in only if name not in job.steps]:
        raise InputError(f"only: {format_unknown_name('step', unknown_names[0], job.steps)}")
    names = [name for name in job.steps if not only or name in only]
    contexts = [StepContext.from_job(job, name, lake, pool, tracking_uri, retry_failed) for name in names]
    for context in contexts:
        with context.add_step_to_errors():
            _validate_step(job.steps[context.step], replace(context, dry_run=True))
    return contexts


def validate_infrastructure(contexts: Sequence[StepContext]) -> None:
    """Check the tracking store, the pool and the storage that `contexts` share, and create their lake.

    Raises:
        InputError: If MLflow or the lake is not writable, or the pool can never grant a step's resources.
    """
    for context in contexts:
        stage = context.stage
        assert isinstance(stage, Stage)
        with context.add_step_to_errors():
            if stage.uses_tracking:
                context.tracking.validate_writable()
            if not isinstance(stage, DriverStage) or stage.uses_pool:
                context.pool.validate_resources(stage.resources, stage.min_worker_count)
    lake, probe_name = contexts[0].lake, f"_ocnet/probe-{secrets.token_hex(8)}"
    try:
        Lake.create(lake.uri)
        lake.write_file(probe_name, b"")
        lake.delete_file(probe_name)
    except OSError as error:
        raise InputError(redact_credentials(f"The lake at {lake.uri} is not writable: {error}")) from None


def _validate_step(stage: Stage, context: StepContext) -> None:
    stage.validate_inputs()
    if stage.select and stage.input_table:
        with SqlSession(context.lake) as session:
            context.define_step_views(session, stage.select)
            find_selection_column(session, stage.select, stage.input_table)
    stage.validate_in_job(context)
