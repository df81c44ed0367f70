import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import from_geometry, parse_smiles
from ocnet.learn.features.dimers import compute_log_coupling_targets, featurize_dimer
from ocnet.learn.features.spec import FeatureSpec


@pytest.fixture(scope="module")
def benzene():
    """Benzene in the xy plane, centered on the origin."""
    geometry = embed(parse_smiles("c1ccccc1"))
    centered = geometry.positions_angstrom - geometry.positions_angstrom.mean(axis=0)
    return geometry.with_positions(centered @ np.linalg.svd(centered)[2].T)


def featurize_pair(geometry, positions, inputs):
    monomers = [from_geometry(geometry.with_positions(monomer)) for monomer in positions]
    return featurize_dimer(monomers, FeatureSpec("dimer", inputs))


def test_packing_features_of_t_shaped_pair_ignore_order_and_frame(benzene):
    flat = benzene.positions_angstrom
    pair = [flat, Rotation.from_euler("x", 90, degrees=True).apply(flat) + np.array([0, 0, 5.5])]
    for positions in (pair, [Rotation.random(rng=0).apply(monomer) + 7 for monomer in pair[::-1]]):
        assert featurize_pair(benzene, positions, "geometry").features[0] == pytest.approx([5.5, 90, 0, 90], abs=1)


def test_coupling_features_decay_with_distance(benzene):
    flat = benzene.positions_angstrom
    near, far = (featurize_pair(benzene, [flat, flat + np.array([0, 0, z])], "xtb") for z in (3.5, 5))
    assert np.all(near.molecule_values > far.molecule_values + 1)


def test_log_coupling_targets_are_finite_for_zero_coupling():
    assert compute_log_coupling_targets(100.0, 0.0) == pytest.approx([2, -2])
