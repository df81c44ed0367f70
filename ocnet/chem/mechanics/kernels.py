"""Numba kernels: the energy and its gradient, an L-BFGS minimizer, and a torsion scan. `x` is (atoms, 3) positions."""

import math

import numpy as np
from numba import njit

from ocnet.arrays import Array, IntArray
from ocnet.chem.mechanics.terms import ForceFieldTerms

Vector = tuple[float, float, float]

_REPULSION_KCAL_MOL = 100.0
_SKIN_ANGSTROM = 1.0
_MAX_STEP_ANGSTROM = 0.4
_HISTORY_SIZE = 8
SCAN_STEP_COUNT = 24
_SCAN_REPULSION_SCALE = 0.5  # A scan keeps angles rigid, so it overestimates the repulsion.

_jit = njit(cache=True, fastmath=True, error_model="numpy")


@_jit
def _get_displacement(x: Array, start: int, end: int) -> Vector:
    return x[end, 0] - x[start, 0], x[end, 1] - x[start, 1], x[end, 2] - x[start, 2]


@_jit
def _compute_dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@_jit
def _compute_cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@_jit
def _add_scaled(a: float, u: Vector, b: float, v: Vector) -> Vector:
    return a * u[0] + b * v[0], a * u[1] + b * v[1], a * u[2] + b * v[2]


@_jit
def _add_gradient(gradient: Array, start: int, end: int, scale: float, u: Vector) -> None:
    """Add a derivative with respect to the vector from `start` to `end`."""
    for axis in range(3):
        gradient[end, axis] += scale * u[axis]
        gradient[start, axis] -= scale * u[axis]


@_jit
def _compute_cosine(u: Vector, v: Vector) -> tuple[float, Vector, Vector]:
    """Return the cosine of the angle between `u` and `v`, and its derivatives with respect to each."""
    uu, vv = _compute_dot(u, u) + 1e-6, _compute_dot(v, v) + 1e-6
    scale = 1 / math.sqrt(uu * vv)
    cosine = _compute_dot(u, v) * scale
    return cosine, _add_scaled(scale, v, -cosine / uu, u), _add_scaled(scale, u, -cosine / vv, v)


@_jit
def _evaluate_torsion(factors: Array, term: int, c: float) -> tuple[float, float]:
    """Return the energy of torsion `term` above its minimum, and its derivative with respect to `c` = cos φ."""
    c1, c2, c3 = factors[term, 0], factors[term, 1], factors[term, 2]
    energy = c1 * c + c2 * (2 * c * c - 1) + c3 * c * (4 * c * c - 3) + abs(c1) + abs(c2) + abs(c3)
    return energy, c1 + 4 * c2 * c + c3 * (12 * c * c - 3)


