"""Fit the calibration of the `fast` couplings to the pairs of `make_coupling_pairs.py`.

python scripts/fit_couplings.py scripts/data/coupling_pairs.npz ocnet/quantum/couplings/calibration.json
"""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import coo_array

from ocnet.chem.geometry import Geometry
from ocnet.quantum.couplings.diffuse_orbitals import DiffuseOrbitals, compute_diffuse_overlap
from ocnet.quantum.couplings.fast import CouplingCalibration, compute_corrected_orbitals, compute_correction_terms
from ocnet.quantum.engines.basis import compute_overlap_matrix, get_orbital_atom_indices
from ocnet.quantum.engines.gfn2 import SinglePoint, compute_single_point
from ocnet.units import ANGSTROM_PER_BOHR

# Close to each element's most diffuse valence exponent in the DFT basis, in 1/Bohr². 0 stands for all other elements.
OUTERMOST_EXPONENTS = {
    0: 0.11,
    1: 0.161,
    5: 0.127,
    6: 0.169,
    7: 0.212,
    8: 0.27,
    9: 0.358,
    14: 0.078,
    15: 0.1,
    16: 0.117,
}
OUTERMOST_EXPONENTS |= {17: 0.143, 32: 0.08, 34: 0.105, 35: 0.125, 53: 0.105, 77: 0.11}
EXPONENT_RATIOS = (0.75, 1.5)
TERM_COUNT, DEPTH = 5, 3
LEVEL_WIDTH_EV = 0.4
ORBITAL_RIDGE, AMPLITUDE_RIDGE = 0.05, 0.3
MIN_SIMILARITY = 0.9
WEAK_EV = 0.003


@dataclass(frozen=True)
class Reference:
    point: SinglePoint
    overlap: np.ndarray
    energies_ev: np.ndarray  # (6,) DFT's, from HOMO−2 up
    projections: np.ndarray  # (atomic orbitals, 6) ⟨GFN2 function|DFT orbital⟩


def load_molecules(data):
    ends = np.cumsum(data["atoms"])[:-1]
    numbers, positions = np.split(data["atomic_numbers"].astype(int), ends), np.split(data["positions_angstrom"], ends)
    geometries = [Geometry(z, xyz.astype(float)) for z, xyz in zip(numbers, positions, strict=True)]
    projections = np.split(
        data["projections"].astype(float), np.cumsum([len(get_orbital_atom_indices(z)) for z in numbers])[:-1]
    )
    return [
        Reference(compute_single_point(geometry), compute_overlap_matrix(geometry, geometry), energies, projection)
        for geometry, energies, projection in zip(geometries, data["energies_ev"], projections, strict=True)
    ]


def fit_with_shrinkage(compute_loss, start, shared_axes, ridge):
    """Minimize `compute_loss(table) -> (value, gradient)`. The table is a sum of penalized parts with shared axes."""
    shapes = [tuple(1 if axis in axes else n for axis, n in enumerate(start.shape)) for axes in shared_axes]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    ridges = np.repeat([ridge / 100] + [ridge] * (len(shapes) - 1), np.diff(ends, prepend=0))

    def build_table(flat):
        return start + sum(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True))

    def compute_penalized_loss(flat):
        value, gradient = compute_loss(build_table(flat))
        derivatives = np.concatenate([gradient.sum(axis=axes).ravel() for axes in shared_axes])
        return value + ridges @ flat**2, derivatives + 2 * ridges * flat

    options = {"maxiter": 300, "maxcor": 60}
    return build_table(
        minimize(compute_penalized_loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options).x
    )


def fit_orbitals(molecules, calibration):
    """Minimize Σ weight · log(1 + (Δε/width)²), so that each DFT orbital lies in corrected orbitals of its energy."""
    prepared = [
        (
            m,
            compute_correction_terms(m.point, m.overlap),
            calibration.get_table_indices(m.point.geometry.atomic_numbers),
        )
        for m in molecules
    ]
    importance = np.array([0.3, 0.7, 1, 1, 0.6, 0.2])

    def compute_loss(table):
        total, gradient = 0.0, np.zeros_like(table)
        for molecule, terms, (rows, momenta) in prepared:
            energies, orbitals = compute_corrected_orbitals(
                molecule.point, molecule.overlap, replace(calibration, corrections_ev=table)
            )
            parts = molecule.projections.T @ orbitals
            parts *= np.sqrt(importance / (parts**2).sum(axis=1))[:, None]
            errors = (energies - molecule.energies_ev[:, None]) / LEVEL_WIDTH_EV
            costs, derivatives = np.log1p(errors**2), 2 * errors / (1 + errors**2) / LEVEL_WIDTH_EV
            total += (parts**2 * costs).sum()
            # The derivative of a function of a matrix holds that function's divided differences.
            weighted = (parts * costs).T @ parts
            change = (weighted - weighted.T) / (energies[:, None] - energies + np.eye(len(energies)))
            change[np.diag_indices_from(change)] = (parts**2 * derivatives).sum(axis=0)
            np.add.at(gradient, (slice(None), rows, momenta), (terms * (orbitals @ change @ orbitals.T)).sum(axis=2))
        return total, gradient

    start = np.zeros((TERM_COUNT, len(OUTERMOST_EXPONENTS), 3))
    start[0] = 5.0  # GFN2's levels lie about this far below PW91's.
    return replace(
        calibration, corrections_ev=fit_with_shrinkage(compute_loss, start, [(1, 2), (1,), (2,), ()], ORBITAL_RIDGE)
    )


