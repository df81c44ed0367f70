"""Training defaults. They depend on the data set alone, so a command trains the same model on any machine."""

import math
from dataclasses import replace

import numpy as np

from ocnet.learn.data.dataset import Dataset
from ocnet.learn.settings import FinetuneSettings
from ocnet.model.config import Preset

DEFAULT_PRESET: Preset = "small"
_SAMPLE_BUDGET = 150_000  # training samples for the whole ensemble: a few minutes on a CPU
_MIN_EPOCH_COUNT, _MAX_EPOCH_COUNT = 4, 30
# On a table small enough to cross-validate, the validation error stops falling earlier.
_MAX_CROSS_VALIDATION_EPOCH_COUNT = 15


def resolve_finetune_settings(dataset: Dataset, settings: FinetuneSettings) -> FinetuneSettings:
    """Return `settings` with `epochs` and `members` set for `dataset`. Resolving the result again changes nothing."""
    return replace(settings, epochs=count_epochs(dataset, settings), members=count_members(dataset, settings))


def count_members(dataset: Dataset, settings: FinetuneSettings) -> int:
    """Return `settings.members`, by default 1, rounded up to a multiple of the fold count of `dataset`."""
    return math.ceil((settings.members or 1) / dataset.fold_count) * dataset.fold_count


def count_epochs(dataset: Dataset, settings: FinetuneSettings) -> int:
    """Return `settings.epochs`, by default the count at which training on `dataset` spends the sample budget."""
    samples_per_epoch = dataset.get_training_mask(0).sum() * dataset.fold_count
    max_epoch_count = _MAX_CROSS_VALIDATION_EPOCH_COUNT if dataset.fold_count > 1 else _MAX_EPOCH_COUNT
    return settings.epochs or int(np.clip(round(_SAMPLE_BUDGET / samples_per_epoch), _MIN_EPOCH_COUNT, max_epoch_count))
