"""Overlap, dipole and quadrupole integrals ⟨μ|O(r − R_μ)|ν⟩ of the GFN2 basis, and their gradients.

Two primitives with exponents α and β, at the offset X, multiply to a Gaussian of variance v = 1/2(α + β) whose center
is 2vβX from the first and −2vαX from the second. Every integral of a shell pair is therefore a short sum of

    coefficient · f(X²) · monomial(X),      f = Σ_primitives weight · (2vβ)ⁱ (−2vα)ʲ vᵏ exp(−2vαβX²).

The coefficients depend only on the two angular momenta and are expanded once. A shell pair then costs one exponential
for each primitive pair and one multiplication for each term, for the integrals and for their gradient alike.
"""

import math
from collections import defaultdict
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import njit

from ocnet.arrays import Array, IntArray
from ocnet.quantum.engines.basis import D_FORMS, get_gaussian_shells
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters

OPERATOR_COUNT = 9  # the overlap, three dipole components and five quadrupole components
_MAX_EXPONENT = 18.0  # Primitive pairs are neglected beyond exp(−18).
_MAX_PRIMITIVE_PAIR_COUNT, _MAX_RADIAL_COUNT, _MAX_DEGREE = 36, 19, 6

_Powers = tuple[int, ...]
_Polynomial = list[tuple[_Powers, float]]


class _Expansions(NamedTuple):
    """The terms of all nine pairs of angular momenta. Class 3·l + l' owns the range offsets[class : class + 2]."""

    feature_offsets: IntArray
    features: IntArray  # (features, 4) the radial function and the powers of x, y and z
    term_offsets: IntArray
    terms: IntArray  # (terms, 2) the index of the integral in its (μ, operator, ν) block, and of the feature
    coefficients: Array  # (terms,)
    radial_counts: IntArray  # (classes,)


class _ShellPairs(NamedTuple):
    """The shells of a molecule, and the primitive pairs of each two shell types in order of decay."""

    atom_indices: IntArray
    momenta: IntArray
    offsets: IntArray
    type_indices: IntArray
    decays: Array  # (types, types, primitive pairs) 2vαβ, padded with a large value
    weights: Array  # (types, types, primitive pairs, radial functions)


class MultipoleIntegrals:
    """Computes the integrals of the molecule of `parameters` at any geometry."""

    def __init__(self, parameters: MoleculeParameters) -> None:
        numbers = parameters.atomic_numbers[parameters.shell_atom_indices]
        keys = list(zip(numbers.tolist(), parameters.shell_momenta.tolist(), strict=True))
        types = tuple(sorted(set(keys)))
        self._orbital_count = len(parameters.orbital_shell_indices)
        self._shells = _ShellPairs(
            parameters.shell_atom_indices,
            parameters.shell_momenta,
            parameters.shell_offsets,
            np.array([types.index(key) for key in keys]),
            *_stack_primitive_pairs(types),
        )

    def compute_integrals(self, positions: Array) -> Array:
        """Return the integrals at `positions`, with shape (μ, operator, ν). Operators are centered on the atom of μ."""
        integrals = np.zeros((self._orbital_count, OPERATOR_COUNT, self._orbital_count))
        _fill_integrals(positions, self._shells, _build_expansions(), integrals)
        return integrals

    def compute_gradient(self, positions: Array, overlap_weights: Array, density: Array, potentials: Array) -> Array:
        """Return the gradient at `positions` of Σ G_μν S_μν − Σ P_μν V_μo ⟨μ|o|ν⟩.

        G is `overlap_weights`, P is `density`, and V is `potentials` (orbitals, operators).
        """
        gradient = np.zeros(positions.shape)
        _add_gradient(positions, self._shells, _build_expansions(), overlap_weights, density, potentials, gradient)
        return gradient


def _build_harmonics(momentum: int) -> list[_Polynomial]:
    """Return the angular parts of a shell, in the order of `ocnet.quantum.engines.basis`."""
    tensors = (np.ones(1), np.eye(3), D_FORMS)[momentum]
    return [
        [(tuple(map(axes.count, range(3))), float(value)) for axes, value in np.ndenumerate(tensor) if value]
        for tensor in tensors
    ]


