"""Compute the PW91/6-31G(d) orbitals and pairs that the `fast` couplings are calibrated on.

    python scripts/make_coupling_pairs.py scripts/data/coupling_pairs.npz --scratch DIRECTORY

The test molecules are excluded: HAB11, naphthalene, thienothiophenes, benzothiadiazole, benzoxazoles, and every
molecule whose film is a benchmark.
"""

import argparse
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
from rdkit.Chem import GetPeriodicTable
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.quantum.couplings.dft import compute_matrix_elements
from ocnet.quantum.couplings.frozen_monomer import FrozenMonomer, run_monomer_scf
from ocnet.quantum.couplings.projection import FrontierOrbitals
from ocnet.quantum.engines.basis import D_FORMS, get_gaussian_shells
from ocnet.quantum.engines.dft import DftSettings
from ocnet.quantum.optimization.minimizer import relax_geometry
from ocnet.units import ANGSTROM_PER_BOHR, EV_PER_HARTREE

MOLECULES = """
C=Cc1ccccc1 c1ccc(cc1)-c1ccccc1 c1ccc2cccc2cc1 c1cc2cccc3C=Cc(c1)c23 C#Cc1ccc(C)cc1 c1ccc2c(c1)Cc1ccccc12
c1ccc2[nH]ccc2c1 Cn1c2ccccc2c2ccccc12 CN(C)c1ccccc1 c1ccc(cc1)Nc1ccccc1 c1ccc(cc1)-n1cccc1 c1ccc2nccnc2c1
c1ccc2cnccc2c1 Cc1ncncn1 c1ccc(nc1)-c1ncccn1 N#Cc1ccc(N)cc1C#N Cn1cnc2ccccc12 Cn1nc2ccccc2n1 c1ccc2occc2c1
c1ccc(cc1)-c1nnco1 COc1ccc(C=O)cc1 O=C1NC(=O)c2ccccc12 O=c1ccc2ccccc2o1 O=C1NC=C2C(=O)NC=C12 c1ccc2nonc2c1
Fc1cc(F)c(C=C)c(F)c1 FC(F)(F)c1ccc(N)cc1 Fc1csc(F)c1C#N c1csc(c1)-c1cccs1 c1ccc2sccc2c1 c1ccc2scnc2c1 c1sc2ncsc2n1
c1nsc2nsnc12 C1COc2cscc2O1 CSc1ccccc1 C1=CSC(S1)=C1SC=CS1 O=S1(=O)C=Cc2ccccc12 Cc1ccc(s1)C=C(C#N)C#N c1cc2nsnc2cn1
Clc1ccc(Cl)s1 Clc1ccc(C=C)c(Cl)c1 Clc1cnc(N)cc1 Brc1ccc(C#N)s1 Brc1ccc(O)cc1 Ic1ccc(N)cc1 Ic1ccco1 c1ccc2[se]ccc2c1
Cc1ccc[se]1 c1cn[se]n1 C[Si]1(C)C=CC=C1 [SiH3]c1ccc(N)cc1 C[GeH]1C=CC=C1 CP1(=O)C=CC=C1 CPc1ccccc1 CB(C)c1cccs1
F[B-]1(F)[NH+]=CC=CN1 B1Nc2ccccc2C=C1 C1=C[Ir]23(<-[NH]=C1)(C=CC=[NH]->2)C=CC=[NH]->3
c1cc2[Ir]34(<-[NH]=Cc2s1)(C=CC=[NH]->3)OC=CC=[O]->4
""".split()  # noqa: SIM905
PAIR_COUNT = 800
DEPTH = 3  # orbitals kept on each side of the gap
LEVEL = DftSettings("pw91", "6-31g*")


