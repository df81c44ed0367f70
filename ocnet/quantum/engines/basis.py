"""The atomic orbitals of GFN2-xTB: their order, and their overlap within a molecule or between two molecules.

Orbitals are ordered by atom, then by shell: s; p as x, y, z; d as x²−y², −z², xy, xz, yz.
"""

import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np
from rdkit.Chem import GetPeriodicTable

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.units import ANGSTROM_PER_BOHR

_PARAMETERS = tomllib.loads(files(__package__).joinpath("gfn2_basis.toml").read_text(encoding="utf-8"))
SUPPORTED_SYMBOLS = tuple(_PARAMETERS["elements"])
_STEP_ANGSTROM = 0.002
_GRID_BOHR = np.arange(0, 14, _STEP_ANGSTROM) / ANGSTROM_PER_BOHR

# Each d orbital as a quadratic form rᵀQr; the five Q are orthonormal.
D_FORMS = np.array(
    [
        np.diag([1, -1, 0]),
        np.diag([1, 1, -2]) / np.sqrt(3),
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
        [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
        [[0, 0, 0], [0, 0, 1], [0, 1, 0]],
    ]
) / np.sqrt(2)


@dataclass(frozen=True)
class _Shell:
    name: str  # such as "2p"
    slater_exponent: float

    @property
    def momentum(self) -> int:
        return "spd".index(self.name[1])

    @property
    def gaussians(self) -> tuple[Array, Array]:
        expansion = _PARAMETERS["expansions"][self.name]
        return np.array(expansion["exponents"]) * self.slater_exponent**2, np.array(expansion["weights"])


@dataclass(frozen=True, eq=False)
class _ShellGroup:
    """The shells of one molecule that have the same angular momentum."""

    shell_types: tuple[_Shell, ...]
    type_indices: IntArray  # (shells,) index into `shell_types`
    atom: IntArray  # (shells,)
    orbitals: IntArray  # (shells, 2l + 1)


def validate_elements(atomic_numbers: IntArray) -> None:
    """Raise `ItemError`, with the element's name, if one of `atomic_numbers` has no basis."""
    for number in np.unique(atomic_numbers):
        _get_shells(int(number))


def get_orbital_atom_indices(atomic_numbers: IntArray) -> IntArray:
    """Return the index into `atomic_numbers` of the atom of each atomic orbital."""
    counts = [len(_get_momenta(number)) for number in atomic_numbers.tolist()]
    return np.repeat(np.arange(len(counts)), counts)


def get_orbital_angular_momenta(atomic_numbers: IntArray) -> IntArray:
    """Return the angular momentum (0, 1 or 2) of each atomic orbital of the atoms `atomic_numbers`."""
    return np.array([momentum for number in atomic_numbers.tolist() for momentum in _get_momenta(number)])


def get_gaussian_shells(atomic_number: int) -> list[tuple[int, Array, Array]]:
    """Return each shell of the element `atomic_number` as (angular momentum, exponents in 1/Bohr², weights).

    The weights multiply unnormalized Gaussians.
    """
    return [(shell.momentum, *shell.gaussians) for shell in _get_shells(atomic_number)]


def get_slater_exponents(atomic_number: int) -> list[float]:
    """Return the Slater exponent, in 1/Bohr, of each shell of the element `atomic_number`."""
    return [shell.slater_exponent for shell in _get_shells(atomic_number)]


def compute_overlap_matrix(first: Geometry, second: Geometry) -> Array:
    """Return ⟨μ|ν⟩ for the orbitals μ of `first` and ν of `second`.

    Tabulated σ, π and δ integrals are rotated onto the axis of each atom pair.
    """
    rows, columns = (_group_shells(tuple(geometry.atomic_numbers.tolist())) for geometry in (first, second))
    offsets = second.positions_angstrom - first.positions_angstrom[:, None]
    distances = np.linalg.norm(offsets, axis=-1)
    offsets[distances == 0] = (0, 0, 1)  # The axis is arbitrary for orbitals on one atom.
    axes = offsets / np.where(distances == 0, 1, distances)[..., None]
    matrix = np.empty([sum(group.orbitals.size for group in groups) for groups in (rows, columns)])
    for left in rows:
        for right in columns:
            pairs = np.ix_(left.atom, right.atom)
            block = _compute_block(left, right, distances[pairs], axes[pairs])
            matrix[left.orbitals[:, None, :, None], right.orbitals[None, :, None, :]] = block
    return matrix


@cache
def _get_shells(atomic_number: int) -> tuple[_Shell, ...]:
    table = GetPeriodicTable()
    symbol = table.GetElementSymbol(atomic_number)
    if symbol not in _PARAMETERS["elements"]:
        name = table.GetElementName(atomic_number).lower()
        raise ItemError("unsupported", f"{name} ({symbol}) is not supported by the quantum-chemical methods")
    return tuple(_Shell(*entry) for entry in _PARAMETERS["elements"][symbol].items())


@cache
def _get_momenta(atomic_number: int) -> tuple[int, ...]:
    return tuple(shell.momentum for shell in _get_shells(atomic_number) for _ in range(2 * shell.momentum + 1))


@lru_cache(maxsize=32)
def _group_shells(atomic_numbers: tuple[int, ...]) -> list[_ShellGroup]:
    atoms = np.array([atom for atom, number in enumerate(atomic_numbers) for _ in _get_shells(number)])
    shells = [shell for number in atomic_numbers for shell in _get_shells(number)]
    momenta = np.array([shell.momentum for shell in shells])
    starts = np.cumsum(2 * momenta + 1) - (2 * momenta + 1)
    groups = []
    for momentum in np.unique(momenta):
        members = np.flatnonzero(momenta == momentum)
        shell_types = tuple(dict.fromkeys(shells[member] for member in members))
        type_indices = np.array([shell_types.index(shells[member]) for member in members])
        groups.append(
            _ShellGroup(shell_types, type_indices, atoms[members], starts[members, None] + np.arange(2 * momentum + 1))
        )
    return groups


def _compute_block(left: _ShellGroup, right: _ShellGroup, distances: Array, axes: Array) -> Array:
    """Return the overlaps of two shell groups, with shape (left shells, right shells, 2l + 1, 2l' + 1)."""
    table = _build_overlap_tables(left.shell_types, right.shell_types)
    grid_position = np.minimum(distances / _STEP_ANGSTROM, len(_GRID_BOHR) - 2)
    lower_index = grid_position.astype(int)
    lower, upper = (
        table[left.type_indices[:, None], right.type_indices, point] for point in (lower_index, lower_index + 1)
    )
    integrals = np.moveaxis(lower + (grid_position - lower_index)[..., None] * (upper - lower), -1, 0)[..., None, None]

    low, high = left.shell_types[0].momentum, right.shell_types[0].momentum
    sigma = _project_sigma(low, axes)[..., :, None] * _project_sigma(high, axes)[..., None, :]
    if min(low, high) == 0:
        return integrals[0] * sigma
    if low == high == 1:
        return (integrals[0] - integrals[1]) * sigma + integrals[1] * np.eye(3)
    pi = _project_pi(low, axes) @ _project_pi(high, axes).swapaxes(-1, -2)
    block = integrals[0] * sigma + integrals[1] * pi
    return block + integrals[2] * (np.eye(5) - sigma - pi) if low == high else block


def _project_sigma(momentum: int, axes: Array) -> Array:
    """Return the σ component of each orbital of a shell along `axes`."""
    if momentum == 2:
        return np.sqrt(1.5) * np.einsum("mxy,...x,...y->...m", D_FORMS, axes, axes)
    return axes if momentum == 1 else np.ones_like(axes[..., :1])


def _project_pi(momentum: int, axes: Array) -> Array:
    """Return the π component of each orbital of a shell, as a vector perpendicular to `axes`."""
    perpendicular = np.eye(3) - axes[..., :, None] * axes[..., None, :]
    return perpendicular if momentum == 1 else np.sqrt(2) * np.einsum("mxy,...x->...my", D_FORMS, axes) @ perpendicular


@lru_cache(maxsize=64)
def _build_overlap_tables(left: tuple[_Shell, ...], right: tuple[_Shell, ...]) -> Array:
    return np.array(
        [
            [_compute_radial_overlaps(a, b, _GRID_BOHR) / (_compute_norm(a) * _compute_norm(b)) for b in right]
            for a in left
        ]
    )


def _compute_norm(shell: _Shell) -> float:
    return np.sqrt(_compute_radial_overlaps(shell, shell, np.zeros(1))[0, 0])


def _compute_radial_overlaps(left: _Shell, right: _Shell, distances_bohr: Array) -> Array:
    """Return the σ, π and δ overlaps of two unnormalized shells by the Gaussian product rule: (distances, 1 to 3)."""
    (alpha, left_weights), (beta, right_weights) = left.gaussians, right.gaussians
    alpha, beta = alpha[:, None, None], beta[:, None]
    variance = 0.5 / (alpha + beta)
    product = np.outer(left_weights, right_weights)[..., None] * variance**1.5
    product = product * np.exp(-2 * variance * alpha * beta * distances_bohr**2)
    # The center of the product, relative to the shell of lower momentum and to the other shell.
    low, high = 2 * variance * beta * distances_bohr, -2 * variance * alpha * distances_bohr
    if left.momentum > right.momentum:
        low, high = high, low
    match sorted((left.momentum, right.momentum)):
        case [0, 0]:
            moments = [np.ones_like(low)]
        case [0, 1]:
            moments = [high]
        case [0, 2]:
            moments = [np.sqrt(2 / 3) * high**2]
        case [1, 1]:
            moments = [low * high + variance, variance]
        case [1, 2]:
            moments = [np.sqrt(2 / 3) * high * (low * high + 2 * variance), np.sqrt(2) * variance * high]
        case _:
            product_of_offsets = low * high
            moments = [
                2 / 3 * product_of_offsets * (product_of_offsets + 4 * variance) + 2 * variance**2,
                2 * variance * (product_of_offsets + variance),
            ]
            moments.append(2 * variance**2)
    return np.stack([(product * moment).sum(axis=(0, 1)) for moment in moments], axis=-1)
