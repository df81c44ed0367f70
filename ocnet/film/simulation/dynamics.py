"""The melt-quench protocol: compress, melt, quench, equilibrate and damp. On a GPU it needs only NumPy and OpenMM."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import openmm

from ocnet.errors import FailureKind, ItemError
from ocnet.film.forcefield.openmm_system import ANGSTROM_PER_NM, get_positions_angstrom
from ocnet.film.simulation.platforms import create_context
from ocnet.film.state import Film

_TIME_STEP_PS = 0.005
# The melt's pressure closes voids and keeps small molecules from boiling.
_MELT_K, _MELT_BAR = 800.0, 1000.0
_ROOM_K, _ROOM_BAR = 300.0, 1.0
# The run consists of equal segments, each at one temperature and pressure.
_MELT_SEGMENTS, _QUENCH_SEGMENTS, _EQUILIBRATION_SEGMENTS, _SAMPLING_SEGMENTS = 15, 65, 10, 10
_NPT_FRICTION_PER_PS, _NVT_FRICTION_PER_PS = 1.0, 5.0
_COMPRESSION_STRAIN, _COMPRESSION_STEP_COUNT = 0.005, 10
_DAMPING_STEP_COUNT = 400
_MAX_KERNEL_ATOM_COUNT = 100_000  # The cluster search of `pair_kernel` is quadratic.


@dataclass(frozen=True, eq=False)
class MeltQuenchInput:
    """The initial state of a simulation."""

    dilute_film: Film  # in a cubic box
    system: openmm.System
    melt_edge_angstrom: float  # to which the box is compressed
    seed: int  # of the thermostat and the barostat; positive


def run_melt_quench(start: MeltQuenchInput, duration_ps: float, device: str = "cpu") -> Film:
    """Run the protocol from `start` for `duration_ps`, not counting the compression and the damping, on `device`.

    Returns:
        The film at its mean volume at 300 K and 1 bar, with its vibrations damped out.

    Raises:
        InputError: OpenMM has no platform for `device`.
        ItemError: The dynamics diverged, or the GPU failed.
    """
    melt_fractions = np.r_[
        np.ones(_MELT_SEGMENTS),
        np.linspace(1, 0, _QUENCH_SEGMENTS),
        np.zeros(_EQUILIBRATION_SEGMENTS + _SAMPLING_SEGMENTS),
    ]
    step_count = round(duration_ps / _TIME_STEP_PS / len(melt_fractions))
    try:
        simulation = _Simulation(start, device)
        while simulation.edge_angstrom > start.melt_edge_angstrom:
            simulation.resize_box(simulation.edge_angstrom * (1 - _COMPRESSION_STRAIN))
            simulation.run_nvt(_COMPRESSION_STEP_COUNT, _MELT_K)

        edges_angstrom = []
        for fraction in melt_fractions:
            temperature_k = _ROOM_K + fraction * (_MELT_K - _ROOM_K)
            simulation.run_npt(step_count, temperature_k, _ROOM_BAR + fraction * (_MELT_BAR - _ROOM_BAR))
            edges_angstrom.append(simulation.edge_angstrom)

        simulation.resize_box(float(np.mean(edges_angstrom[-_SAMPLING_SEGMENTS:])))
        simulation.run_nvt(_DAMPING_STEP_COUNT, temperature_k=0.0)
        return simulation.get_film().wrap_into_cell()
    except openmm.OpenMMException as error:
        kind: FailureKind = "infrastructure" if "CUDA" in str(error) else "convergence"
        raise ItemError(kind, f"the molecular dynamics failed: {str(error).split('  ')[0]}") from error


class _Simulation:
    """An OpenMM context with a Langevin thermostat and a Monte Carlo barostat."""

    def __init__(self, start: MeltQuenchInput, device: str) -> None:
        self._initial_film = start.dilute_film
        self._barostat = openmm.MonteCarloBarostat(_MELT_BAR, _MELT_K)
        self._integrator = openmm.LangevinMiddleIntegrator(_MELT_K, _NVT_FRICTION_PER_PS, _TIME_STEP_PS)
        self._barostat.setRandomNumberSeed(start.seed)
        self._integrator.setRandomNumberSeed(start.seed)
        system = copy.deepcopy(start.system)
        if device == "cpu" and system.getNumParticles() <= _MAX_KERNEL_ATOM_COUNT:
            from ocnet.film.simulation.cpu_nonbonded import replace_nonbonded_force  # Deferred: it loads numba.

            replace_nonbonded_force(system, start.dilute_film)
        system.addForce(self._barostat)
        self._context = create_context(system, self._integrator, device)
        self._context.setPositions(start.dilute_film.positions_angstrom / ANGSTROM_PER_NM)
        openmm.LocalEnergyMinimizer.minimize(self._context, maxIterations=30)

    @property
    def edge_angstrom(self) -> float:
        return self._context.getState().getPeriodicBoxVectors()[0][0].value_in_unit(openmm.unit.angstrom)

    def get_film(self) -> Film:
        positions, cell = get_positions_angstrom(self._context), np.eye(3) * self.edge_angstrom
        return replace(self._initial_film, positions_angstrom=positions, cell_angstrom=cell)

    def resize_box(self, edge_angstrom: float) -> None:
        film = self.get_film()
        film = film.with_centers(film.centers_angstrom * edge_angstrom / self.edge_angstrom)
        self._context.setPeriodicBoxVectors(*np.eye(3) * edge_angstrom / ANGSTROM_PER_NM)
        self._context.setPositions(film.positions_angstrom / ANGSTROM_PER_NM)

    def run_npt(self, step_count: int, temperature_k: float, pressure_bar: float) -> None:
        # A volume move costs about three steps, and a short run needs more of them for its density to converge.
        self._barostat.setFrequency(int(np.clip(step_count // 10, 4, 25)))
        self._context.setParameter(self._barostat.Temperature(), temperature_k)
        self._context.setParameter(self._barostat.Pressure(), pressure_bar)
        self._integrate(step_count, temperature_k, _NPT_FRICTION_PER_PS)

    def run_nvt(self, step_count: int, temperature_k: float) -> None:
        self._barostat.setFrequency(0)
        self._integrate(step_count, temperature_k, _NVT_FRICTION_PER_PS)

    def _integrate(self, step_count: int, temperature_k: float, friction_per_ps: float) -> None:
        self._integrator.setTemperature(temperature_k)
        self._integrator.setFriction(friction_per_ps)
        self._integrator.step(step_count)
