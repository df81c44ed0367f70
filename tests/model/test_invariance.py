"""Invariances of predictions, for every preset and head."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ocnet.model.config import PRESETS, InputColumns
from ocnet.model.data.batch import Collator
from ocnet.model.examples import Examples
from ocnet.model.inference import predict
from ocnet.model.samples import ATOM_FIELDS, SOLVENT, Samples
from ocnet.model.training.pretraining import AtomRecovery

ROTATION = Rotation.from_rotvec([0.3, -1.1, 2.0]).as_matrix()
TRANSLATION = np.array([11.0, -7.0, 3.0])
VARIANTS = {name: {"preset": name, "layers": 2} for name in PRESETS} | {
    "no features": {"inputs": InputColumns()},
    "Uni-Mol": {"inputs": InputColumns(), "bonds": False, "pooled": False, "end_token": True},
}


@pytest.fixture(scope="module", params=VARIANTS)
def network(request, make_network):
    return make_network(perturbed=True, **VARIANTS[request.param])


@pytest.fixture(scope="module", params=["molecule", "solution", "dimer", "graph"])
def sample(request, make_samples):
    return {
        "molecule": make_samples(13),
        "solution": make_samples(9).append_solvents(make_samples(4, seed=1), np.array([0])),
        "dimer": make_samples(13, dimer=True),
        "graph": make_samples(13).without_computed(),
    }[request.param]


def compute_outputs(network, samples):
    """Return the first sample's outputs, scaled to order 1."""
    outputs, scale = predict([network], samples), network.head.scaler.deviation.numpy()
    return np.concatenate([outputs.values[0, 0] / scale, outputs.spreads[0, 0] / scale, outputs.embeddings[0, 0]])


def assert_same_outputs(network, first, second):
    np.testing.assert_allclose(
        compute_outputs(network, first), compute_outputs(network, second), atol=5e-5, equal_nan=False
    )


def test_predict_is_invariant_to_rotation_and_translation(network, sample):
    assert_same_outputs(
        network, sample, replace(sample, positions_angstrom=sample.positions_angstrom @ ROTATION + TRANSLATION)
    )


def test_predict_is_invariant_to_atom_order(network, sample):
    order = np.random.default_rng(0).permutation(len(sample.elements))
    shuffled = {name: getattr(sample, name)[order] for name in ATOM_FIELDS}
    assert_same_outputs(network, sample, replace(sample, bonds=np.argsort(order)[sample.bonds], **shuffled))


def test_predict_is_invariant_to_batch_and_padding(network, sample, make_samples):
    others = [make_samples(30, 2, seed=2), make_samples(17, seed=3).without_computed()]
    assert_same_outputs(network, sample, Samples.concatenate([sample, *others]))


def test_predict_is_invariant_to_monomer_order(network, make_samples):
    dimer = make_samples(13, dimer=True)
    assert_same_outputs(network, dimer, replace(dimer, parts=1 - dimer.parts))


def test_predict_depends_on_solvent_but_not_its_position(network, make_samples):
    solute = make_samples(9)
    solution = solute.append_solvents(make_samples(4, seed=1), np.array([0]))
    positions = solution.positions_angstrom
    moved = np.where((solution.parts == SOLVENT)[:, None], positions @ ROTATION + TRANSLATION, positions)
    assert_same_outputs(network, solution, replace(solution, positions_angstrom=moved))
    assert abs(compute_outputs(network, solution) - compute_outputs(network, solute)).max() > 1e-2


def test_predict_is_invariant_to_position_of_each_component(network, make_samples):
    solution = make_samples(9).append_solvents(make_samples(4, seed=1), np.array([0]))
    sample = solution.append_solvents(make_samples(6, seed=2), np.array([0]), part=SOLVENT + 1)
    positions = sample.positions_angstrom
    moved = np.where((sample.parts > SOLVENT)[:, None], positions @ ROTATION + TRANSLATION, positions)
    assert_same_outputs(network, sample, replace(sample, positions_angstrom=moved))
    assert abs(compute_outputs(network, sample) - compute_outputs(network, solution)).max() > 1e-2


def test_predict_does_not_crop_large_samples(make_network, make_samples):
    network, dimer = make_network(perturbed=True), make_samples(700, dimer=True)
    moved = dimer.positions_angstrom.copy()
    moved[-1] = moved[0] + 0.8
    assert (
        abs(compute_outputs(network, dimer) - compute_outputs(network, replace(dimer, positions_angstrom=moved))).max()
        > 1e-4
    )


def test_recovered_positions_are_equivariant(network, make_samples):
    sample, objective = make_samples(13), AtomRecovery(network).eval()

    def recover_positions(positions):
        collator = Collator(Examples(replace(sample, positions_angstrom=positions)), torch.device("cpu"), bonds=True)
        return objective.recover(next(collator.iter_batches([np.array([0])])))[1][0].detach().numpy()

    positions = sample.positions_angstrom
    np.testing.assert_allclose(
        recover_positions(positions @ ROTATION + TRANSLATION),
        recover_positions(positions) @ ROTATION + TRANSLATION,
        atol=1e-4,
    )
    assert abs(recover_positions(positions) - positions).max() > 1e-2
