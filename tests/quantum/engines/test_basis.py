import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.basis import compute_overlap_matrix, get_orbital_angular_momenta, get_orbital_atom_indices
from ocnet.quantum.engines.gfn2 import compute_single_point

ASYMMETRIC_POSITIONS = np.array([[0, 0, 0], [1.2, 0.9, 1.4], [-1.0, 0.7, -1.3], [2.4, 1.9, 0.4], [0, -1.5, 0.7]])


@pytest.mark.parametrize(
    "numbers", [[6, 7, 8, 9, 1], [5, 14, 15, 16, 17], [77, 53, 34, 32, 35], [30, 13, 52, 50, 1], [78, 46, 83, 20, 3]]
)
def test_overlap_matrix_makes_xtb_orbitals_orthonormal(numbers):
    geometry = Geometry(np.array(numbers), 1.2 * ASYMMETRIC_POSITIONS)
    coefficients = compute_single_point(geometry).orbitals.coefficients
    assert coefficients.T @ compute_overlap_matrix(geometry, geometry) @ coefficients == pytest.approx(
        np.eye(len(coefficients)), abs=1e-4
    )


@given(split=st.integers(1, 4), seed=st.integers(0, 1000))
def test_overlap_matrix_of_fragments_is_block_of_full_matrix(split, seed):
    rng = np.random.default_rng(seed)
    numbers, positions = rng.permutation([1, 6, 16, 53, 77]), rng.normal(scale=2, size=(5, 3))
    whole = Geometry(numbers, positions)
    first, second = Geometry(numbers[:split], positions[:split]), Geometry(numbers[split:], positions[split:])
    size = len(get_orbital_atom_indices(first.atomic_numbers))
    assert compute_overlap_matrix(first, second) == pytest.approx(compute_overlap_matrix(whole, whole)[:size, size:])
    assert compute_overlap_matrix(second, first) == pytest.approx(compute_overlap_matrix(first, second).T)


def test_overlap_matrix_vanishes_at_long_range():
    geometry = Geometry(np.array([6, 16, 1, 53, 77]), ASYMMETRIC_POSITIONS)
    assert np.abs(compute_overlap_matrix(geometry, geometry.with_positions(ASYMMETRIC_POSITIONS + 100))).max() < 1e-8


def test_orbital_order_starts_with_d_shell_for_iridium():
    assert get_orbital_angular_momenta(np.array([1, 77])).tolist() == [0, 2, 2, 2, 2, 2, 0, 1, 1, 1]


@pytest.mark.parametrize(("number", "name"), [(26, "iron"), (63, "europium"), (92, "uranium")])
def test_single_point_rejects_unsupported_element_by_name(number, name):
    with pytest.raises(ItemError, match=name):
        compute_single_point(Geometry(np.array([number, 8]), ASYMMETRIC_POSITIONS[:2]))
