"""GFN2-xTB through xtb-python."""

from dataclasses import dataclass

from _ocnet_vendor.xtb.interface import Calculator, Param, Results, XTBException

from ocnet.arrays import Array, IntArray
from ocnet.chem.geometry import Geometry
from ocnet.errors import ItemError
from ocnet.quantum.engines.basis import validate_elements
from ocnet.units import ANGSTROM_PER_BOHR, DEBYE_PER_E_ANGSTROM, EV_PER_HARTREE

MAX_ATOM_COUNT = 500
# Scale factors on xtb's SCF thresholds. At 100, orbital energies are within a few meV of the converged values. The
# minimizer compares energies that differ by under 1 meV, which requires 10.
_SINGLE_POINT_ACCURACY, _SURFACE_ACCURACY = 100.0, 10.0
# The offset of GFN2's vacuum level: the constant that `xtb --vipea` subtracts.
VACUUM_SHIFT_EV = 4.8455
_MAX_ITERATION_COUNT = 120

# The electronic temperatures of each attempt. Annealing from a high temperature damps an oscillating SCF.
_TEMPERATURE_SCHEDULES_K = ((300,), (3000, 1000, 300), (10_000, 5000, 2500, 1200, 600, 300))


@dataclass(frozen=True, eq=False)
class Orbitals:
    """Molecular orbitals in ascending order of energy."""

    energies_ev: Array  # (orbitals,)
    coefficients: Array  # (atomic orbitals, orbitals)
    occupied_count: int  # The HOMO is orbital `occupied_count - 1`.


@dataclass(frozen=True, eq=False)
class Gfn2Solution:
    """A converged GFN2 solution."""

    geometry: Geometry
    energy_ev: float
    charges: Array  # (atoms,) Mulliken
    dipole_debye: Array  # (3,) about the origin
    bond_orders: Array  # (atoms, atoms) Wiberg
    orbitals: Orbitals


@dataclass(frozen=True, eq=False)
class SinglePoint(Gfn2Solution):
    """A converged GFN2 solution with its energy gradient."""

    gradient_ev_angstrom: Array  # (atoms, 3)


def validate_gfn2_input(atomic_numbers: IntArray) -> None:
    """Raise `ItemError` if `atomic_numbers` has an unsupported element or more than `MAX_ATOM_COUNT` atoms."""
    validate_elements(atomic_numbers)
    if len(atomic_numbers) > MAX_ATOM_COUNT:
        raise ItemError(
            "unsupported", f"the molecule has {len(atomic_numbers)} atoms; the limit for GFN2 is {MAX_ATOM_COUNT}"
        )


def count_unpaired_electrons(geometry: Geometry) -> int:
    """Return 0 or 1: the lowest spin that the electron count of `geometry` allows."""
    return int(geometry.atomic_numbers.sum() - geometry.charge) % 2


def compute_single_point(geometry: Geometry) -> SinglePoint:
    """Return the GFN2 solution of `geometry`: a singlet, or a doublet if the electron count is odd.

    Raises:
        ItemError: The geometry is not supported, or the SCF does not converge.
    """
    return Gfn2Surface(geometry, _SINGLE_POINT_ACCURACY).solve(geometry.positions_angstrom)


class Gfn2Surface:
    """The GFN2 energy surface of one molecule at one charge. Each SCF restarts from the previous solution.

    Args:
        geometry: The atoms and the charge.
        accuracy: xtb's scale factor on its SCF thresholds; smaller is tighter.
        is_triplet: Whether to solve the lowest triplet of a closed-shell molecule instead of the ground state.
    """

    def __init__(self, geometry: Geometry, accuracy: float = _SURFACE_ACCURACY, is_triplet: bool = False) -> None:
        validate_gfn2_input(geometry.atomic_numbers)
        self._geometry = geometry
        self._previous_results: Results | None = None
        try:
            self._calculator = Calculator(
                Param.GFN2xTB,
                geometry.atomic_numbers,
                geometry.positions_angstrom / ANGSTROM_PER_BOHR,
                charge=geometry.charge,
                uhf=2 if is_triplet else count_unpaired_electrons(geometry),
            )
        except XTBException as error:
            raise ItemError("geometry", "xTB rejected the geometry; two atoms may coincide", str(error)) from error
        self._calculator.set_verbosity("muted")
        self._calculator.set_accuracy(accuracy)
        self._calculator.set_max_iterations(_MAX_ITERATION_COUNT)

    def solve(self, positions_angstrom: Array) -> SinglePoint:
        """Return the solution at `positions_angstrom`. Raises `ItemError` if the SCF does not converge."""
        results = self._converge(positions_angstrom)
        electron_count = round(results.get_orbital_occupations().sum())
        return SinglePoint(
            self._geometry.with_positions(positions_angstrom),
            results.get_energy() * EV_PER_HARTREE,
            results.get_charges(),
            results.get_dipole() * (ANGSTROM_PER_BOHR * DEBYE_PER_E_ANGSTROM),
            results.get_bond_orders(),
            Orbitals(
                results.get_orbital_eigenvalues() * EV_PER_HARTREE,
                results.get_orbital_coefficients(),
                (electron_count + 1) // 2,
            ),
            results.get_gradient() * (EV_PER_HARTREE / ANGSTROM_PER_BOHR),
        )

    def _converge(self, positions_angstrom: Array) -> Results:
        error_messages = []
        for schedule_k in _TEMPERATURE_SCHEDULES_K:
            try:
                self._calculator.update(positions_angstrom / ANGSTROM_PER_BOHR)
                for temperature_k in schedule_k:
                    self._calculator.set_electronic_temperature(temperature_k)
                    self._previous_results = results = self._calculator.singlepoint(self._previous_results)
                return results
            except XTBException as error:
                error_messages.append(str(error))
                self._previous_results = None
        raise ItemError(
            "convergence",
            "the GFN2 SCF did not converge, even with electronic temperature annealing",
            "\n".join(error_messages),
        )
