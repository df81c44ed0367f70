"""A faster replacement for OpenMM's `NonbondedForce` on the CPU, where its PyPI wheels use no AVX instructions."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import openmm
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array, eye_array

from ocnet.arrays import Array, IntArray
from ocnet.film.forcefield.openmm_system import ANGSTROM_PER_NM
from ocnet.film.simulation.pair_kernel import (
    FIXED_POINT_SCALE,
    MAX_CLUSTER_SIZE,
    compute_bounding_spheres,
    compute_pair_forces,
)
from ocnet.film.state import Film
from ocnet.units import COULOMB_EV_ANGSTROM, KJ_MOL_PER_EV

_MAX_CLUSTER_DIAMETER_ANGSTROM = 6.5  # The speed is flat from 5 to 9 Å.
_MIN_ATOMS_PER_THREAD = 1000


def replace_nonbonded_force(system: openmm.System, film: Film) -> None:
    """Replace the `NonbondedForce` of the cubic `system`, whose molecules are those of `film`, with an equal force."""
    index = next(i for i, force in enumerate(system.getForces()) if isinstance(force, openmm.NonbondedForce))
    replacement = openmm.PythonForce(_NonbondedCalculator(system.getForce(index), film))
    replacement.setUsesPeriodicBoundaryConditions(True)
    system.removeForce(index)
    system.addForce(replacement)


class _NonbondedCalculator:
    """The reaction-field, Lennard-Jones and long-range dispersion terms. Every exception must be an exclusion."""

    def __init__(self, force: openmm.NonbondedForce, film: Film) -> None:
        atom_count = force.getNumParticles()
        molecules = np.split(np.arange(atom_count), film.atom_offsets[1:-1])
        clusters = [cluster for atoms in molecules for cluster in _split_into_clusters(atoms, film.positions_angstrom)]
        self._order = np.concatenate(clusters)
        self._inverse_order = np.argsort(self._order)
        self._cluster_offsets = np.cumsum([0, *map(len, clusters)])

        quantities = map(force.getParticleParameters, self._order.tolist())
        charges, sigmas, depths = np.transpose([list(map(_strip_unit, atom)) for atom in quantities])
        coulomb_constant = COULOMB_EV_ANGSTROM * KJ_MOL_PER_EV / ANGSTROM_PER_NM
        self._parameters = np.c_[charges * np.sqrt(coulomb_constant), sigmas / 2, 2 * np.sqrt(depths)].astype(
            np.float32
        )
        exceptions = [force.getExceptionParameters(index)[:2] for index in range(force.getNumExceptions())]
        pairs = self._inverse_order[np.array(exceptions, dtype=int).reshape(-1, 2)]
        excluded = coo_array((np.ones(len(pairs)), pairs.T), shape=(atom_count,) * 2)
        excluded = (excluded + excluded.T + eye_array(atom_count)).tocsr()
        self._exclusions = excluded.indptr.astype(np.uint32), excluded.indices.astype(np.uint32)

        cutoff, permittivity = _strip_unit(force.getCutoffDistance()), force.getReactionFieldDielectric()
        k_rf, c_rf = np.array([(permittivity - 1) / cutoff**3, 3 * permittivity / cutoff]) / (2 * permittivity + 1)
        self._cutoff_nm, self._reaction_field = cutoff, (k_rf, c_rf)
        self._dispersion_coefficient = _compute_dispersion_coefficient(sigmas, depths, cutoff)
        max_thread_count = int(openmm.Platform.getPlatformByName("CPU").getPropertyDefaultValue("Threads"))
        self._thread_count = max(min(max_thread_count, atom_count // _MIN_ATOMS_PER_THREAD), 1)
        self._executor = ThreadPoolExecutor(self._thread_count)

    def __call__(self, state: openmm.State) -> tuple[float, Array]:
        """Return the energy in kJ/mol and the forces in kJ/mol/nm."""
        edge_nm = _strip_unit(state.getPeriodicBoxVolume()) ** (1 / 3)
        positions_nm = _strip_unit(state.getPositions(asNumpy=True))
        if not np.isfinite(positions_nm.sum()):
            raise ValueError("Particle coordinate is NaN.")
        if edge_nm < 2 * self._cutoff_nm:
            raise ValueError("The periodic box is smaller than twice the nonbonded cutoff.")
        scaled = positions_nm.take(self._order, axis=0).T * (FIXED_POINT_SCALE / edge_nm)
        points = scaled.astype(np.int64).astype(np.int32, order="C")
        spheres = compute_bounding_spheres(points, self._cluster_offsets)
        constants = (edge_nm, self._cutoff_nm, *self._reaction_field)
        arguments = points, self._parameters, self._cluster_offsets, spheres, self._exclusions, constants
        futures = [
            self._executor.submit(compute_pair_forces, *arguments, index, self._thread_count)
            for index in range(1, self._thread_count)
        ]
        results = [compute_pair_forces(*arguments, 0, self._thread_count), *(future.result() for future in futures)]
        energies, forces = zip(*results, strict=True)
        total_forces = sum(forces[1:], forces[0]).take(self._inverse_order, axis=0)
        return sum(energies) + self._dispersion_coefficient / edge_nm**3, total_forces.astype(float)


def _strip_unit(quantity: openmm.unit.Quantity) -> Any:
    return quantity.value_in_unit(quantity.unit)


def _split_into_clusters(atoms: IntArray, positions: Array) -> list[IntArray]:
    """Return compact clusters of `atoms`."""
    labels = fcluster(linkage(positions[atoms], "complete"), _MAX_CLUSTER_DIAMETER_ANGSTROM, "distance")
    clusters = (atoms[labels == label] for label in np.unique(labels))
    return [piece for cluster in clusters for piece in np.array_split(cluster, -(-len(cluster) // MAX_CLUSTER_SIZE))]


def _compute_dispersion_coefficient(sigmas: Array, depths: Array, cutoff: float) -> float:
    """Return the volume times the Lennard-Jones energy beyond `cutoff`, averaged over the pairs as OpenMM does."""
    types, counts = np.unique(np.c_[sigmas, depths], axis=0, return_counts=True)
    sigma, depth = np.add.outer(types[:, 0], types[:, 0]) / 2, np.sqrt(np.outer(types[:, 1], types[:, 1]))
    integrals = depth * (sigma**12 / (9 * cutoff**9) - sigma**6 / (3 * cutoff**3))
    return float(
        8 * np.pi * len(sigmas) ** 2 * np.average(integrals, weights=np.outer(counts, counts) + np.diag(counts))
    )
