from dataclasses import replace

import numpy as np
import pytest
import torch

from ocnet.model.config import PRESETS, InputColumns, NetworkConfig
from ocnet.model.examples import Examples
from ocnet.model.samples import Samples
from ocnet.model.transfer import start_network

INPUTS = InputColumns(atom_types=(4, 3), atom_values=("charge", "homo"), molecule_values=("gap",), features=("f", "g"))


def build_sample(rng, atoms, dimer=False):
    """Return a random tree with one ring, or two of them as a dimer."""
    monomers = [(0, atoms // 2), (atoms // 2, atoms)] if dimer else [(0, atoms)]
    bonds = [(rng.integers(max(start, i - 3), i), i) for start, stop in monomers for i in range(start + 1, stop)]
    bonds += [(start, stop - 1) for start, stop in monomers if stop - start > 4]
    return Samples.one(
        rng.choice([1, 6, 7, 8, 16, 77], atoms),
        rng.normal(0, atoms ** (1 / 3), (atoms, 3)),
        parts=np.arange(atoms) >= monomers[0][1],
        atom_types=rng.integers(0, INPUTS.atom_types, (atoms, 2)),
        atom_values=rng.normal(size=(atoms, 2)),
        bonds=bonds,
        bond_types=rng.integers(0, 4, len(bonds)),
        molecule_values=rng.normal(size=1),
        features=rng.normal(size=2),
    )


@pytest.fixture(scope="session")
def make_samples():
    def build(*sizes, dimer=False, seed=0):
        rng = np.random.default_rng(seed)
        return Samples.concatenate([build_sample(rng, size, dimer) for size in sizes])

    return build


@pytest.fixture(scope="session")
def make_examples(make_samples):
    """Builds examples with learnable targets: the carbon fraction, and a rescaled tight-binding value."""

    def build(count, seed=0):
        samples = make_samples(*np.random.default_rng(seed).integers(4, 15, count), seed=seed)
        carbons = np.add.reduceat(samples.elements == 6, np.cumsum(samples.atom_counts) - samples.atom_counts)
        return Examples(samples, np.stack([carbons / samples.atom_counts, 500 + 80 * samples.molecule_values[:, 0]], 1))

    return build


@pytest.fixture(scope="session")
def make_network(make_examples):
    """Builds a network. `perturbed` adds noise to every weight, so that no zero or unit weight hides a fault."""

    def build(preset="tiny", inputs=INPUTS, targets=("carbon", "color"), perturbed=False, **changes):
        config = NetworkConfig(replace(PRESETS[preset], **changes), inputs, targets)
        network = start_network(config, make_examples(40))
        rng = torch.Generator().manual_seed(1)
        for parameter in network.parameters() if perturbed else ():
            parameter.data += 0.03 * torch.randn(parameter.shape, generator=rng)
        return network

    return build
