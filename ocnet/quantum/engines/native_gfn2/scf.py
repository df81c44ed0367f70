"""The self-consistent field iteration on the moments: the shell charges, then the multipoles of each atom."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cholesky, get_blas_funcs, get_lapack_funcs, lapack

from ocnet.arrays import Array
from ocnet.quantum.engines.native_gfn2.core_hamiltonian import CoreHamiltonian
from ocnet.quantum.engines.native_gfn2.dispersion import Dispersion
from ocnet.quantum.engines.native_gfn2.electrostatics import MULTIPOLE_COUNT, Electrostatics
from ocnet.quantum.engines.native_gfn2.integrals import MultipoleIntegrals
from ocnet.quantum.engines.native_gfn2.pairs import AtomPairs, EnergyDerivatives, compute_repulsion
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters
from ocnet.units import BOLTZMANN_EV_PER_K, EV_PER_HARTREE

_THERMAL_ENERGY = 300 * BOLTZMANN_EV_PER_K / EV_PER_HARTREE
_MIN_OCCUPATION = 1e-10


@dataclass(frozen=True, eq=False)
class ScfStep:
    """The orbitals in the potentials of some input moments, and the moments of their density."""

    potentials: Array  # (orbitals, operators)
    energies: Array
    coefficients: Array
    occupations: Array
    entropy_energy: float  # −TS
    density: Array
    moments: Array


class Hamiltonian:
    """All terms of GFN2 at one geometry.

    Args:
        parameters: The parameters of the molecule.
        integrals: Its integral engine.
        positions: The atomic positions.
        spin_counts: The number of valence electrons of each spin.
        dtype: The precision of the eigenproblem, which is most of the cost. Everything else is in double precision.
    """

    def __init__(
        self,
        parameters: MoleculeParameters,
        integrals: MultipoleIntegrals,
        positions: Array,
        spin_counts: tuple[int, int],
        dtype: type,
    ) -> None:
        self._parameters, self._integral_engine, self._spin_counts = parameters, integrals, spin_counts
        self.pairs = AtomPairs(parameters, positions)
        self._integrals = integrals.compute_integrals(positions)
        self.overlap = np.ascontiguousarray(self._integrals[:, 0])
        self._core = CoreHamiltonian(parameters, self.pairs)
        self._core_matrix = self._core.factors * self.overlap
        self.electrostatics = Electrostatics(parameters, self.pairs)
        self._dispersion = Dispersion(parameters, self.pairs)
        self._repulsion, self._repulsion_by_distance = compute_repulsion(parameters, self.pairs)
        inverse = lapack.dtrtri(cholesky(self.overlap, lower=True, check_finite=False), lower=True)[0]
        inverse[np.abs(inverse) < 1e-12] = 0  # Avoids slow subnormal numbers.
        self._inverse_cholesky = inverse.astype(dtype)

    def split_moments(self, moments: Array) -> tuple[Array, Array]:
        """Return the shell charges and the (atoms, 8) multipoles of `moments`."""
        shell_count = len(self._parameters.shell_offsets)
        return moments[:shell_count], moments[shell_count:].reshape(-1, MULTIPOLE_COUNT)

    def run_step(self, moments: Array) -> ScfStep:
        """Build the Fock matrix from `moments`, diagonalize it, and return the orbitals and their moments."""
        parameters = self._parameters
        potentials = self._compute_potentials(moments)[1]
        half = (potentials[:, None] @ self._integrals)[:, 0]
        energies, coefficients = self._diagonalize_fock(self._core_matrix - (half + half.T) / 2)
        occupations, entropy_energy = compute_occupations(energies, self._spin_counts)
        count = np.count_nonzero(occupations > _MIN_OCCUPATION)
        weighted = coefficients[:, :count] * np.sqrt(occupations[:count])
        density = weighted @ weighted.T
        populations = (self._integrals @ density[..., None])[..., 0]
        charges = parameters.shells["reference_occupations"] - np.add.reduceat(
            populations[:, 0], parameters.shell_offsets
        )
        multipoles = -np.add.reduceat(populations[:, 1:], parameters.atom_offsets)
        return ScfStep(
            potentials, energies, coefficients, occupations, entropy_energy, density, np.append(charges, multipoles)
        )

    def compute_energy(self, step: ScfStep) -> float:
        """Return the free energy of the density of `step`."""
        # Rounding in single precision changes the energy at first order only through the norms of the orbitals.
        count = np.count_nonzero(step.occupations > _MIN_OCCUPATION)
        occupied = step.coefficients[:, :count]
        norm_errors = np.einsum("mi,mi->i", occupied, self.overlap @ occupied) - 1
        return float(
            -(step.occupations * step.energies)[:count] @ norm_errors
            + np.vdot(step.density, self._core_matrix)
            + self._compute_potentials(step.moments)[0]
            + step.entropy_energy
            + self._repulsion
            + self._dispersion.three_body_energy
        )

    def compute_gradient(self, step: ScfStep) -> Array:
        """Return the (atoms, 3) gradient of the energy at the converged `step`."""
        count = np.count_nonzero(step.occupations > _MIN_OCCUPATION)
        occupied = step.coefficients[:, :count]
        energy_density = occupied * (step.occupations * step.energies)[:count] @ occupied.T
        by_position = self._integral_engine.compute_gradient(
            self.pairs.positions, step.density * self._core.factors - energy_density, step.density, step.potentials
        )
        derivatives = EnergyDerivatives(by_position, self._repulsion_by_distance.copy(), np.zeros(len(by_position)))
        shell_charges, multipoles = self.split_moments(step.moments)
        self._core.add_derivatives(step.density * self.overlap, derivatives)
        self.electrostatics.add_derivatives(shell_charges, multipoles, derivatives)
        self._dispersion.add_derivatives(self._parameters.sum_shells_by_atom(shell_charges), derivatives)
        return derivatives.compute_gradient(self.pairs)

    def _diagonalize_fock(self, fock: Array) -> tuple[Array, Array]:
        """Solve FC = SCε through the standard eigenproblem of L⁻¹FL⁻ᵀ, where S = LLᵀ."""
        inverse = self._inverse_cholesky
        multiply = partial(get_blas_funcs("trmm", (inverse,)), 1.0, inverse, lower=True, overwrite_b=True)
        transformed = multiply(multiply(fock.T.astype(inverse.dtype)), side=1, trans_a=True)
        energies, vectors, status = get_lapack_funcs("syevd", (inverse,))(transformed, lower=True, overwrite_a=True)
        if status:
            raise np.linalg.LinAlgError(f"the eigensolver failed with status {status}")
        return energies.astype(float), multiply(vectors, trans_a=True).astype(float)

    def _compute_potentials(self, moments: Array) -> tuple[float, Array]:
        """Return the energy that depends on `moments`, and the (orbitals, operators) potentials."""
        parameters, (shell_charges, multipoles) = self._parameters, self.split_moments(moments)
        energy, shell_potentials, multipole_potentials = self.electrostatics.compute_potentials(
            shell_charges, multipoles
        )
        dispersion, atom_potentials = self._dispersion.compute_potentials(parameters.sum_shells_by_atom(shell_charges))
        atom_indices = parameters.shell_atom_indices
        potentials = np.column_stack(
            [shell_potentials + atom_potentials[atom_indices], multipole_potentials[atom_indices]]
        )
        return energy + dispersion, potentials[parameters.orbital_shell_indices]


def compute_occupations(energies: Array, spin_counts: tuple[int, int]) -> tuple[Array, float]:
    """Return the Fermi occupations of `energies` at 300 K, summed over both spins, and −TS.

    Each spin has its own Fermi level, set by its entry in `spin_counts`.
    """
    channels = {count: _fill_spin_channel(energies / _THERMAL_ENERGY, count) for count in set(spin_counts)}
    (majority, majority_entropy), (minority, minority_entropy) = (channels[count] for count in spin_counts)
    return majority + minority, -_THERMAL_ENERGY * (majority_entropy + minority_entropy)


def _fill_spin_channel(levels: Array, count: int) -> tuple[Array, float]:
    """Return the occupations and the entropy of `count` electrons in ascending `levels`, in units of kT."""
    if count in (0, len(levels)) or levels[count] - levels[count - 1] > 50:
        return (np.arange(len(levels)) < count).astype(float), 0.0
    fermi_level = (levels[count - 1] + levels[count]) / 2
    for _ in range(50):
        offsets = np.clip(levels - fermi_level, -100, 100)
        occupations = 1 / (1 + np.exp(offsets))
        vacancies = occupations * np.exp(offsets)
        # Newton's method on log(electrons above the gap / holes below it), which is nearly linear in the Fermi level.
        electrons, holes, variances = occupations[count:].sum(), vacancies[:count].sum(), occupations * vacancies
        if abs(electrons - holes) < 1e-11:
            break
        fermi_level -= np.log(electrons / holes) / (
            variances[count:].sum() / electrons + variances[:count].sum() / holes
        )
    return occupations, -float(occupations @ np.log(occupations) + vacancies @ np.log(vacancies))
