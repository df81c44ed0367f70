import json
from pathlib import Path

import numpy as np
import pytest

from ocnet.chem.molecule import Molecule
from ocnet.film.state import Film, Species
from ocnet.transport.network import HoppingNetwork


@pytest.fixture(scope="session")
def build_lattice():
    """Builds a cubic lattice with a spacing of 10 Å and nearest-neighbor pairs."""

    def build_network(repeat_count, couplings_ev=(0.01, 0.01, 0.01), reorg_ev=0.25):
        origin = np.zeros(3, dtype=int)
        pairs = origin, origin, np.eye(3, dtype=int), np.array(couplings_ev), np.full(3, reorg_ev)
        return HoppingNetwork(10 * np.eye(3), np.zeros((1, 3)), *pairs).tile(repeat_count)

    return build_network


@pytest.fixture(scope="session")
def build_dipolar_glass():
    """Builds randomly oriented dipoles on that lattice, each a pair of charges 1 Å apart."""

    def build_film(repeat_count, dipole_e_angstrom, seed=0):
        centers = 10.0 * np.indices((repeat_count,) * 3).reshape(3, -1).T
        axes = np.random.default_rng(seed).normal(size=centers.shape)
        axes /= 2 * np.linalg.norm(axes, axis=1, keepdims=True)
        species = Species("dipole", np.ones(2, dtype=int), np.ones(2), dipole_e_angstrom * np.array([1.0, -1.0]))
        positions = np.stack([centers + axes, centers - axes], axis=1).reshape(-1, 3)
        return Film((species,), np.zeros(len(centers), dtype=int), positions, 10.0 * repeat_count * np.eye(3))

    return build_film


@pytest.fixture(scope="session")
def blend_film():
    """Naphthalene with 25% benzothiophene, 16 molecules, as release 0.1.0 simulated it in 8 ps."""
    stored = json.loads((Path(__file__).parent / "fixtures" / "blend_film.json").read_text())
    species = map(
        Species.from_molecule, map(Molecule, stored["smiles"]), map(np.array, stored["charges_e"]), strict=True
    )
    positions = np.reshape(stored["positions_angstrom"], (-1, 3))
    return Film(tuple(species), np.array(stored["species_index"]), positions, np.array(stored["cell_angstrom"]))