def match_orbitals(molecule, calibration):
    """Return the corrected orbital most similar to each DFT orbital, with the same sign, and the similarities."""
    orbitals = compute_corrected_orbitals(molecule.point, molecule.overlap, calibration)[1]
    parts = orbitals.T @ molecule.projections
    parts /= np.linalg.norm(parts, axis=0)
    best = abs(parts).argmax(axis=0)
    similarity = parts[best, range(2 * DEPTH)]
    return orbitals[:, best] * np.sign(similarity), abs(similarity)


def build_quadratic_forms(data, molecules, calibration):
    """Return each coupling as a sparse quadratic form in the amplitudes, with its DFT value and its weight."""
    shape = calibration.amplitudes.shape
    split = []
    for molecule in molecules:
        geometry = molecule.point.geometry
        orbitals, similarity = match_orbitals(molecule, calibration)
        cells = np.ravel_multi_index(calibration.get_table_indices(geometry.atomic_numbers), shape[2:])
        parameter_indices = cells + np.prod(shape[2:]) * np.arange(shape[1])[:, None]
        used = np.unique(parameter_indices)
        parts = (parameter_indices[..., None] == used)[:, :, None] * orbitals[
            ..., None
        ]  # (gaussians, AO, orbital, parameter)
        split.append((geometry, parts, used, similarity))
    entries, targets, weights = [], [], []
    for index in range(len(data["members"])):
        (left, left_parts, left_used, left_similarity), (right, right_parts, right_used, right_similarity) = (
            split[member] for member in data["members"][index]
        )
        rotation, shift = data["turns"][index].astype(float), data["shifts_angstrom"][index]
        for band, selected in enumerate(([1, 2], [3, 4])):
            first, second = (
                DiffuseOrbitals.from_coefficients(
                    g,
                    calibration.exponents[:, calibration.get_element_indices(g.atomic_numbers)],
                    p[:, :, selected].reshape(*p.shape[:2], -1),
                )
                for g, p in ((left, left_parts), (right, right_parts))
            )
            second = replace(
                second,
                centers=second.centers @ rotation.T + shift,
                linear=second.linear @ rotation.T,
                quadratic=rotation @ second.quadratic @ rotation.T,
            )
            forms = compute_diffuse_overlap(first, second).reshape(2, len(left_used), 2, len(right_used))
            for i, j in np.ndindex(2, 2):
                if min(left_similarity[selected[i]], right_similarity[selected[j]]) > MIN_SIMILARITY:
                    rows, columns = np.meshgrid(left_used, right_used, indexing="ij") + band * np.prod(shape[1:])
                    entries.append(
                        (np.full(rows.size, len(targets)), rows.ravel(), columns.ravel(), forms[i, :, j].ravel())
                    )
                    targets.append(-float(data["couplings_mev"][index, selected[i], selected[j]]) / 1000)
                    weights.append(1.0 if selected[i] in (2, 3) and selected[j] in (2, 3) else 0.4)
    return [np.concatenate(column) for column in zip(*entries, strict=True)], np.array(targets), np.array(weights)


def fit_amplitudes(forms, calibration):
    """Minimize the errors of asinh J, which are relative for strong pairs and absolute for weak pairs."""
    (target_indices, rows, columns, values), targets, weights = forms
    size = calibration.amplitudes.size
    summing = coo_array((values, (target_indices, rows * size + columns)), shape=(len(targets), size**2)).tocsr()

    def compute_loss(table):
        flat = table.ravel()
        couplings = summing @ np.outer(flat, flat).ravel()
        errors = np.arcsinh(couplings / WEAK_EV) - np.arcsinh(targets / WEAK_EV)
        costs = np.hypot(errors, 0.2)
        derivatives = ((weights * errors / costs / np.hypot(couplings, WEAK_EV)) @ summing).reshape(size, size)
        return weights @ costs, ((derivatives + derivatives.T) @ flat).reshape(table.shape)

    start = np.ones_like(calibration.amplitudes) * [0.3, 1, 1]
    return replace(
        calibration,
        amplitudes=fit_with_shrinkage(compute_loss, start, [(0, 2), (2,), (0, 3), (0,), ()], AMPLITUDE_RIDGE),
    )


def create_initial_calibration():
    exponents = np.outer(EXPONENT_RATIOS, list(OUTERMOST_EXPONENTS.values())) / ANGSTROM_PER_BOHR**2
    cells = len(OUTERMOST_EXPONENTS), 3
    return CouplingCalibration(
        np.array(list(OUTERMOST_EXPONENTS)),
        np.zeros((TERM_COUNT, *cells)),
        exponents,
        np.ones((2, len(exponents), *cells)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data = dict(np.load(arguments.pairs))
    molecules = load_molecules(data)
    calibration = fit_orbitals(molecules, create_initial_calibration())
    calibration = fit_amplitudes(build_quadratic_forms(data, molecules, calibration), calibration)
    lines = [f'"{name}": {json.dumps(table.round(4).tolist())}' for name, table in asdict(calibration).items()]
    arguments.out.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
