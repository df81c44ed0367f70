"""The peer for PhosIrDB's emission: boosted trees on the ligands' Morgan counts, on the shipped model's split.

python benchmarks/phosirdb_peer.py DATA    # needs `pip install lightgbm`
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
from lightgbm import LGBMRegressor
from rdkit import Chem
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import ItemError
from ocnet.io.table import read_table

MORGAN = GetMorganGenerator(radius=2, fpSize=2048)
SPLITS_BY_ID = ["train"] * 15 + ["valid"] + ["test"] * 4


def assign_splits(data: Path) -> pl.Series:
    """Return the split of each row of PhosIrDB in `data`: the complex's split in Deep4Chem, or else one by its id."""
    dyes = pl.read_csv(data / "deep4chem.csv", infer_schema=False).filter(pl.col("smiles").str.contains("Ir"))
    known_splits = {}
    for smiles, split in dyes["smiles", "split_molecule"].iter_rows():
        with suppress(ItemError):
            known_splits[parse_smiles(smiles)] = split
    splits = []
    for entry in read_table(data / "PhosIrDB.csv").read_all().entries:
        try:
            molecule, _ = entry.load()
            splits.append(known_splits.get(molecule, SPLITS_BY_ID[int(molecule.id, 16) % len(SPLITS_BY_ID)]))
        except ItemError:
            splits.append(None)
    return pl.Series(splits)


def main(data: Path) -> None:
    rows = pl.read_csv(data / "PhosIrDB.csv", infer_schema=False).rename({"Max_wavelength(nm)": "emission_nm"})
    rows = rows.with_columns(split_molecule=assign_splits(data)).drop_nulls(["split_molecule", "emission_nm"])
    ligands = [
        np.hstack([MORGAN.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(smiles)) for smiles in three])
        for three in rows["L1", "L2", "L3"].rows()
    ]
    inputs = np.hstack([ligands, rows["Solvent"].to_dummies().to_numpy()])
    emission_nm = rows["emission_nm"].cast(float).to_numpy()
    training, test = (rows["split_molecule"].to_numpy() == split for split in ("train", "test"))
    trees = LGBMRegressor(n_estimators=1000, learning_rate=0.05, min_child_samples=5, colsample_bytree=0.5, verbose=-1)
    errors_nm = trees.fit(inputs[training], emission_nm[training]).predict(inputs[test]) - emission_nm[test]
    print(f"MAE {np.abs(errors_nm).mean():.1f} nm on {test.sum()} rows")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
