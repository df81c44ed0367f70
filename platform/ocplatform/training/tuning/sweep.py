"""A sweep on Ray Tune: Optuna proposes settings, and ASHA stops the worst trials early.

The sweep's only state is one MLflow child run for each trial. It therefore resumes on any machine, without a shared
directory or a pickle, and a higher trial count extends it.
"""

import json
import logging
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import optuna
import torch
from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from ocnet.errors import InputError
from ocnet.learn.data.dataset import Dataset
from ocnet.learn.settings import FinetuneSettings
from ocnet.learn.training.ensemble import train_member
from ocnet.model.device import resolve_device
from ocnet.model.loop import TrainingMetrics
from ocnet.model.nn.network import Network
from ocplatform.cluster.environment import set_environment
from ocplatform.cluster.ray_compat import replay_trial
from ocplatform.tracking.runs import TrackedRun
from ocplatform.tracking.store import iter_pages
from ocplatform.training.tuning.space import SearchSpace, build_distributions, select_settings_in_space

SCORE_METRIC = "best_valid_loss"  # The training loop returns the weights with the lowest validation loss.
PROGRESS_METRIC = "percent_done"  # Not the epoch, because the epoch count may be searched.
_RANDOM_TRIAL_COUNT = 6
_TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new reporter prints a banner at any verbosity.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
}


@dataclass(frozen=True)
class TrialResult:
    """A trial that completed, or that ASHA stopped."""

    settings: dict[str, Any]
    curve: list[tuple[float, float]]  # (percent done, score)

    @property
    def score(self) -> float:
        return self.curve[-1][1]


@dataclass(frozen=True)
class Sweep:
    """The specification of a search."""

    id: str  # shared by sweeps that differ only in `trial_count`
    space: SearchSpace
    trial_count: int
    settings: FinetuneSettings  # supplies the values that are not in `space`


def run_sweep(
    sweep: Sweep,
    run: TrackedRun,
    dataset: Dataset,
    parents: Sequence[Network],
    resources: dict[str, float],
    on_progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """Run the remaining trials of `sweep`, and return the searched settings of the best one.

    Args:
        sweep: The search.
        run: The parent of the trials' runs.
        dataset: The featurized rows. Trials validate on the first fold.
        parents: Trials start from the first of these networks, if there is one.
        resources: Of each trial, in Ray's names. The device is a GPU exactly if they include one.
        on_progress: Called with the counts of ended trials and of all trials.

    Raises:
        InputError: Every trial failed because of its input, for example by diverging.
        KeyboardInterrupt: The sweep was interrupted. Its completed trials are kept.
    """
    run.set_tag("ocnet.sweep", sweep.id)
    recorder = _TrialRecorder(sweep, run, _load_completed_trials(sweep, run), on_progress)
    if remaining_count := sweep.trial_count - len(recorder.results):
        logging.getLogger("ray.tune").setLevel(logging.ERROR)  # Its instructions for resuming do not apply.
        trainable = tune.with_parameters(
            _run_trial, dataset=dataset, settings=sweep.settings, parents=parents, resources=resources
        )
        tune_config = tune.TuneConfig(
            search_alg=_create_searcher(sweep, recorder.results),
            scheduler=create_scheduler(recorder.results),
            num_samples=remaining_count,
            reuse_actors=True,  # Starting a process costs more than a small trial.
        )
        with tempfile.TemporaryDirectory(prefix="ocnet-tune-") as directory, set_environment(_TUNE_ENVIRONMENT):
            run_config = tune.RunConfig(
                storage_path=directory,
                verbose=0,
                callbacks=[recorder],
                failure_config=tune.FailureConfig(max_failures=1),
            )
            tuner = tune.Tuner(
                tune.with_resources(trainable, resources), tune_config=tune_config, run_config=run_config
            )
            errors = tuner.fit().errors
        if recorder.ended_count < sweep.trial_count:  # Tune handles SIGINT by stopping its trials and returning.
            raise KeyboardInterrupt
        if not recorder.results:
            cause = errors[0].cause if isinstance(errors[0], RayTaskError) else errors[0]
            if isinstance(cause, InputError):
                raise InputError(f"Every trial failed. {cause}")
            raise RuntimeError("Every trial failed.") from errors[0]
    best_settings = min(recorder.results, key=lambda result: result.score).settings
    run.set_tag("ocnet.choice", json.dumps(best_settings))
    return best_settings


def create_scheduler(completed_trials: list[TrialResult]) -> ASHAScheduler:
    """Return a scheduler that stops the worse half of all trials, `completed_trials` included, at 25% and at 50%."""
    scheduler = ASHAScheduler(PROGRESS_METRIC, SCORE_METRIC, "min", max_t=100, grace_period=25, reduction_factor=2)
    for index, trial in enumerate(completed_trials):
        results = [{PROGRESS_METRIC: percent_done, SCORE_METRIC: score} for percent_done, score in trial.curve]
        replay_trial(scheduler, f"completed {index}", results)
    return scheduler


def _run_trial(
    config: dict[str, Any],
    dataset: Dataset,
    settings: FinetuneSettings,
    parents: Sequence[Network],
    resources: dict[str, float],
) -> None:
    torch.set_num_threads(max(1, int(resources["CPU"])))
    device = resolve_device("cuda" if "GPU" in resources else "cpu")
    best_loss = math.inf

    def report_epoch(member_index: int, metrics: TrainingMetrics) -> None:
        nonlocal best_loss
        if metrics.valid_error is None or not math.isfinite(metrics.valid_error):
            raise InputError(f"Training diverged with {config}: the validation loss is {metrics.valid_error}.")
        best_loss = min(best_loss, metrics.valid_error)
        tune.report(
            {
                "epoch": metrics.epoch,
                "train_loss": metrics.train_error,
                "valid_loss": metrics.valid_error,
                SCORE_METRIC: best_loss,
                PROGRESS_METRIC: 100 * metrics.step / metrics.step_count,
            }
        )

    train_member(dataset, replace(settings, **config), parents, 0, report_epoch, device)


def _create_searcher(sweep: Sweep, completed_trials: list[TrialResult]) -> OptunaSearch:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    distributions, storage = build_distributions(sweep.space), optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage, study_name=sweep.id)
    for trial in completed_trials:
        study.add_trial(optuna.create_trial(params=trial.settings, distributions=distributions, value=trial.score))
    if not completed_trials:
        study.enqueue_trial(select_settings_in_space(sweep.space, sweep.settings))  # The baseline: `finetune`.
    # The seed depends on the trial count, so that a resumed sweep does not draw the same points again.
    seed = sweep.settings.seed + len(completed_trials)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIAL_COUNT, seed=seed)
    return OptunaSearch(distributions, SCORE_METRIC, "min", sampler=sampler, study_name=sweep.id, storage=storage)


