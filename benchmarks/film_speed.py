"""The wall time of a default film of NPD (128 molecules, 9,984 atoms, 200 ps) on one device.

    python benchmarks/film_speed.py npd.npz --device cuda
    OPENMM_CPU_THREADS=1 python benchmarks/film_speed.py npd.npz --duration-ps 5 --compare-kernels

The first run stores the force field in the given file. Given that file, the script needs only NumPy, SciPy and OpenMM,
and on a CPU numba.
"""

import argparse
import copy
import logging
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import openmm

from ocnet.chem.geometry import Geometry
from ocnet.film.forcefield.force_field import ForceField
from ocnet.film.settings import FilmSettings
from ocnet.film.simulation.anneal import prepare_melt_quench
from ocnet.film.simulation.defects import validate_film
from ocnet.film.simulation.dynamics import run_melt_quench
from ocnet.film.simulation.platforms import create_context, validate_device
from ocnet.film.state import Species

NPD = "c1ccc(N(c2ccc(-c3ccc(N(c4ccccc4)c4cccc5ccccc45)cc3)cc2)c2cccc3ccccc23)cc1"
TERM_NAMES = [field.name for field in fields(ForceField) if field.name not in ("species", "geometry")]
SPECIES_NAMES = ("atomic_numbers", "masses_dalton", "charges_e")


def save_force_field(path):
    from ocnet.chem.molecule import parse_smiles
    from ocnet.film.forcefield.parameterize import build_force_field

    force_field = build_force_field(parse_smiles(NPD))
    arrays = {name: getattr(force_field, name) for name in TERM_NAMES}
    arrays |= {name: getattr(force_field.species, name) for name in SPECIES_NAMES}
    with path.open("wb") as file:
        np.savez_compressed(file, positions_angstrom=force_field.geometry.positions_angstrom, **arrays)


def load_force_field(path):
    with np.load(path) as arrays:
        species = Species(NPD, *(arrays[name] for name in SPECIES_NAMES))
        geometry = Geometry(species.atomic_numbers, arrays["positions_angstrom"])
        return ForceField(species, geometry, **{name: arrays[name] for name in TERM_NAMES})


def compare_kernels(system, film):
    """Print the CPU time of a step in mid-quench, with OpenMM's nonbonded force and with its replacement."""
    from ocnet.film.simulation.cpu_nonbonded import replace_nonbonded_force

    contexts = {}
    for name in ("NonbondedForce", "pair_kernel"):
        variant = copy.deepcopy(system)
        if name == "pair_kernel":
            replace_nonbonded_force(variant, film)
        variant.addForce(openmm.MonteCarloBarostat(500, 550, 25))
        contexts[name] = context = create_context(variant, openmm.LangevinMiddleIntegrator(550, 1, 0.005), "cpu")
        context.setPeriodicBoxVectors(*film.cell_angstrom / 10)
        context.setPositions(film.positions_angstrom / 10)
        context.setVelocitiesToTemperature(1100, 1)  # Half of this becomes potential energy.
        context.getIntegrator().step(25)
    seconds = dict.fromkeys(contexts, 0.0)
    for _ in range(8):
        for name, context in contexts.items():
            start_s = time.process_time()
            context.getIntegrator().step(50)
            seconds[name] += time.process_time() - start_s
    print(*(f"{name}: {total_s / 0.4:.1f} ms a step" for name, total_s in seconds.items()), sep="; ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("force_field", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--molecules", type=int, default=FilmSettings.molecules)
    parser.add_argument("--duration-ps", type=float, default=FilmSettings.duration_ps)
    parser.add_argument("--compare-kernels", action="store_true", help="then time both CPU kernels on the film")
    arguments = parser.parse_args()
    validate_device(arguments.device)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not arguments.force_field.exists():
        save_force_field(arguments.force_field)
    settings = FilmSettings(arguments.molecules, arguments.duration_ps)

    start_s = time.perf_counter()
    start = prepare_melt_quench([load_force_field(arguments.force_field)], settings)
    prepared_s = time.perf_counter()
    film = run_melt_quench(start, settings.duration_ps, arguments.device)
    dynamics_s = time.perf_counter() - prepared_s
    validate_film(film)
    print(f"{len(film.positions_angstrom):,} atoms, {settings.duration_ps:g} ps: {film.density_g_cm3:.3f} g/cm³")
    print(f"packing {prepared_s - start_s:.1f} s; dynamics {dynamics_s:.1f} s on {arguments.device}")
    print(f"{86.4 * settings.duration_ps / dynamics_s:,.0f} ns a day, including compression and damping")
    if arguments.compare_kernels:
        compare_kernels(start.system, film)


if __name__ == "__main__":
    main()
