"""GFN2 single points and gradients from the native SCF, with xtb-python as the fallback if that does not converge."""

import numpy as np

from ocnet.arrays import Array
from ocnet.chem.geometry import Geometry
from ocnet.quantum.engines.gfn2 import Gfn2Solution, Gfn2Surface, Orbitals, SinglePoint, validate_gfn2_input
from ocnet.quantum.engines.native_gfn2.electrostatics import MULTIPOLE_COUNT
from ocnet.quantum.engines.native_gfn2.integrals import MultipoleIntegrals
from ocnet.quantum.engines.native_gfn2.mixing import AndersonMixer, estimate_charge_response
from ocnet.quantum.engines.native_gfn2.parameters import MoleculeParameters, sum_blocks
from ocnet.quantum.engines.native_gfn2.scf import Hamiltonian, ScfStep
from ocnet.units import ANGSTROM_PER_BOHR, DEBYE_PER_E_ANGSTROM, EV_PER_HARTREE

# Orbital energies are then within about 2 meV of the converged values, and the total energy within 0.1 meV.
_DEFAULT_TOLERANCE = 1e-3
_MIN_SINGLE_PRECISION_TOLERANCE = 3e-4
_MAX_ITERATION_COUNT = 50


class NativeGfn2Surface:
    """The GFN2 energy surface of one molecule at one charge. Each SCF restarts from the previous solution.

    Args:
        geometry: The atoms and the charge.
        tolerance: The largest change of a shell charge or an atomic multipole in the last iteration, in atomic units.
        is_triplet: Whether to solve the lowest triplet of a closed-shell molecule instead of the ground state.

    Raises:
        ItemError: The molecule is too large or has an unsupported element.
    """

    def __init__(self, geometry: Geometry, tolerance: float = _DEFAULT_TOLERANCE, is_triplet: bool = False) -> None:
        validate_gfn2_input(geometry.atomic_numbers)
        self._geometry, self._tolerance, self._is_triplet = geometry, tolerance, is_triplet
        self._parameters = MoleculeParameters(geometry.atomic_numbers)
        self._integrals = MultipoleIntegrals(self._parameters)
        electron_count = round(self._parameters.shells["reference_occupations"].sum()) - geometry.charge
        self._occupied_count = (electron_count + 1) // 2
        self._spin_counts = self._occupied_count + is_triplet, electron_count // 2 - is_triplet
        self._moments: Array = np.zeros(len(self._parameters.shell_offsets) + MULTIPOLE_COUNT * len(geometry))
        self._mixer: AndersonMixer | None = None
        self._fallback: Gfn2Surface | None = None

    def solve(self, positions_angstrom: Array) -> SinglePoint:
        """Return the solution and its gradient at `positions_angstrom`. Raises `ItemError` if no SCF converges."""
        if not (converged := self._converge(positions_angstrom)):
            return self._solve_with_fallback(positions_angstrom)
        hamiltonian, step = converged
        gradient = hamiltonian.compute_gradient(step) * (EV_PER_HARTREE / ANGSTROM_PER_BOHR)
        return SinglePoint(**vars(self._build_solution(positions_angstrom, *converged)), gradient_ev_angstrom=gradient)

    def solve_without_gradient(self, positions_angstrom: Array) -> Gfn2Solution:
        """Return the solution at `positions_angstrom`. Raises `ItemError` if no SCF converges."""
        if not (converged := self._converge(positions_angstrom)):
            return self._solve_with_fallback(positions_angstrom)
        return self._build_solution(positions_angstrom, *converged)

    def create_state_surface(self, geometry: Geometry, is_triplet: bool = False) -> NativeGfn2Surface:
        """Return the surface of the same atoms at the charge of `geometry`, or of their triplet if `is_triplet`.

        The current solution is its initial guess.
        """
        surface = NativeGfn2Surface(geometry, self._tolerance, is_triplet)
        surface._moments = self._moments
        return surface

    def _converge(self, positions_angstrom: Array) -> tuple[Hamiltonian, ScfStep] | None:
        """Return the converged Hamiltonian and step, or None if the fallback must take over."""
        if self._fallback:
            return None
        try:
            return self._iterate_scf(positions_angstrom / ANGSTROM_PER_BOHR)
        except np.linalg.LinAlgError:  # The overlap is singular, or the eigensolver failed.
            return None

    def _iterate_scf(self, positions: Array) -> tuple[Hamiltonian, ScfStep] | None:
        dtype = np.float32 if self._tolerance >= _MIN_SINGLE_PRECISION_TOLERANCE else np.float64
        hamiltonian = Hamiltonian(self._parameters, self._integrals, positions, self._spin_counts, dtype)
        if self._mixer:
            self._mixer.start_geometry()
        for _ in range(_MAX_ITERATION_COUNT):
            step = hamiltonian.run_step(self._moments)
            if not self._mixer:
                response = estimate_charge_response(
                    step.energies,
                    step.coefficients,
                    hamiltonian.overlap,
                    self._spin_counts,
                    self._parameters.shell_offsets,
                )
                self._mixer = AndersonMixer(response, hamiltonian.electrostatics.coulomb_matrix)
            residual = np.abs(step.moments - self._moments).max()
            self._moments = self._mixer.propose_moments(self._moments, step.moments)
            if residual < self._tolerance:
                return hamiltonian, step
        return None

    def _solve_with_fallback(self, positions_angstrom: Array) -> SinglePoint:
        """Solve with xtb-python, which anneals the electronic temperature, here and at every later geometry."""
        if not self._fallback:
            self._fallback = Gfn2Surface(self._geometry.with_positions(positions_angstrom), is_triplet=self._is_triplet)
        return self._fallback.solve(positions_angstrom)

    def _build_solution(self, positions_angstrom: Array, hamiltonian: Hamiltonian, step: ScfStep) -> Gfn2Solution:
        # The proposal for the next input is closer to self-consistency than the last output.
        shell_charges, multipoles = hamiltonian.split_moments(self._moments)
        charges = self._parameters.sum_shells_by_atom(shell_charges)
        dipole = charges @ positions_angstrom + multipoles[:, :3].sum(axis=0) * ANGSTROM_PER_BOHR
        populations = step.density @ hamiltonian.overlap
        bond_orders = sum_blocks(populations * populations.T, self._parameters.atom_offsets)
        np.fill_diagonal(bond_orders, 0)
        return Gfn2Solution(
            self._geometry.with_positions(positions_angstrom),
            hamiltonian.compute_energy(step) * EV_PER_HARTREE,
            charges,
            dipole * DEBYE_PER_E_ANGSTROM,
            bond_orders,
            Orbitals(step.energies * EV_PER_HARTREE, step.coefficients, self._occupied_count),
        )