def _list_radial_powers(left_momentum: int, right_momentum: int) -> list[_Powers]:
    """Return the powers (i, j, k) of every radial function that a pair of shells needs."""
    return [
        (i, j, (degree + right_momentum - i - j) // 2)
        for degree in range(left_momentum, left_momentum + 3)
        for i, j in product(range(degree + 1), range(right_momentum + 1))
        if (degree + right_momentum - i - j) % 2 == 0 and right_momentum - j <= degree - i
    ]


@cache
def _expand_monomials(left: _Powers, right: _Powers) -> list[tuple[_Powers, _Powers, float]]:
    """Return the Gaussian average of two monomials as terms (radial powers, powers of X, coefficient)."""
    axis_terms = [
        [
            (i, j, (m + n - i - j) // 2, math.comb(m, i) * math.comb(n, j) * math.prod(range(m + n - i - j - 1, 0, -2)))
            for i, j in product(range(m + 1), range(n + 1))
            if (m + n - i - j) % 2 == 0
        ]
        for m, n in zip(left, right, strict=True)
    ]
    return [
        (
            (x[0] + y[0] + z[0], x[1] + y[1] + z[1], x[2] + y[2] + z[2]),
            (x[0] + x[1], y[0] + y[1], z[0] + z[1]),
            x[3] * y[3] * z[3],
        )
        for x, y, z in product(*axis_terms)
    ]


@cache
def _build_expansions() -> _Expansions:
    harmonics = [_build_harmonics(momentum) for momentum in range(3)]
    operators = [*harmonics[0], *harmonics[1], *([(p, 1.5 * value) for p, value in form] for form in harmonics[2])]
    features: list[_Powers] = []
    terms, coefficients, feature_offsets, term_offsets, radial_counts = [], [], [0], [0], []
    for left_momentum, right_momentum in product(range(3), repeat=2):
        sums: dict[tuple[int, _Powers, _Powers], float] = defaultdict(float)
        for index, polynomials in enumerate(product(harmonics[left_momentum], operators, harmonics[right_momentum])):
            for (left, a), (operator, b), (right, c) in product(*polynomials):
                for radial, powers, value in _expand_monomials(
                    tuple(map(int.__add__, left, operator, strict=True)), right
                ):
                    sums[index, radial, powers] += a * b * c * value
        radial_powers = _list_radial_powers(left_momentum, right_momentum)
        feature_indices: dict[_Powers, int] = {}
        for (index, radial, powers), value in sums.items():
            if abs(value) > 1e-12:
                feature = (radial_powers.index(radial), *powers)
                terms.append((index, feature_indices.setdefault(feature, len(feature_indices))))
                coefficients.append(value)
        features += feature_indices
        feature_offsets.append(len(features))
        term_offsets.append(len(terms))
        radial_counts.append(len(radial_powers))
    # Unsigned indices spare Numba its check for negative ones.
    return _Expansions(
        np.array(feature_offsets),
        np.array(features, dtype=np.uint16),
        np.array(term_offsets),
        np.array(terms, dtype=np.uint16),
        np.array(coefficients),
        np.array(radial_counts),
    )


@cache
def _get_normalized_shell(atomic_number: int, momentum: int) -> tuple[Array, Array]:
    _, exponents, weights = next(shell for shell in get_gaussian_shells(atomic_number) if shell[0] == momentum)
    variances = 0.5 / np.add.outer(exponents, exponents)
    self_overlaps = (2 * np.pi * variances) ** 1.5 * math.factorial(momentum) * variances**momentum
    return exponents, weights / np.sqrt(weights @ self_overlaps @ weights)


@cache
def _build_primitive_pairs(left: tuple[int, int], right: tuple[int, int]) -> tuple[Array, Array]:
    """Return the decays and the radial weights of two shell types, each given as (atomic number, momentum)."""
    (alpha, left_weights), (beta, right_weights) = _get_normalized_shell(*left), _get_normalized_shell(*right)
    alpha, beta = np.repeat(alpha, len(beta))[:, None], np.tile(beta, len(alpha))[:, None]
    variances = 0.5 / (alpha + beta)
    i, j, k = np.transpose(_list_radial_powers(left[1], right[1]))
    values = np.outer(left_weights, right_weights).reshape(-1, 1) * (2 * np.pi * variances) ** 1.5
    values = values * (2 * variances * beta) ** i * (-2 * variances * alpha) ** j * variances**k
    rates = (2 * variances * alpha * beta).ravel()
    decays = np.full(_MAX_PRIMITIVE_PAIR_COUNT, 1e30)
    weights = np.zeros((_MAX_PRIMITIVE_PAIR_COUNT, _MAX_RADIAL_COUNT))
    decays[: len(rates)], weights[: len(rates), : len(i)] = np.sort(rates), values[np.argsort(rates)]
    return decays, weights


@lru_cache(maxsize=16)
def _stack_primitive_pairs(types: tuple[tuple[int, int], ...]) -> tuple[Array, Array]:
    decays, weights = (
        np.array([[_build_primitive_pairs(left, right)[part] for right in types] for left in types]) for part in (0, 1)
    )
    return decays, weights


_jit = njit(cache=True, fastmath=True, error_model="numpy")


@_jit
def _fill_integrals(positions: Array, shells: _ShellPairs, expansions: _Expansions, integrals: Array) -> None:
    atoms, momenta, offsets, types, decays, weights = shells
    feature_offsets, features, term_offsets, terms, coefficients, radial_counts = expansions
    radial, powers = np.zeros(_MAX_RADIAL_COUNT), np.ones((3, _MAX_DEGREE + 1))
    values, block = np.zeros(len(features)), np.zeros(25 * OPERATOR_COUNT)
    for a in range(len(atoms)):
        for b in range(len(atoms)):
            squared_distance = 0.0
            for axis in range(3):
                powers[axis, 1] = positions[atoms[b], axis] - positions[atoms[a], axis]
                squared_distance += powers[axis, 1] ** 2
            if decays[types[a], types[b], 0] * squared_distance > _MAX_EXPONENT:
                continue
            pair_class = 3 * momenta[a] + momenta[b]
            for axis in range(3):
                for degree in range(2, momenta[a] + momenta[b] + 3):
                    powers[axis, degree] = powers[axis, degree - 1] * powers[axis, 1]
            for index in range(_MAX_RADIAL_COUNT):
                radial[index] = 0.0
            for primitive in range(_MAX_PRIMITIVE_PAIR_COUNT):
                exponent = decays[types[a], types[b], primitive] * squared_distance
                if exponent > _MAX_EXPONENT:
                    break
                gaussian = math.exp(-exponent)
                for index in range(radial_counts[pair_class]):
                    radial[index] += gaussian * weights[types[a], types[b], primitive, index]
            start = feature_offsets[pair_class]
            for index in range(start, feature_offsets[pair_class + 1]):
                monomial = powers[0, features[index, 1]] * powers[1, features[index, 2]] * powers[2, features[index, 3]]
                values[index - start] = radial[features[index, 0]] * monomial
            for index in range(term_offsets[pair_class], term_offsets[pair_class + 1]):
                block[terms[index, 0]] += coefficients[index] * values[terms[index, 1]]
            index = 0
            for row in range(offsets[a], offsets[a] + 2 * momenta[a] + 1):
                for operator in range(OPERATOR_COUNT):
                    for column in range(offsets[b], offsets[b] + 2 * momenta[b] + 1):
                        integrals[row, operator, column], block[index] = block[index], 0.0
                        index += 1


@_jit
def _add_gradient(
    positions: Array,
    shells: _ShellPairs,
    expansions: _Expansions,
    overlap_weights: Array,
    density: Array,
    potentials: Array,
    gradient: Array,
) -> None:
    """Evaluate `_fill_integrals` in reverse mode."""
    atoms, momenta, offsets, types, decays, weights = shells
    feature_offsets, features, term_offsets, terms, coefficients, radial_counts = expansions
    radial, radial_derivatives = np.zeros(_MAX_RADIAL_COUNT), np.zeros(_MAX_RADIAL_COUNT)
    powers, power_derivatives = np.ones((3, _MAX_DEGREE + 1)), np.zeros((3, _MAX_DEGREE + 1))
    adjoints, block = np.zeros(len(features)), np.zeros(25 * OPERATOR_COUNT)
    for a in range(len(atoms)):
        for b in range(len(atoms)):
            squared_distance = 0.0
            for axis in range(3):
                powers[axis, 1] = positions[atoms[b], axis] - positions[atoms[a], axis]
                squared_distance += powers[axis, 1] ** 2
            if atoms[a] == atoms[b] or decays[types[a], types[b], 0] * squared_distance > _MAX_EXPONENT:
                continue
            pair_class = 3 * momenta[a] + momenta[b]
            for axis in range(3):
                for degree in range(1, momenta[a] + momenta[b] + 3):
                    powers[axis, degree] = powers[axis, degree - 1] * powers[axis, 1]
                    power_derivatives[axis, degree] = degree * powers[axis, degree - 1]
            for index in range(_MAX_RADIAL_COUNT):
                radial[index] = radial_derivatives[index] = 0.0
            for primitive in range(_MAX_PRIMITIVE_PAIR_COUNT):
                decay = decays[types[a], types[b], primitive]
                if decay * squared_distance > _MAX_EXPONENT:
                    break
                gaussian = math.exp(-decay * squared_distance)
                for index in range(radial_counts[pair_class]):
                    value = gaussian * weights[types[a], types[b], primitive, index]
                    radial[index] += value
                    radial_derivatives[index] -= 2 * decay * value
            index = 0
            for row in range(offsets[a], offsets[a] + 2 * momenta[a] + 1):
                for operator in range(OPERATOR_COUNT):
                    for column in range(offsets[b], offsets[b] + 2 * momenta[b] + 1):
                        block[index] = -density[row, column] * potentials[row, operator]
                        if operator == 0:
                            block[index] += overlap_weights[row, column]
                        index += 1
            for index in range(term_offsets[pair_class], term_offsets[pair_class + 1]):
                adjoints[terms[index, 1]] += coefficients[index] * block[terms[index, 0]]
            start, along_offset, by_x, by_y, by_z = feature_offsets[pair_class], 0.0, 0.0, 0.0, 0.0
            for index in range(start, feature_offsets[pair_class + 1]):
                adjoint, adjoints[index - start] = adjoints[index - start], 0.0
                function, i, j, k = features[index, 0], features[index, 1], features[index, 2], features[index, 3]
                x, y, z, scale = powers[0, i], powers[1, j], powers[2, k], adjoint * radial[function]
                along_offset += adjoint * radial_derivatives[function] * x * y * z
                by_x += scale * power_derivatives[0, i] * y * z
                by_y += scale * power_derivatives[1, j] * x * z
                by_z += scale * power_derivatives[2, k] * x * y
            for axis, value in enumerate((by_x, by_y, by_z)):
                gradient[atoms[b], axis] += value + along_offset * powers[axis, 1]
                gradient[atoms[a], axis] -= value + along_offset * powers[axis, 1]
