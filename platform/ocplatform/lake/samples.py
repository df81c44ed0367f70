"""`Samples` as table rows. Each array is a typed list column, so that decoding copies no data."""

import numpy as np
import pyarrow as pa

from ocnet.model.samples import Samples
from ocplatform.lake.schema import FLOAT32_LIST, INT8_LIST, INT16_LIST, Column

SAMPLE_COLUMNS = [
    Column("elements", INT8_LIST, "atomic number of each atom"),
    Column("parts", INT8_LIST, "per atom: 0 in the molecule, 1 in its partner in a dimer, 2 in the solvent"),
    Column("positions_angstrom", FLOAT32_LIST, "x, y, z of each atom; NaN if not computed", "Å"),
    Column("atom_types", INT8_LIST, "the recipe's categorical features of each atom in turn"),
    Column("atom_values", FLOAT32_LIST, "the recipe's tight-binding values of each atom in turn; NaN if not computed"),
    Column("bonds", INT16_LIST, "the two atom indices of each bond"),
    Column("bond_types", INT8_LIST, "the recipe's type of each bond"),
    Column("molecule_values", FLOAT32_LIST, "the recipe's tight-binding values of the molecule; NaN if not computed"),
    Column("features", FLOAT32_LIST, "the recipe's expert features"),
]


def encode_sample(sample: Samples) -> dict[str, np.ndarray]:
    """Return the values of `SAMPLE_COLUMNS` for `sample`, which must hold exactly one sample."""
    arrays = {
        "elements": sample.elements,
        "parts": sample.parts,
        "positions_angstrom": sample.positions_angstrom,
        "atom_types": sample.atom_types,
        "atom_values": sample.atom_values,
        "bonds": sample.bonds,
        "bond_types": sample.bond_types,
        "molecule_values": sample.molecule_values,
        "features": sample.features,
    }
    return {
        column.name: arrays[column.name].ravel().astype(column.type.value_type.to_pandas_dtype())
        for column in SAMPLE_COLUMNS
    }


def decode_samples(table: pa.Table) -> Samples:
    """Rebuild the samples in `table`, which must have at least one row and only one recipe."""
    lists = {column.name: table[column.name].combine_chunks() for column in SAMPLE_COLUMNS}
    values = {name: cells.flatten().to_numpy(zero_copy_only=False) for name, cells in lists.items()}
    atom_counts = lists["elements"].value_lengths().to_numpy()
    atom_count = atom_counts.sum()
    return Samples(
        atom_counts=atom_counts,
        bond_counts=lists["bond_types"].value_lengths().to_numpy(),
        elements=values["elements"],
        parts=values["parts"],
        positions_angstrom=values["positions_angstrom"].reshape(atom_count, -1),
        atom_types=values["atom_types"].reshape(atom_count, -1),
        atom_values=values["atom_values"].reshape(atom_count, -1),
        bonds=values["bonds"].reshape(-1, 2),
        bond_types=values["bond_types"],
        molecule_values=values["molecule_values"].reshape(len(table), -1),
        features=values["features"].reshape(len(table), -1),
    )
