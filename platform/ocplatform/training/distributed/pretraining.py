"""The function that each worker of the `pretrain` stage runs."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ocnet.model.checkpoint import Checkpoint, save_checkpoint
from ocnet.model.config import NetworkConfig, TrainSettings
from ocnet.model.examples import Examples, Shard
from ocnet.model.loop import TrainingMetrics, train
from ocnet.model.nn.network import Network
from ocnet.model.training.pretraining import AtomRecovery, PropertyRecovery
from ocnet.model.transfer import start_network
from ocplatform.training.distributed.trainer import TrainWorker

VALIDATION_FRACTION = 0.05
MAX_VALIDATION_ROWS = 2048
DEFAULT_REPORT_INTERVAL_STEPS = 1000


@dataclass(frozen=True)
class PretrainingTask:
    """The pretraining of one encoder."""

    name: str
    config: NetworkConfig
    parent: Network | None
    shards: list[Shard]
    phases: dict[int, TrainSettings]  # 1: masked atoms and coordinates; 2: tight-binding properties
    drop_positions: float
    checkpoint_interval_s: float
    standardized_target_count: int = 0  # the last columns of the shards' targets
    half_precision: bool = False  # of the saved weights

    @property
    def step_count(self) -> int:
        """The optimizer steps of all phases."""
        return sum(
            settings.epochs * math.ceil(shard.row_count / settings.batch_size)
            for settings in self.phases.values()
            for shard in self._get_training_shards()
        )

    def run(self, worker: TrainWorker) -> None:
        """Train from the state in `worker.directory`, and write the encoder to its subdirectory `name`."""
        if (worker.directory / self.name).exists():
            return
        first_examples = self.shards[0].load()
        validation = first_examples.take(slice(self._validation_row_count))
        network = start_network(self.config, first_examples, self.parent, next(iter(self.phases.values())).seed)
        states_directory = worker.directory / f"{self.name}.states"
        step_offset = 0
        for phase, settings in self.phases.items():
            objective = AtomRecovery(network) if phase == 1 else self._build_property_objective(network, first_examples)
            state_directory = states_directory / str(phase)
            history = train(
                objective,
                self._get_training_shards(),
                replace(settings, report_every=settings.report_every or DEFAULT_REPORT_INTERVAL_STEPS),
                validation,
                partial(self._report_progress, worker, phase, state_directory, step_offset),
                state_directory if state_directory.exists() else None,
                worker.device,
            )
            step_offset += history[-1].step_count
        save_checkpoint(Checkpoint((network,)), worker.directory / self.name, half_precision=self.half_precision)
        shutil.rmtree(states_directory, ignore_errors=True)

    def _build_property_objective(self, network: Network, examples: Examples) -> PropertyRecovery:
        """Return phase 2's objective. `examples` set the scale of each target that is not standardized already."""
        assert examples.targets is not None
        targets = examples.targets.copy()
        # One shard may hold few rows of a set. A column with no value keeps mean 0 and deviation 1.
        targets[:, targets.shape[1] - self.standardized_target_count :] = math.nan
        return PropertyRecovery(network, replace(examples, targets=targets), self.drop_positions)

    def _report_progress(
        self,
        worker: TrainWorker,
        phase: int,
        state_directory: Path,
        step_offset: int,
        metrics: TrainingMetrics,
        save_state: Callable[[Path], None],
    ) -> None:
        values = {
            "stage": phase,
            "train_loss": metrics.train_error,
            "valid_loss": metrics.valid_error,
            "learning_rate": metrics.learning_rate,
            "samples_per_s": metrics.samples_per_s,
            "data_wait": metrics.data_wait,
        }
        if metrics.step == metrics.step_count and worker.is_rank_zero:
            save_state(state_directory)  # Later checkpoints must hold this phase's final state.
        report = {
            "task": self.name,
            "step": step_offset + metrics.step,
            "metrics": {name: value for name, value in values.items() if value is not None},
        }
        worker.report(report, partial(save_state, state_directory), self.checkpoint_interval_s)

    @property
    def _validation_row_count(self) -> int:
        return min(MAX_VALIDATION_ROWS, int(VALIDATION_FRACTION * self.shards[0].row_count))

    def _get_training_shards(self) -> list[Shard]:
        """Return the shards without the validation rows, which are at the start of the first."""
        first_shard, *other_shards = self.shards
        row_count = self._validation_row_count
        return [Shard(first_shard.row_count - row_count, partial(_load_tail, first_shard, row_count)), *other_shards]


def run_pretraining(tasks: list[PretrainingTask], worker: TrainWorker) -> None:
    """Run `tasks` in order on `worker`, and make a final checkpoint with one subdirectory for each encoder."""
    for task in tasks:
        task.run(worker)
    worker.report({}, lambda: None, checkpoint_interval_s=0)


def _load_tail(shard: Shard, start_row: int) -> Examples:
    return shard.load().take(slice(start_row, None))