def solve_molecule(smiles, rng):
    """Return a perturbed geometry, its DFT solution with 2·DEPTH orbitals, and their ⟨GFN2 function|orbital⟩."""
    geometry = relax_geometry(embed(parse_smiles(smiles))).geometry
    positions = geometry.positions_angstrom - geometry.positions_angstrom.mean(axis=0)
    positions = positions @ np.linalg.svd(positions)[2].T  # The flattest direction is z.
    geometry = geometry.with_positions(positions + rng.normal(0, 0.01, positions.shape))
    scf = run_monomer_scf(geometry, LEVEL)
    selected = np.s_[scf.mol.nelectron // 2 - DEPTH : scf.mol.nelectron // 2 + DEPTH]
    frontier = FrontierOrbitals(
        scf.mo_energy[selected] * EV_PER_HARTREE, scf.mo_coeff[:, selected], np.ones((2, 2 * DEPTH)), DEPTH
    )
    functions = evaluate_valence_functions(geometry, scf.grids.coords)
    weighted = functions * scf.grids.weights / np.sqrt(functions**2 @ scf.grids.weights)[:, None]
    projections = weighted @ scf.mol.eval_gto("GTOval_sph", scf.grids.coords) @ frontier.coefficients
    return geometry, replace(FrozenMonomer.from_scf(scf, LEVEL), frontier=frontier), projections


def evaluate_valence_functions(geometry, points_bohr):
    rows = []
    for number, position in zip(geometry.atomic_numbers.tolist(), geometry.positions_angstrom, strict=True):
        offsets = points_bohr - position / ANGSTROM_PER_BOHR
        for momentum, exponents, weights in get_gaussian_shells(number):
            angular = (np.ones((1, len(offsets))), offsets.T, np.einsum("px,mxy,py->mp", offsets, D_FORMS, offsets))[
                momentum
            ]
            rows.append(angular * (weights @ np.exp(-np.outer(exponents, (offsets**2).sum(axis=1)))))
    return np.concatenate(rows)


def sample_contact(first, second, rng):
    """Return a rotation and a shift that put `second` in contact with `first`: stacked for a third, else random."""
    if rng.random() < 1 / 3:
        rotation = Rotation.from_rotvec(rng.normal(0, 0.15, 3)) * Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
        direction = np.array([*rng.normal(0, 0.6, 2), 1])
    else:
        rotation, direction = Rotation.random(rng=rng), rng.normal(size=3) * (1, 1, 1.5)
    radii = [[GetPeriodicTable().GetRvdw(z) for z in molecule.atomic_numbers.tolist()] for molecule in (first, second)]
    contact = np.add.outer(*radii) - 0.25 + rng.exponential(0.35)
    for length in np.arange(20, 0, -0.02):
        shift = length * direction / np.linalg.norm(direction)
        if (cdist(first.positions_angstrom, rotation.apply(second.positions_angstrom) + shift) < contact).any():
            return rotation.as_matrix(), shift
    raise RuntimeError("no contact within 20 Å")


def load_or_compute(directory, name, compute):
    path = directory / f"{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def compute_pair(solved, index):
    rng = np.random.default_rng([1, index])
    first, second = index % len(solved), rng.integers(len(solved))
    (left, left_monomer, _), (right, right_monomer, _) = solved[first], solved[second]
    rotation, shift = sample_contact(left, right, rng)
    aligned = right_monomer.align_to(right.with_positions(right.positions_angstrom @ rotation.T + shift))
    fock, overlap = compute_matrix_elements(left_monomer, aligned)
    energies = fock.diagonal().reshape(2, -1)
    couplings = (fock[: 2 * DEPTH, 2 * DEPTH :] - overlap * np.add.outer(*energies) / 2) / (1 - overlap**2)
    return (first, second), rotation, shift, couplings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scratch", type=Path, required=True, help="a cache directory for resuming a run")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    solved = [
        load_or_compute(
            arguments.scratch, f"molecule{n}", lambda n=n: solve_molecule(MOLECULES[n], np.random.default_rng([0, n]))
        )
        for n in range(len(MOLECULES))
    ]
    pairs = [
        load_or_compute(arguments.scratch, f"pair{n}", lambda n=n: compute_pair(solved, n)) for n in range(PAIR_COUNT)
    ]
    geometries, monomers, projections = zip(*solved, strict=True)
    members, rotations, shifts, couplings = zip(*pairs, strict=True)
    np.savez_compressed(
        arguments.out,
        smiles=MOLECULES,
        atoms=[len(geometry) for geometry in geometries],
        atomic_numbers=np.concatenate([geometry.atomic_numbers for geometry in geometries]).astype(np.int8),
        positions_angstrom=np.concatenate([geometry.positions_angstrom for geometry in geometries], dtype=np.float32),
        energies_ev=np.float32([monomer.frontier.energies_ev for monomer in monomers]),
        projections=np.concatenate(projections, dtype=np.float16),
        members=np.int16(members),
        turns=np.float32(rotations),
        shifts_angstrom=np.float32(shifts),
        couplings_mev=np.float16(1000 * np.array(couplings)),
    )


if __name__ == "__main__":
    main()
