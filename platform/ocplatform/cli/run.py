"""`ocnet run`."""

from typing import Annotated

import typer

from ocplatform.cli.options import DEFAULT_LAKE, LakeUri, RayAddress, TrackingUri


def run(
    job_file: Annotated[str, typer.Argument(metavar="JOB", help="A job file, or a shipped job's name such as demo.")],
    lake_uri: LakeUri = DEFAULT_LAKE,
    only: Annotated[list[str] | None, typer.Option(metavar="STEP", help="Run only this step. Repeatable.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="STEP.KEY=VALUE", help="Override a setting. Repeatable.")
    ] = None,
    plan: Annotated[bool, typer.Option("--plan", help="Print the pending work and its cost; write nothing.")] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Retry the recorded failures.")] = False,
    tracking_uri: TrackingUri = None,
    address: RayAddress = None,
) -> None:
    """Run a job's steps on Ray, into a lake. A rerun does only the pending work.

    Example: ocnet run demo --set generate.count=1000
    """
    from ocplatform.cli import run_display
    from ocplatform.cluster.pool import RayPool
    from ocplatform.cluster.resources import InfrastructureError
    from ocplatform.cluster.submission import validate_persistent_lake_uri
    from ocplatform.jobs.job import load_job
    from ocplatform.jobs.runner import run_step
    from ocplatform.jobs.validation import create_validated_contexts, validate_infrastructure
    from ocplatform.lake.retry import STORAGE_ERRORS
    from ocplatform.lake.store import Lake
    from ocplatform.stages.registry import STAGES

    validate_persistent_lake_uri(lake_uri)
    job = load_job(job_file, STAGES, overrides or [])
    try:
        with RayPool(address) as pool:
            lake = Lake.from_location(lake_uri)
            contexts = create_validated_contexts(job, only or [], lake, pool, tracking_uri, retry_failed)
            if plan:
                run_display.print_cost_estimate(contexts)
                return
            validate_infrastructure(contexts)
            for context in contexts:
                with context.add_step_to_errors(), run_display.show_step_progress(context.progress):
                    run_step(context)
    except KeyboardInterrupt:
        run_display.exit_with_resume_hint("Interrupted.", exit_code=130)
    except (*STORAGE_ERRORS, InfrastructureError) as error:
        run_display.exit_with_resume_hint(f"Error: {error}", exit_code=1)
    run_display.print_run_summary(contexts, lake_uri, tracking_uri)
