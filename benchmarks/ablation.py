"""Ablation of pretraining and expert features: single networks, without a Gaussian process, on a subset of OCELOT.

    python benchmarks/ablation.py DATA/ocelot.csv

"Both stages" is the shipped encoder. "Stage 1" is trained here, on the subset's training molecules, for as many
steps as the shipped encoder's first stage took.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

from ocnet.io.table import read_table
from ocnet.learn.data.preparation import prepare_dataset
from ocnet.learn.data.splits import TEST
from ocnet.learn.features.spec import FeatureSpec, build_network_config
from ocnet.learn.metadata import read_metadata
from ocnet.learn.settings import DataSettings, FinetuneSettings
from ocnet.learn.shipped import resolve_model_path
from ocnet.learn.training.ensemble import train_ensemble
from ocnet.model.checkpoint import load_checkpoint
from ocnet.model.config import PRESETS, TrainSettings
from ocnet.model.examples import Examples
from ocnet.model.inference import predict
from ocnet.model.loop import train
from ocnet.model.training.pretraining import AtomRecovery
from ocnet.model.transfer import start_network
from ocnet.workers import WorkerPool

# The settings that trained the shipped `encoder` and `electronic`.
SHIPPED_PRETRAINING_MOLECULES = 23_000
OPTIMIZER_SETTINGS = {"batch_size": 64, "learning_rate": 0.003}
EXPERT = ("atom_values", "molecule_values", "features")


def pretrain_atom_recovery(examples: Examples):
    network = start_network(build_network_config(PRESETS["small"], FeatureSpec()), examples)
    epochs = round(SHIPPED_PRETRAINING_MOLECULES / len(examples))
    train(AtomRecovery(network), examples, TrainSettings(epochs=epochs, **OPTIMIZER_SETTINGS))
    return (network,)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ocelot")
    parser.add_argument("--fraction", type=float, default=0.15)
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()
    rows = pl.read_csv(options.ocelot).sample(fraction=options.fraction, seed=0)
    targets = read_metadata(resolve_model_path("electronic")).target_names
    data = DataSettings(targets, split_column="split_molecule", inputs="xtb")
    with WorkerPool() as pool:
        full = prepare_dataset(read_table(rows), data, pool)[0]
    masked_inputs = {name: np.full_like(getattr(full.samples, name), np.nan) for name in EXPERT}
    plain, test = replace(full, samples=replace(full.samples, **masked_inputs)), full.folds == TEST
    print(f"{full.get_training_mask().sum()} training and {test.sum()} test molecules", flush=True)

    encoder = load_checkpoint(resolve_model_path("encoder")).networks
    settings = FinetuneSettings(epochs=options.epochs, members=1, weight_decay=0.05, **OPTIMIZER_SETTINGS)
    for name, parents, dataset in (
        ("none", (), plain),
        ("stage 1", pretrain_atom_recovery(Examples(full.samples.take(full.get_training_mask()))), plain),
        ("both stages", encoder, plain),
        ("both, with expert features", encoder, full),
    ):
        values = predict(train_ensemble(dataset, settings, parents), dataset.samples.take(test)).values[0]
        errors = zip(full.metadata.target_names, np.abs(values - full.values[test]).mean(axis=0), strict=True)
        print(f"{name}: " + ", ".join(f"{target} {error:.3f}" for target, error in errors), flush=True)


if __name__ == "__main__":
    main()
