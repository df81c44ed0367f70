"""The film dynamics on `OCNET_TEST_DEVICE` against OpenMM's double-precision reference. Needs NumPy and OpenMM."""

import importlib.util
import os
import unittest

import numpy as np

from ocnet.chem.geometry import Geometry
from ocnet.film.forcefield.force_field import ForceField
from ocnet.film.state import Film, Species

if HAS_OPENMM := importlib.util.find_spec("openmm") is not None:
    import openmm

    from ocnet.film.forcefield.openmm_system import build_system, get_potential_energy_ev
    from ocnet.film.simulation.dynamics import MeltQuenchInput, run_melt_quench
    from ocnet.film.simulation.platforms import create_context, validate_device

DEVICE = os.environ.get("OCNET_TEST_DEVICE", "cpu")
MOLECULE_COUNT, SPACING_ANGSTROM = 64, 8.0


def build_chain_force_field():
    """Return a polar united-atom pentane, which has every kind of term."""
    positions = np.array([[1.27 * index, 0.85 * (index % 2), 0.0] for index in range(5)])
    numbers = np.full(5, 6)
    return ForceField(
        Species("chain", numbers, np.full(5, 14.43), np.array([0.1, -0.1, 0.0, -0.1, 0.1])),
        Geometry(numbers, positions),
        radii_angstrom=np.full(5, 2.2),
        well_depths_ev=np.full(5, 0.007),
        exclusions=np.argwhere(np.triu(np.ones((5, 5)), 1)),
        bonds=np.arange(4)[:, None] + np.arange(2),
        angles=np.arange(3)[:, None] + np.arange(3),
        stiff_dihedrals=np.array([[0, 1, 2, 3]]),
        stiffness_ev=np.array([0.5]),
        rotor_dihedrals=np.array([[1, 2, 3, 4]]),
        rotor_cosines_ev=np.array([[0.03, -0.005, 0.06, 0.002]]),
        is_racemic=False,
    )


def build_start():
    force_field, edge_angstrom = build_chain_force_field(), 4 * SPACING_ANGSTROM
    lattice = SPACING_ANGSTROM * np.indices((4, 4, 4)).reshape(3, -1).T
    positions = (lattice[:, None] + force_field.geometry.positions_angstrom).reshape(-1, 3)
    positions += np.random.default_rng(0).normal(0, 0.1, positions.shape)
    film = Film((force_field.species,), np.zeros(MOLECULE_COUNT, dtype=int), positions, edge_angstrom * np.eye(3))
    return MeltQuenchInput(film, build_system([force_field] * MOLECULE_COUNT, edge_angstrom), 24.0, seed=1)


@unittest.skipUnless(HAS_OPENMM, "OpenMM is not installed")
class OpenMMDeviceTest(unittest.TestCase):
    def test_context_uses_requested_platform(self):
        validate_device(DEVICE)
        context = create_context(build_start().system, openmm.VerletIntegrator(0.001), DEVICE)
        self.assertEqual(context.getPlatform().getName(), "CPU" if DEVICE == "cpu" else "CUDA")

    def test_energy_and_forces_match_reference_platform(self):
        start = build_start()
        reference_platform = openmm.Platform.getPlatformByName("Reference")
        contexts = (
            create_context(start.system, openmm.VerletIntegrator(0.001), DEVICE),
            openmm.Context(start.system, openmm.VerletIntegrator(0.001), reference_platform),
        )
        for context in contexts:
            context.setPositions(start.dilute_film.positions_angstrom / 10)
        np.testing.assert_allclose(*map(get_potential_energy_ev, contexts), rtol=1e-4)
        unit = openmm.unit.kilojoule_per_mole / openmm.unit.nanometer
        forces, expected = (c.getState(forces=True).getForces(asNumpy=True).value_in_unit(unit) for c in contexts)
        np.testing.assert_allclose(forces, expected, atol=1e-4 * abs(expected).max())

    def test_melt_quench_gives_damped_liquid(self):
        film = run_melt_quench(build_start(), 20, DEVICE)
        self.assertAlmostEqual(film.density_g_cm3, 0.66, delta=0.06)  # Liquid pentane has 0.62.
        bond_lengths = np.linalg.norm(np.diff(film.positions_angstrom.reshape(-1, 5, 3), axis=1), axis=2)
        np.testing.assert_allclose(bond_lengths, np.hypot(1.27, 0.85), atol=0.03)  # At 300 K they fluctuate by 0.05.
