import subprocess
import sys
from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from ocnet.model.data.bucketing import compute_bucket_size, plan_shuffled_batches, plan_sorted_batches
from ocnet.model.data.paths import MAX_PATH_LENGTH, OTHER_MOLECULE, UNCONNECTED, compute_path_codes
from ocnet.model.samples import BOND_TYPE_COUNT, SOLVENT, Samples

CPU = torch.device("cpu")


def assert_samples_equal(first, second):
    for name, array in vars(first).items():
        np.testing.assert_array_equal(array, getattr(second, name), strict=True, err_msg=name)


def test_samples_round_trip_through_take_concatenate_and_bytes(make_samples):
    samples = make_samples(5, 1, 9, 3)
    order = np.array([2, 0, 2, 1])
    assert_samples_equal(samples.take(order), Samples.concatenate([samples.take(slice(i, i + 1)) for i in order]))
    assert_samples_equal(Samples.from_bytes(samples.to_bytes()), samples)
    assert len(samples.take(np.zeros(4, bool))) == 0


def test_append_solvents_offsets_solvent_bonds():
    solutes = Samples.concatenate([Samples.one([6, 6], bonds=[(0, 1)]), Samples.one([7]), Samples.one([16])])
    solutions = solutes.append_solvents(Samples.one([8, 1, 1], bonds=[(0, 1), (0, 2)]), np.array([0, -1, 0]))
    assert solutions.elements.tolist() == [6, 6, 8, 1, 1, 7, 16, 8, 1, 1]
    assert (solutions.parts == SOLVENT).tolist() == [0, 0, 1, 1, 1, 0, 0, 1, 1, 1]
    assert solutions.bonds.tolist() == [[0, 1], [2, 3], [2, 4], [1, 2], [1, 3]]
    assert (solutions.atom_counts.tolist(), solutions.bond_counts.tolist()) == ([5, 1, 4], [3, 0, 2])


def test_config_and_examples_import_no_torch():
    imports = "import sys, ocnet.model.config, ocnet.model.examples; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", imports]).returncode == 0


@given(atoms=st.integers(2, 70), seed=st.integers(0, 99), cut=st.integers(0, 3))
def test_path_codes_agree_with_dijkstra(make_samples, atoms, seed, cut):
    sample = make_samples(atoms, dimer=seed % 2, seed=seed)
    kept = len(sample.bonds[cut:])
    sample = replace(sample, bonds=sample.bonds[cut:], bond_types=sample.bond_types[cut:], bond_counts=np.array([kept]))
    bonds = np.zeros((atoms, atoms))
    bonds[*sample.bonds.T] = sample.bond_types + 1
    hops = shortest_path(bonds, directed=False, unweighted=True)
    expected = np.select(
        [sample.parts[:, None] != sample.parts, np.isinf(hops), hops > 1],
        [OTHER_MOLECULE, UNCONNECTED, np.minimum(hops, MAX_PATH_LENGTH) + BOND_TYPE_COUNT - 1],
        bonds + bonds.T,
    )
    batch = Samples.concatenate([make_samples(12), sample])
    np.testing.assert_array_equal(compute_path_codes(batch, CPU)[144:].view(atoms, atoms), expected)


@given(sizes=st.lists(st.integers(1, 400), min_size=1, max_size=200), batch_size=st.integers(1, 40))
def test_plans_hold_every_sample_once(sizes, batch_size):
    counts = np.array(sizes)
    shuffled = plan_shuffled_batches(counts, batch_size, np.random.default_rng(0))
    in_order = list(plan_sorted_batches(counts, 50_000))
    for plan in (shuffled, in_order):
        assert sorted(np.concatenate(plan)) == list(range(len(counts)))
    assert sum(len(rows) != batch_size for rows in shuffled) <= 1
    assert all(len(rows) == 1 or len(rows) * counts[rows].max() ** 2 <= 50_000 for rows in in_order)


def test_bucket_sizes_are_few_aligned_and_never_crop():
    counts = np.arange(1, 1000)
    padded = compute_bucket_size(counts)
    assert (padded >= counts).all()
    assert (padded <= np.maximum(counts + 7, 1.25 * counts)).all()
    assert ((padded + 1) % 8 == 0).all()
    assert len(set(padded)) == 24
