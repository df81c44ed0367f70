"""Each model's training curves, and its parity plots on held-out rows."""

from collections.abc import Iterator

from ocplatform.report.charts import Chart, plot_lines, plot_scatter
from ocplatform.tracking.registry import PinnedModel
from ocplatform.tracking.runs import TrackedRun

_MAX_TARGET_COUNT = 9
_MAX_TRIAL_COUNT = 40
_POINTS_PER_CURVE = 400


def plot_model_charts(model: PinnedModel) -> list[Chart]:
    """Plot the losses, sweep trials and held-out predictions of the run that trained the registered `model`."""
    assert model.tracking and model.run_id
    run = TrackedRun(model.tracking, model.run_id)
    return [*_plot_losses(model.uri, run), *_plot_trials(model.uri, run), *_plot_parities(model.uri, run)]


def _plot_losses(title: str, run: TrackedRun) -> Iterator[Chart]:
    """Yield one chart for each phase of pretraining, since their losses differ, or one for fine-tuning."""
    losses = {"training": run.get_metric_curve("train_loss"), "validation": run.get_metric_curve("valid_loss")}
    phases = run.get_metric_curve("stage")
    for phase in dict.fromkeys(map(phases.get, losses["training"])):
        curves = {
            name: {step: loss for step, loss in curve.items() if phases.get(step) == phase}
            for name, curve in losses.items()
        }
        series = {name: _sample_curve(curve) for name, curve in curves.items() if curve}
        note = f"stage {phase:g}" if phase else "training"
        yield plot_lines(title, series, "step" if phase else "epoch", "loss", note=note)


def _plot_trials(title: str, run: TrackedRun) -> Iterator[Chart]:
    tracking = run.tracking
    if sweep_id := tracking.client.get_run(run.id).data.tags.get("ocnet.sweep"):
        run_filter = f"tags.`ocnet.trial_of` = '{sweep_id}' AND status = 'FINISHED'"
        trials = tracking.client.search_runs(
            [tracking.experiment_id], run_filter, max_results=_MAX_TRIAL_COUNT, order_by=["metrics.best_valid_loss"]
        )
        runs = [TrackedRun(tracking, trial.info.run_id) for trial in trials]
        if curves := [_sample_curve(trial_run.get_metric_curve("valid_loss")) for trial_run in runs]:
            note = f"{len(curves)} trials"
            yield plot_lines(title, {"best": curves[0]}, "epoch", "validation loss", background=curves[1:], note=note)


def _sample_curve(curve: dict[int, float]) -> tuple[list[int], list[float]]:
    steps = list(curve)[:: max(1, len(curve) // _POINTS_PER_CURVE)]
    return steps, [curve[step] for step in steps]


def _plot_parities(title: str, run: TrackedRun) -> Iterator[Chart]:
    if (held_out := run.read_held_out()) is None:
        return
    for (target,), rows in list(held_out.group_by("target", maintain_order=True))[:_MAX_TARGET_COUNT]:
        error = (rows["predicted"] - rows["reference"]).abs().to_numpy().mean()
        note = f"MAE {error:.3g} on {len(rows):,} held-out rows"
        points = {"": (rows["reference"], rows["predicted"])}
        yield plot_scatter(title, points, str(target), "predicted", is_parity=True, note=note)
