"""Lennard-Jones and reaction-field forces in a periodic cube, in a form that LLVM vectorizes.

Atoms are sorted into fixed clusters of a few bonded atoms. For each cluster, the later atoms within reach of its
bounding sphere are gathered into contiguous buffers, which each of its atoms then scans in one SIMD loop. The search
is repeated at every call, so there is no neighbor list to become stale. Coordinates are fractions of the box edge in
32-bit fixed point: integer overflow then gives the minimum image.
"""

import numba
import numpy as np

from ocnet.arrays import Array, IntArray

FIXED_POINT_SCALE = 2.0**32
MAX_CLUSTER_SIZE = 31  # the bits of an exclusion mask
_MIN_SQUARED_DISTANCE = np.float32(1e-12)  # An atom's masked pair with itself must not divide by zero.
# Without "arcp" and "afn": the divider is otherwise idle, so exact division beats an approximation and its refinement.
_FAST_MATH = {"reassoc", "contract", "nsz", "nnan"}
_PADDING = 8  # Buffers are filled to a multiple of this, so that the SIMD loop has no scalar remainder.


@numba.njit(inline="always")
def _subtract_periodic(first: int, second: int) -> np.float32:
    return np.float32(np.int32(first - second))


@numba.njit(inline="always")
def _compute_squared_distance(points: IntArray, index: int, x: int, y: int, z: int) -> np.float32:
    dx, dy = _subtract_periodic(points[0, index], x), _subtract_periodic(points[1, index], y)
    dz = _subtract_periodic(points[2, index], z)
    return dx * dx + dy * dy + dz * dz


@numba.njit(cache=True, fastmath=True)
def compute_bounding_spheres(points: IntArray, cluster_offsets: IntArray) -> tuple[IntArray, Array]:
    """Return the (3, clusters) centers and the radii, in fixed point, of `points` split at `cluster_offsets`."""
    cluster_count = len(cluster_offsets) - 1
    centers, radii = np.empty((3, cluster_count), np.int32), np.empty(cluster_count, np.float32)
    for cluster in range(cluster_count):
        start, stop = cluster_offsets[cluster], cluster_offsets[cluster + 1]
        for axis in range(3):
            total = 0.0
            for atom in range(start, stop):
                total += _subtract_periodic(points[axis, atom], points[axis, start])
            centers[axis, cluster] = np.int32(points[axis, start] + np.int64(total / (stop - start)))
        x, y, z = centers[0, cluster], centers[1, cluster], centers[2, cluster]
        largest = np.float32(0)
        for atom in range(start, stop):
            largest = max(largest, _compute_squared_distance(points, atom, x, y, z))
        radii[cluster] = np.sqrt(largest)
    return centers, radii