@_jit
def _compute_energy(x: Array, gradient: Array, terms: ForceFieldTerms, pairs: IntArray, pair_count: int) -> float:
    (
        bonds,
        bond_parameters,
        angles,
        angle_parameters,
        torsions,
        torsion_parameters,
        volumes,
        volume_parameters,
        repulsion_ranges,
    ) = terms
    gradient.fill(0.0)
    energy = 0.0
    for n in range(len(bonds)):
        u = _get_displacement(x, bonds[n, 0], bonds[n, 1])
        length = math.sqrt(_compute_dot(u, u) + 1e-12)
        deviation = length - bond_parameters[n, 1]
        energy += bond_parameters[n, 0] * deviation * deviation
        _add_gradient(gradient, bonds[n, 0], bonds[n, 1], 2 * bond_parameters[n, 0] * deviation / length, u)
    for n in range(len(angles)):
        a, b, c = angles[n, 0], angles[n, 1], angles[n, 2]
        cosine, gradient_a, gradient_c = _compute_cosine(_get_displacement(x, b, a), _get_displacement(x, b, c))
        force_constant, deviation = angle_parameters[n, 0], cosine - angle_parameters[n, 1]
        is_linear = angle_parameters[n, 1] < -0.999
        energy += force_constant * deviation if is_linear else force_constant * deviation * deviation
        slope = force_constant if is_linear else 2 * force_constant * deviation
        _add_gradient(gradient, b, a, slope, gradient_a)
        _add_gradient(gradient, b, c, slope, gradient_c)
    for n in range(len(torsions)):
        a, b, c, d = torsions[n, 0], torsions[n, 1], torsions[n, 2], torsions[n, 3]
        u, v, w = _get_displacement(x, a, b), _get_displacement(x, b, c), _get_displacement(x, c, d)
        cosine, gradient_front, gradient_back = _compute_cosine(_compute_cross(u, v), _compute_cross(v, w))
        value, slope = _evaluate_torsion(torsion_parameters, n, cosine)
        energy += value
        _add_gradient(gradient, a, b, slope, _compute_cross(v, gradient_front))
        _add_gradient(
            gradient,
            b,
            c,
            slope,
            _add_scaled(1.0, _compute_cross(gradient_front, u), 1.0, _compute_cross(w, gradient_back)),
        )
        _add_gradient(gradient, c, d, slope, _compute_cross(gradient_back, v))
    for n in range(len(volumes)):
        center, a, b, c = volumes[n, 0], volumes[n, 1], volumes[n, 2], volumes[n, 3]
        u, v, w = _get_displacement(x, center, a), _get_displacement(x, center, b), _get_displacement(x, center, c)
        deviation = _compute_dot(u, _compute_cross(v, w)) - volume_parameters[n, 1]
        if deviation * volume_parameters[n, 1] <= 0:
            energy += volume_parameters[n, 0] * deviation * deviation
            slope = 2 * volume_parameters[n, 0] * deviation
            _add_gradient(gradient, center, a, slope, _compute_cross(v, w))
            _add_gradient(gradient, center, b, slope, _compute_cross(w, u))
            _add_gradient(gradient, center, c, slope, _compute_cross(u, v))
    for n in range(pair_count):
        a, b = pairs[n, 0], pairs[n, 1]
        u = _get_displacement(x, a, b)
        squared, cutoff = _compute_dot(u, u) + 1e-12, repulsion_ranges[a, b]
        if squared < cutoff * cutoff:
            length = math.sqrt(squared)
            penetration = 1 - length / cutoff
            repulsion = _REPULSION_KCAL_MOL * penetration * penetration * penetration
            energy += repulsion * penetration
            _add_gradient(gradient, a, b, -4 * repulsion / (cutoff * length), u)
    return energy


@_jit
def _list_pairs(x: Array, repulsion_ranges: Array, pairs: IntArray) -> int:
    count = 0
    for a in range(len(x)):
        for b in range(a):
            u = _get_displacement(x, a, b)
            if repulsion_ranges[a, b] > 0 and _compute_dot(u, u) < (repulsion_ranges[a, b] + _SKIN_ANGSTROM) ** 2:
                pairs[count, 0], pairs[count, 1] = a, b
                count += 1
    return count


@_jit
def _compute_inner(u: Array, v: Array) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@_jit
def _store_scaled_sum(out: Array, a: float, u: Array, b: float, v: Array) -> None:
    for i in range(len(out)):
        out[i] = a * u[i] + b * v[i]


@_jit
def _compute_max_difference(u: Array, v: Array) -> float:
    maximum = 0.0
    for i in range(len(u)):
        maximum = max(maximum, abs(u[i] - v[i]))
    return maximum


