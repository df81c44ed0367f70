"""Fit `ExcitationParameters` to OCELOT's training rows, and evaluate them on its validation rows.

python scripts/fit_excitations.py ocelot.csv
"""

import sys
from contextlib import suppress
from dataclasses import astuple

import numpy as np
import polars as pl
from scipy.optimize import least_squares

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.quantum.engines.gfn2 import compute_single_point
from ocnet.quantum.labeling.excitations import ExcitationParameters, compute_excitations
from ocnet.quantum.labeling.populations import Populations


def solve_molecules(rows: pl.DataFrame) -> tuple[list[Populations], pl.DataFrame]:
    molecules = {}
    for index, smiles in enumerate(rows["smiles"]):
        with suppress(ItemError):
            molecules[index] = Populations.from_single_point(compute_single_point(embed(parse_smiles(smiles))))
    return list(molecules.values()), rows[list(molecules)]


def compute_energies_ev(molecules: list[Populations], parameters: ExcitationParameters) -> np.ndarray:
    states = (compute_excitations(molecule, parameters) for molecule in molecules)
    return np.array([(state.singlets_ev[0], state.triplet_ev) for state in states])


def fit_parameters(molecules: list[Populations], rows: pl.DataFrame) -> ExcitationParameters:
    targets = rows.select("s0s1_ev", "s0t1_ev").to_numpy()
    # Some rows have too much long-range exchange: their gap exceeds IP − EA, and their S1 is too high with it.
    mistuning = (rows["gap_ev"] - rows["vertical_ip_ev"] + rows["vertical_ea_ev"]).clip(-0.3).to_numpy()
    mistuning = np.column_stack([mistuning - np.median(mistuning), np.zeros(len(rows))])
    start = np.array([*astuple(ExcitationParameters()), 0.8])

    def compute_residuals(values: np.ndarray) -> np.ndarray:
        errors = compute_energies_ev(molecules, ExcitationParameters(*values[:-1])) + values[-1] * mistuning - targets
        return np.concatenate([errors.ravel(), 0.2 * (values - start)])

    best = least_squares(compute_residuals, start, loss="soft_l1", f_scale=0.2, ftol=3e-3, max_nfev=7)
    return ExcitationParameters(*best.x[:-1].round(2).tolist())


def main(path: str) -> None:
    table = pl.read_csv(path).drop_nulls()
    train = table.filter(pl.all_horizontal(pl.col("^split_.*$") == "train"))
    # Users' molecules absorb at lower energies than most of OCELOT's, so a third of the sample has S1 < 2.6 eV.
    is_red = pl.col("s0s1_ev") < 2.6
    parameters = fit_parameters(
        *solve_molecules(
            pl.concat([train.filter(~is_red).sample(320, seed=0), train.filter(is_red).sample(160, seed=0)])
        )
    )
    print(parameters)

    molecules, rows = solve_molecules(table.filter(split_molecule="valid").sample(300, seed=0))
    gaps = [np.diff(m.point.orbitals.compute_energies_ev)[m.point.orbitals.occupied_count - 1] for m in molecules]
    for name, values in zip(("s0s1_ev", "s0t1_ev"), compute_energies_ev(molecules, parameters).T, strict=True):
        model, gap = np.corrcoef([rows[name], values, gaps])[0, 1:]
        print(
            f"{name}: r = {model:.3f} (bare gap {gap:.3f}), MAE {np.abs(values - rows[name].to_numpy()).mean():.3f} eV"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
