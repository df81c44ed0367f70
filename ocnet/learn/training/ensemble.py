"""Training an ensemble of networks on a prepared data set."""

from collections.abc import Callable, Sequence

import torch

from ocnet.learn.data.dataset import Dataset
from ocnet.learn.features.spec import build_network_config
from ocnet.learn.settings import FinetuneSettings
from ocnet.learn.training.defaults import DEFAULT_PRESET, count_epochs, count_members
from ocnet.model.config import PRESETS
from ocnet.model.device import CPU
from ocnet.model.loop import TrainingMetrics, train
from ocnet.model.nn.network import Network
from ocnet.model.objectives import Regression
from ocnet.model.transfer import start_network

EpochCallback = Callable[[int, TrainingMetrics], None]  # called with the member's index


def train_ensemble(
    dataset: Dataset,
    settings: FinetuneSettings,
    parents: Sequence[Network] = (),
    on_epoch: EpochCallback | None = None,
    device: torch.device = CPU,
) -> tuple[Network, ...]:
    """Train all members in turn. `dataset`, `settings`, `parents`, `on_epoch` and `device` are `train_member`'s."""
    members = range(count_members(dataset, settings))
    return tuple(train_member(dataset, settings, parents, member, on_epoch, device) for member in members)


def train_member(
    dataset: Dataset,
    settings: FinetuneSettings,
    parents: Sequence[Network] = (),
    member: int = 0,
    on_epoch: EpochCallback | None = None,
    device: torch.device = CPU,
) -> Network:
    """Train one network.

    Args:
        dataset: The rows and their folds.
        settings: The hyperparameters.
        parents: The networks to start from; none for random initial weights.
        member: The index in the ensemble. It selects the seed, and the fold and the parent in rotation.
        on_epoch: Called after each epoch.
        device: Where to train.

    Returns:
        The network on the CPU, with the weights that had the lowest validation error if there are test rows.
        Otherwise the validation rows give the reported scores, so it has the last weights.
    """
    metadata, fold = dataset.metadata, member % dataset.fold_count
    parent = parents[member % len(parents)] if parents else None
    encoder = parent.config.encoder if parent else PRESETS[settings.preset or DEFAULT_PRESET]
    train_settings = settings.to_train_settings(count_epochs(dataset, settings), member)
    examples = dataset.build_examples(dataset.get_training_mask(fold))
    config = build_network_config(encoder, metadata.feature_spec, metadata.target_names, metadata.extra_feature_names)
    network = start_network(config, examples, parent, train_settings.seed)
    train(
        Regression(network, settings.drop_computed if supports_graph_only(network, dataset) else 0.0),
        examples,
        train_settings,
        dataset.build_examples(dataset.folds == fold),
        None if on_epoch is None else lambda metrics, _: on_epoch(member, metrics),
        device=device,
        keep_best=dataset.has_test_rows,
    )
    return network.cpu().eval()


def supports_graph_only(network: Network, dataset: Dataset) -> bool:
    """Return whether `network` can predict the rows of `dataset` without positions."""
    return network.config.encoder.bonds and dataset.metadata.feature_spec.kind == "molecule"