@_jit
def minimize_energy(positions: Array, terms: ForceFieldTerms, max_step_count: int, tolerance: float) -> float:
    """Minimize the energy of `terms` by L-BFGS, updating `positions` in place, and return the final energy.

    It stops after `max_step_count` steps, or when the RMS gradient is below `tolerance` in kcal/(mol·Å).
    """
    atom_count, size = len(positions), positions.size
    x = positions.reshape(size)
    workspace, history = np.zeros((5, size)), np.zeros((2 * _HISTORY_SIZE, size))
    gradient, old_x, old_gradient, direction, pair_list_x = (
        workspace[0],
        workspace[1],
        workspace[2],
        workspace[3],
        workspace[4],
    )
    gradient_by_atom = gradient.reshape((atom_count, 3))
    curvature, weight = np.zeros((2, _HISTORY_SIZE))
    pairs = np.empty((atom_count * atom_count // 2, 2), np.int64)
    pair_count = _list_pairs(positions, terms.repulsion_ranges, pairs)
    _store_scaled_sum(pair_list_x, 1.0, x, 0.0, x)
    energy = _compute_energy(positions, gradient_by_atom, terms, pairs, pair_count)
    stored_count, scale = 0, 1e-3
    for _ in range(max_step_count):
        if _compute_inner(gradient, gradient) < tolerance * tolerance * size:
            break
        _store_scaled_sum(direction, -1.0, gradient, 0.0, gradient)
        oldest = max(stored_count - _HISTORY_SIZE, 0)
        for n in range(stored_count - 1, oldest - 1, -1):
            slot = n % _HISTORY_SIZE
            weight[slot] = _compute_inner(history[slot], direction) / curvature[slot]
            _store_scaled_sum(direction, 1.0, direction, -weight[slot], history[_HISTORY_SIZE + slot])
        _store_scaled_sum(direction, scale, direction, 0.0, direction)
        for n in range(oldest, stored_count):
            slot = n % _HISTORY_SIZE
            correction = weight[slot] - _compute_inner(history[_HISTORY_SIZE + slot], direction) / curvature[slot]
            _store_scaled_sum(direction, 1.0, direction, correction, history[slot])
        _store_scaled_sum(old_x, 1.0, x, 0.0, x)
        _store_scaled_sum(old_gradient, 1.0, gradient, 0.0, gradient)
        _store_scaled_sum(x, 1.0, old_x, 1.0, direction)
        old_energy, step_size = energy, min(1.0, _MAX_STEP_ANGSTROM / (_compute_max_difference(x, old_x) + 1e-12))
        for _ in range(12):
            _store_scaled_sum(x, 1.0, old_x, step_size, direction)
            if _compute_max_difference(x, pair_list_x) > _SKIN_ANGSTROM / 2:
                pair_count = _list_pairs(positions, terms.repulsion_ranges, pairs)
                _store_scaled_sum(pair_list_x, 1.0, x, 0.0, x)
            energy = _compute_energy(positions, gradient_by_atom, terms, pairs, pair_count)
            if energy < old_energy:
                break
            step_size *= 0.3
        _store_scaled_sum(old_x, 1.0, x, -1.0, old_x)
        _store_scaled_sum(old_gradient, 1.0, gradient, -1.0, old_gradient)
        step_curvature = _compute_inner(old_x, old_gradient)
        if step_curvature > 1e-12:
            slot = stored_count % _HISTORY_SIZE
            _store_scaled_sum(history[slot], 1.0, old_x, 0.0, old_x)
            _store_scaled_sum(history[_HISTORY_SIZE + slot], 1.0, old_gradient, 0.0, old_gradient)
            curvature[slot], scale = step_curvature, step_curvature / _compute_inner(old_gradient, old_gradient)
            stored_count += 1
    return energy


@_jit
def scan_torsions(x: Array, terms: ForceFieldTerms, rotors: IntArray, bias: Array) -> None:
    """Rotate each bond in turn to the angle that minimizes the energy of `terms`, updating `x` in place.

    A row of `rotors` holds the bond's fixed atom, the start and stop of the range of rotating atoms, and the number of
    leading atoms that enter the repulsion. `bias` (rotors, scan steps) is added to the energies of each scan.
    """
    torsions, repulsion_ranges = terms.torsions, terms.repulsion_ranges
    spacing = 2 * math.pi / SCAN_STEP_COUNT
    cosines, sines, scan = np.zeros((3, SCAN_STEP_COUNT))
    for step in range(SCAN_STEP_COUNT):
        cosines[step], sines[step] = math.cos(step * spacing), math.sin(step * spacing)
    for rotor in range(len(rotors)):
        anchor, start, stop, active_atom_count = rotors[rotor, 0], rotors[rotor, 1], rotors[rotor, 2], rotors[rotor, 3]
        axis = _get_displacement(x, anchor, start)
        axis = _add_scaled(1 / math.sqrt(_compute_dot(axis, axis)), axis, 0.0, axis)
        _store_scaled_sum(scan, 1.0, bias[rotor], 0.0, scan)
        for n in range(len(torsions)):
            a, b, c, d = torsions[n, 0], torsions[n, 1], torsions[n, 2], torsions[n, 3]
            if (start <= b < stop) != (start <= c < stop):
                if start <= b < stop:
                    a, b, c, d = d, c, b, a
                fixed, rotating = (
                    _compute_cross(axis, _get_displacement(x, b, a)),
                    _compute_cross(axis, _get_displacement(x, c, d)),
                )
                norm = 1 / math.sqrt(_compute_dot(fixed, fixed) * _compute_dot(rotating, rotating) + 1e-12)
                cos_coefficient, sin_coefficient = (
                    norm * _compute_dot(fixed, rotating),
                    norm * _compute_dot(fixed, _compute_cross(axis, rotating)),
                )
                for step in range(SCAN_STEP_COUNT):
                    scan[step] += _evaluate_torsion(
                        terms.torsion_parameters, n, cos_coefficient * cosines[step] + sin_coefficient * sines[step]
                    )[0]
        for a in range(start + 1, min(stop, active_atom_count)):
            u = _get_displacement(x, start, a)
            axial, tangential = _compute_dot(u, axis), _compute_cross(axis, u)
            radial = _add_scaled(1.0, u, -axial, axis)
            for b in range(active_atom_count):
                if start <= b < stop:
                    continue
                # At angle θ, the squared distance is mean − cos_coefficient·cos θ − sin_coefficient·sin θ.
                v = _get_displacement(x, start, b)
                mean = _compute_dot(u, u) + _compute_dot(v, v) - 2 * axial * _compute_dot(v, axis)
                cos_coefficient, sin_coefficient = 2 * _compute_dot(radial, v), 2 * _compute_dot(tangential, v)
                cutoff = repulsion_ranges[a, b]
                margin = mean - cutoff * cutoff
                if cutoff > 0 and (
                    margin < 0
                    or margin * margin < cos_coefficient * cos_coefficient + sin_coefficient * sin_coefficient
                ):
                    for step in range(SCAN_STEP_COUNT):
                        squared = abs(mean - cos_coefficient * cosines[step] - sin_coefficient * sines[step])
                        penetration = max(1 - math.sqrt(squared) / cutoff, 0.0)
                        scan[step] += (
                            _SCAN_REPULSION_SCALE
                            * _REPULSION_KCAL_MOL
                            * penetration
                            * penetration
                            * penetration
                            * penetration
                        )
        best_step = 0
        for step in range(SCAN_STEP_COUNT):
            if scan[step] < scan[best_step]:
                best_step = step
        before, after = scan[best_step - 1], scan[(best_step + 1) % SCAN_STEP_COUNT]
        angle = spacing * (best_step + (before - after) / (2 * (before + after - 2 * scan[best_step]) + 1e-9))
        cosine, sine = math.cos(angle), math.sin(angle)
        for a in range(start + 1, stop):
            u = _get_displacement(x, start, a)
            rotated = _add_scaled(
                1.0, _add_scaled(cosine, u, sine, _compute_cross(axis, u)), (1 - cosine) * _compute_dot(u, axis), axis
            )
            for k in range(3):
                x[a, k] = x[start, k] + rotated[k]