def _load_completed_trials(sweep: Sweep, run: TrackedRun) -> list[TrialResult]:
    """Return the finished trials of `sweep`, and mark those that a crash left running as killed."""
    tracking = run.tracking
    query = f"tags.`ocnet.trial_of` = '{sweep.id}'"
    search = partial(tracking.client.search_runs, [tracking.experiment_id], query, order_by=["start_time"])
    results = []
    for trial in iter_pages(search):
        trial_run = TrackedRun(tracking, trial.info.run_id)
        if trial.info.status == "RUNNING":
            trial_run.terminate("KILLED")
        elif trial.info.status == "FINISHED":
            columns = (trial_run.get_metric_curve(name).values() for name in (PROGRESS_METRIC, SCORE_METRIC))
            results.append(TrialResult(json.loads(trial.data.tags["ocnet.choice"]), list(zip(*columns, strict=True))))
    return results[: sweep.trial_count]


class _TrialRecorder(tune.Callback):
    """Logs trials from the driver, so that their processes do not import MLflow."""

    def __init__(
        self,
        sweep: Sweep,
        run: TrackedRun,
        completed_trials: list[TrialResult],
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.results = completed_trials
        self._sweep, self._run, self._on_progress = sweep, run, on_progress
        self._started_count = self.ended_count = len(completed_trials)
        self._running: dict[str, tuple[TrackedRun, TrialResult]] = {}
        on_progress(self.ended_count, sweep.trial_count)

    def __getstate__(self) -> None:
        """Exclude all state: Tune pickles its callbacks for `Tuner.restore`, which is not used."""

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if trial.trial_id in self._running:  # A restart after a failure.
            self._running[trial.trial_id][1].curve.clear()
            return
        self._started_count += 1
        tags = {"ocnet.trial_of": self._sweep.id, "ocnet.choice": json.dumps(trial.config)}
        trial_run = self._run.create_child(f"trial {self._started_count}", tags)
        trial_run.log_settings(trial.config)
        self._running[trial.trial_id] = trial_run, TrialResult(trial.config, [])

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        trial_run, trial_result = self._running[trial.trial_id]
        names = "train_loss", "valid_loss", SCORE_METRIC, PROGRESS_METRIC
        trial_run.log({name: result[name] for name in names}, result["epoch"])
        trial_result.curve.append((result[PROGRESS_METRIC], result[SCORE_METRIC]))

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.results.append(self._running[trial.trial_id][1])
        self._terminate_trial(trial, "FINISHED")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._terminate_trial(trial, "FAILED")

    def _terminate_trial(self, trial: Trial, status: str) -> None:
        if trial.trial_id in self._running:
            self._running.pop(trial.trial_id)[0].terminate(status)
        self.ended_count += 1
        self._on_progress(self.ended_count, self._sweep.trial_count)
