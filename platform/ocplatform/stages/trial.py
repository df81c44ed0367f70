"""Runs one stage through the real planner, killable worker and commit, without a job file or Ray."""

from ocplatform.cluster.pool import TaskPool
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.jobs.context import StepContext
from ocplatform.jobs.job import Job
from ocplatform.jobs.progress import StepProgress
from ocplatform.jobs.runner import run_step
from ocplatform.jobs.stage import Stage
from ocplatform.lake.store import Lake


def try_step(
    stage: Stage, lake: Lake, name: str | None = None, retry_failed: bool = False, pool: TaskPool | None = None
) -> StepProgress:
    """Run a job whose only step is `stage`, and return its counts.

    Args:
        stage: The stage, with its settings.
        lake: The lake to read and write.
        name: The step's name. Default: the stage's.
        retry_failed: Whether to retry units with a recorded failure.
        pool: Default: a `SerialPool`. A stage that calls Ray directly needs a `RayPool`.
    """
    name = name or stage.stage_name
    job = Job("trial", {name: stage})
    context = StepContext.from_job(job, name, lake, pool or SerialPool(), retry_failed=retry_failed)
    run_step(context)
    return context.progress
