"""The training loop, for pretraining and fine-tuning on a CPU, a GPU or several workers."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ocnet.errors import InputError
from ocnet.model.config import TrainSettings
from ocnet.model.data.batch import Collator
from ocnet.model.data.stream import BatchStream
from ocnet.model.device import CPU, use_private_stream
from ocnet.model.examples import Examples, Shard
from ocnet.model.objectives import Objective
from ocnet.model.tensor_names import export_tensors, import_tensors
from ocnet.model.training.learner import Learner


@dataclass(frozen=True)
class TrainingMetrics:
    """The state of a run at one report. The last three fields cover the interval since the previous report."""

    epoch: int  # the number of completed epochs
    step: int
    step_count: int  # of the whole run
    learning_rate: float
    valid_error: float | None  # as the objective defines it
    train_error: float
    samples_per_s: float
    data_wait: float  # the fraction of the time spent waiting for batches


# The key of each field in `reports.json`.
_STORED_METRIC_KEYS = {
    "epoch": "epoch",
    "step": "step",
    "step_count": "steps",
    "learning_rate": "learning_rate",
    "valid_error": "valid_error",
    "train_error": "train_error",
    "samples_per_s": "samples_per_s",
    "data_wait": "data_wait",
}

# Receives the metrics, and a function that saves the state for `resume` into a directory.
ProgressCallback = Callable[[TrainingMetrics, Callable[[Path], None]], None]


def train(
    objective: Objective,
    data: Examples | Sequence[Shard],
    settings: TrainSettings,
    valid: Examples | None = None,
    on_progress: ProgressCallback | None = None,
    resume: Path | None = None,
    device: torch.device = CPU,
    keep_best: bool = True,
) -> list[TrainingMetrics]:
    """Train the network of `objective` in place.

    Args:
        objective: The network and its loss.
        data: The training examples, in memory or in shards that are loaded one at a time.
        settings: The schedule, optimizer and precision.
        valid: Validation examples, evaluated at each report.
        on_progress: Called at the end of each epoch and every `settings.report_every` steps.
        resume: A directory saved through `on_progress`. The run continues from that step.
        device: Where to compute. `objective` itself stays on its own device.
        keep_best: End with the weights of the lowest validation error, if there is one, instead of the last.

    Returns:
        The metrics of every report, including those before `resume`.

    Raises:
        InputError: `data` is empty, or the loss is no longer finite.
    """
    shards = [Shard(len(data), lambda: data)] if isinstance(data, Examples) else data
    if not any(shard.row_count for shard in shards):
        raise InputError("`data` has no training examples.")
    bonds = objective.network.config.encoder.bonds
    with use_private_stream(device):
        stream = BatchStream(shards, settings, device, bonds=bonds)
        step_count = settings.epochs * stream.steps_per_epoch
        state = _TrainingState(Learner(objective, settings, device))
        if resume is not None:
            state.load(resume)
        validation = Collator(valid, device, bonds=bonds) if valid else None

        first_step = state.history[-1].step if state.history else 0
        interval_start = wait_start = time.perf_counter()
        sample_count, wait_s = 0, 0.0
        for step, batch in enumerate(stream.iter_batches(first_step), first_step + 1):
            wait_s += time.perf_counter() - wait_start
            learning_rate = compute_learning_rate(settings, step, step_count)
            state.learner.step(batch, step, learning_rate)
            sample_count += len(batch.elements)
            epoch, step_in_epoch = divmod(step, stream.steps_per_epoch)
            if step_in_epoch == 0 or (settings.report_every and step % settings.report_every == 0):
                train_error = state.learner.collect_error() / sample_count
                interval_s = time.perf_counter() - interval_start
                if not math.isfinite(train_error):
                    raise InputError(
                        f"Training diverged by step {step}. Lower `learning_rate` ({settings.learning_rate})."
                    )
                valid_error = state.learner.validate(validation) if validation else None
                rates = sample_count / interval_s, wait_s / interval_s
                state.record(TrainingMetrics(epoch, step, step_count, learning_rate, valid_error, train_error, *rates))
                if on_progress is not None:
                    on_progress(state.history[-1], state.save)
                interval_start, sample_count, wait_s = time.perf_counter(), 0, 0.0
            wait_start = time.perf_counter()
        uses_best = keep_best and state.best_weights
        import_tensors(objective, state.best_weights if uses_best else export_tensors(state.learner.objective))
    return state.history


def compute_learning_rate(settings: TrainSettings, step: int, step_count: int) -> float:
    """Return the learning rate that `settings` schedules for `step`, from 1 to `step_count`."""
    warmup_steps = max(1.0, settings.warmup * step_count)
    return settings.learning_rate * min(step / warmup_steps, (step_count + 1 - step) / (step_count + 1 - warmup_steps))


@dataclass
class _TrainingState:
    """Everything that a resumed run needs."""

    learner: Learner
    history: list[TrainingMetrics] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def record(self, metrics: TrainingMetrics) -> None:
        self.history.append(metrics)
        errors = [entry.valid_error for entry in self.history if entry.valid_error is not None]
        if errors and metrics.valid_error == min(errors):
            self.best_weights = {name: t.clone() for name, t in export_tensors(self.learner.objective).items()}

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        save_file(export_tensors(self.learner.objective), directory / "last.safetensors")
        save_file(self.best_weights, directory / "best.safetensors")
        save_file(self.learner.export_optimizer_state(), directory / "optimizer.safetensors")
        records = [{key: getattr(entry, name) for name, key in _STORED_METRIC_KEYS.items()} for entry in self.history]
        (directory / "reports.json").write_text(json.dumps(records))

    def load(self, directory: Path) -> None:
        def read_tensors(name: str) -> dict[str, Tensor]:
            # Copied, because the next `save` may overwrite the memory-mapped file.
            mapped = load_file(directory / f"{name}.safetensors")
            return {key: tensor.to(self.learner.device, copy=True) for key, tensor in mapped.items()}

        import_tensors(self.learner.objective, read_tensors("last"))
        self.best_weights = read_tensors("best")
        self.learner.import_optimizer_state(read_tensors("optimizer"))
        self.history = [
            TrainingMetrics(**{name: record[key] for name, key in _STORED_METRIC_KEYS.items()})
            for record in json.loads((directory / "reports.json").read_text())
        ]
