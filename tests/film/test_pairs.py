import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from ocnet.film.pairs import find_neighbor_pairs
from ocnet.film.settings import PAPER_RULE, PairRule
from ocnet.film.state import Film, Species


def build_film(molecules, cell):
    atom_count = len(molecules[0])
    species = Species("", np.full(atom_count, 6), np.linspace(1, 12, atom_count), np.zeros(atom_count))
    return Film((species,), np.zeros(len(molecules), dtype=int), np.concatenate(molecules), np.array(cell, dtype=float))


@given(seed=st.integers(0, 10**6), distance=st.sampled_from(["closest_atom", "centre_of_mass"]))
def test_neighbor_pairs_match_exhaustive_image_search(seed, distance):
    rng = np.random.default_rng(seed)
    cell = np.diag(rng.uniform(5, 12, 3)) + np.tril(rng.uniform(-2, 2, (3, 3)), -1)
    film = build_film([rng.uniform(-0.3, 1.3, 3) @ cell + rng.uniform(-2, 2, (3, 3)) for _ in range(3)], cell)
    points = [film.get_geometry(i).positions_angstrom for i in range(3)]
    if distance == "centre_of_mass":
        points = film.centers_angstrom[:, None]
    expected = {}
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        for shift in itertools.product(range(-4, 5), repeat=3):
            if (i < j or shift > (0, 0, 0)) and (gap := cdist(points[i], points[j] + shift @ cell).min()) <= 6:
                expected[i, j, *shift] = gap

    pairs = find_neighbor_pairs(film, PairRule(distance, 6.0))

    assert np.column_stack([pairs.first, pairs.second, pairs.shift]).tolist() == [list(key) for key in sorted(expected)]
    assert pairs.distance_angstrom == pytest.approx([expected[key] for key in sorted(expected)])


def test_dimer_applies_shift_across_cell_face():
    film = build_film([[[1, 5, 5]], [[29, 5, 5]]], np.eye(3) * 30)
    pairs = find_neighbor_pairs(film)
    first, second = film.dimer(pairs.first[0], pairs.second[0], pairs.shift[0])
    assert (second.positions_angstrom - first.positions_angstrom).tolist() == [[-2, 0, 0]]


def test_paper_rule_misses_rods_in_end_to_end_contact():
    rod = np.outer(np.arange(10), [1.4, 0, 0])
    film = build_film([rod, rod + np.array([16, 0, 0])], np.eye(3) * 60)
    assert len(find_neighbor_pairs(film)) == 1
    assert len(find_neighbor_pairs(film, PAPER_RULE)) == 0
