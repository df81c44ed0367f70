"""The film force field's charges against DFT's electrostatic potential, and its torsions against the xtb program's.

python benchmarks/film_force_field.py PATH_TO_XTB
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rdkit.Chem import GetPeriodicTable
from xyz import format_xyz_frame

from ocnet.arrays import IntArray
from ocnet.chem.geometry import Geometry
from ocnet.chem.molecule import parse_smiles
from ocnet.film.forcefield.parameterize import build_force_field
from ocnet.film.forcefield.topology import find_topology
from ocnet.film.forcefield.torsions import scan_rotors
from ocnet.quantum.engines.dft import DftSettings, build_kohn_sham, converge_scf
from ocnet.quantum.engines.gfn2 import compute_single_point
from ocnet.units import ANGSTROM_PER_BOHR

CHARGE_SMILES = ["c1ccccc1", "c1ccncc1", "c1ccsc1", "c1ccoc1", "Cn1cccc1", "C=CC#N", "C=CCl", "CC=O", "COC"]
TORSION_SMILES = {
    "biphenyl": "c1ccccc1-c1ccccc1",
    "bithiophene": "c1csc(-c2cccs2)c1",
    "stilbene": "c1ccccc1/C=C/c1ccccc1",
    "N-phenylcarbazole": "c1ccccc1-n1c2ccccc2c2ccccc21",
    "triphenylamine": "c1ccccc1N(c1ccccc1)c1ccccc1",
}
MAX_ENERGY_MEV = 200
ELEMENTS = GetPeriodicTable()


def compute_potential_errors(smiles: str) -> list[float]:
    """Return the relative RMS errors of the Mulliken and force-field charges, at 1.5 to 2.5 van der Waals radii."""
    force_field = build_force_field(parse_smiles(smiles))
    geometry = force_field.geometry
    points = geometry.positions_angstrom.mean(axis=0) + np.random.default_rng(0).uniform(-7, 7, (2000, 3))
    distances = np.linalg.norm(points[:, None] - geometry.positions_angstrom, axis=2)
    reduced_distance = (distances / [ELEMENTS.GetRvdw(number) for number in geometry.atomic_numbers.tolist()]).min(
        axis=1
    )
    in_shell = (reduced_distance > 1.5) & (reduced_distance < 2.5)
    scf = converge_scf(build_kohn_sham(geometry, DftSettings("pbe")))
    electrons = np.einsum(
        "gij,ij->g", scf.mol.intor("int1e_grids", grids=points[in_shell] / ANGSTROM_PER_BOHR), scf.make_rdm1()
    )
    inverse = ANGSTROM_PER_BOHR / distances[in_shell]
    exact = inverse @ scf.mol.atom_charges() - electrons
    return [
        float(np.linalg.norm(inverse @ charges - exact) / np.linalg.norm(exact))
        for charges in (compute_single_point(geometry).charges, force_field.species.charges_e)
    ]


def compute_constrained_minimum_ev(program: str, geometry: Geometry, dihedrals: IntArray) -> float:
    constraints = "".join(f" dihedral: {a},{b},{c},{d},auto\n" for a, b, c, d in dihedrals + 1)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "start.xyz").write_text(format_xyz_frame(geometry))
        Path(directory, "constraints").write_text(f"$constrain\n force constant=0.5\n{constraints}$end\n")
        command = [program, "start.xyz", "--opt", "loose", "--input", "constraints"]
        subprocess.run(command, cwd=directory, capture_output=True, check=True)
        positions = np.loadtxt(Path(directory, "xtbopt.xyz"), skiprows=2, usecols=(1, 2, 3))
    return compute_single_point(geometry.with_positions(positions)).energy_ev


def format_torsion_errors(program: str, smiles: str) -> str:
    molecule = parse_smiles(smiles)
    force_field = build_force_field(molecule)
    rotors = find_topology(molecule.graph, force_field.geometry.positions_angstrom).rotors
    energies = np.array(
        [
            (
                energy_ev,
                compute_constrained_minimum_ev(
                    program, force_field.geometry.with_positions(positions), force_field.rotor_dihedrals
                ),
            )
            for positions, energy_ev in scan_rotors(force_field, rotors, np.array([0]))
        ]
    )
    fitted_mev, reference_mev = 1000 * (energies - energies[0]).T
    error = np.sqrt(np.mean((fitted_mev - reference_mev)[reference_mev < MAX_ENERGY_MEV] ** 2))
    maxima = f"maximum {fitted_mev.max():.0f} against {reference_mev.max():.0f} meV"
    return f"RMS {error:.0f} meV below {MAX_ENERGY_MEV} meV; {maxima}"


def main() -> None:
    errors = np.array([compute_potential_errors(smiles) for smiles in CHARGE_SMILES])
    for name, (mulliken, fitted) in zip([*CHARGE_SMILES, "mean"], [*errors, errors.mean(axis=0)], strict=True):
        print(f"{name:20} Mulliken {mulliken:.2f}  force field {fitted:.2f}")
    for name, smiles in TORSION_SMILES.items():
        print(f"{name:20} {format_torsion_errors(sys.argv[1], smiles)}")


if __name__ == "__main__":
    main()