@numba.njit(cache=True, fastmath=_FAST_MATH, nogil=True, error_model="numpy")
def compute_pair_forces(
    points: IntArray,
    parameters: Array,
    cluster_offsets: IntArray,
    spheres: tuple[IntArray, Array],
    exclusions: tuple[IntArray, IntArray],
    constants: tuple[float, float, float, float],
    first_cluster: int,
    cluster_stride: int,
) -> tuple[float, Array]:
    """Return the energy and the (atoms, 3) forces of the pairs whose earlier atom is in the selected clusters.

    Args:
        points: (3, atoms) int32 coordinates.
        parameters: (atoms, 3) float32: the charge times √(Coulomb constant), σ/2 and 2√ε.
        cluster_offsets: Cluster i has the atoms from entry i up to entry i + 1, at most `MAX_CLUSTER_SIZE`.
        spheres: The result of `compute_bounding_spheres`.
        exclusions: The row offsets and the columns of the excluded pairs, as a symmetric CSR matrix with its diagonal.
        constants: The box edge, the cutoff, and k and c of the reaction field q₁q₂(1/r + k·r² − c).
        first_cluster: The first selected cluster.
        cluster_stride: The step between the selected clusters, which is the number of threads.
    """
    (centers, radii), (exclusion_offsets, excluded_atoms) = spheres, exclusions
    unit = np.float32(constants[0] / FIXED_POINT_SCALE)
    cutoff, k_rf, c_rf = np.float32(constants[1]), np.float32(constants[2]), np.float32(constants[3])
    atom_count, cluster_count = points.shape[1], len(radii)
    energy, forces = 0.0, np.zeros((atom_count, 3), np.float32)
    is_near, masks_by_atom = np.empty(cluster_count, np.bool_), np.zeros(atom_count, np.int32)
    size = atom_count + _PADDING
    atoms, masks = np.zeros(size, np.uint32), np.empty(size, np.int32)
    xs, ys, zs = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    charges, sigmas, depths = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
    fxs, fys, fzs = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)

    # Unsigned indices spare numba's check for negative ones, which would prevent vectorization.
    for cluster in range(first_cluster, cluster_count, cluster_stride):
        start, stop = cluster_offsets[cluster], cluster_offsets[cluster + 1]
        x, y, z = centers[0, cluster], centers[1, cluster], centers[2, cluster]
        reach = cutoff / unit + radii[cluster]
        for other in range(np.uint64(cluster), np.uint64(cluster_count)):
            limit = reach + radii[other]
            is_near[other] = _compute_squared_distance(centers, other, x, y, z) < limit * limit
        count = np.uint64(0)
        for other in range(np.uint64(cluster), np.uint64(cluster_count)):
            if is_near[other]:
                for atom in range(np.uint64(cluster_offsets[other]), np.uint64(cluster_offsets[other + np.uint64(1)])):
                    atoms[count] = atom
                    count += np.uint64(_compute_squared_distance(points, atom, x, y, z) < reach * reach)

        # Bit i of an atom's mask excludes its pair with the cluster's atom i.
        for atom in range(start, stop):
            masks_by_atom[atom] |= -1 << (atom - start)
            for entry in range(exclusion_offsets[atom], exclusion_offsets[atom + 1]):
                masks_by_atom[excluded_atoms[entry]] |= 1 << (atom - start)
        padded_count = np.uint64((np.int64(count) + _PADDING - 1) // _PADDING * _PADDING)
        atoms[count:padded_count] = start
        for slot in range(padded_count):
            neighbor = atoms[slot]
            xs[slot], ys[slot], zs[slot] = points[0, neighbor], points[1, neighbor], points[2, neighbor]
            charges[slot], sigmas[slot] = parameters[neighbor, 0], parameters[neighbor, 1]
            depths[slot], masks[slot] = parameters[neighbor, 2], masks_by_atom[neighbor]
        for slot in range(padded_count):
            fxs[slot] = fys[slot] = fzs[slot] = 0
        for entry in range(exclusion_offsets[start], exclusion_offsets[stop]):
            masks_by_atom[excluded_atoms[entry]] = 0

        for atom in range(start, stop):
            x, y, z, bit = points[0, atom], points[1, atom], points[2, atom], np.int32(1 << (atom - start))
            charge, half_sigma, depth = parameters[atom, 0], parameters[atom, 1], parameters[atom, 2]
            fx = fy = fz = atom_energy = np.float32(0)
            for slot in range(padded_count):
                dx, dy = _subtract_periodic(xs[slot], x) * unit, _subtract_periodic(ys[slot], y) * unit
                dz = _subtract_periodic(zs[slot], z) * unit
                r2 = dx * dx + dy * dy + dz * dz
                weight = np.float32((r2 < cutoff * cutoff) & (np.int32(masks[slot] & bit) == 0))
                inverse_r2 = weight / (r2 + _MIN_SQUARED_DISTANCE)
                inverse_r, sigma = np.sqrt(inverse_r2), half_sigma + sigmas[slot]
                ratio2 = sigma * sigma * inverse_r2
                ratio6 = ratio2 * ratio2 * ratio2
                attraction, product = depth * depths[slot] * ratio6, weight * charge * charges[slot]
                repulsion, field_term = attraction * ratio6, k_rf * r2
                atom_energy += repulsion - attraction + product * (inverse_r + field_term - c_rf)
                virial = np.float32(12) * repulsion - np.float32(6) * attraction
                scale = (virial + product * (inverse_r - np.float32(2) * field_term)) * inverse_r2
                fx, fy, fz = fx - scale * dx, fy - scale * dy, fz - scale * dz
                fxs[slot] += scale * dx
                fys[slot] += scale * dy
                fzs[slot] += scale * dz
            energy += float(atom_energy)
            forces[atom, 0] += fx
            forces[atom, 1] += fy
            forces[atom, 2] += fz
        for slot in range(count):
            forces[atoms[slot], 0] += fxs[slot]
            forces[atoms[slot], 1] += fys[slot]
            forces[atoms[slot], 2] += fzs[slot]
    return energy, forces
