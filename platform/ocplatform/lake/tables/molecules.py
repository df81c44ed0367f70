"""Molecules, with their origins, measurements and geometries."""

import numpy as np

from ocnet.chem.geometry import Geometry
from ocplatform.lake.schema import FLOAT32_LIST, FLOAT64, INT32_LIST, INT64, STRING, Column, Row, Table

MOLECULE_ID = Column("molecule_id", STRING, "hash of the molecule's canonical SMILES")
STRUCTURE_ID = Column("structure_id", STRING, "hash of the molecule and of how its geometry was made")

MOLECULES = Table(
    "molecules",
    "distinct molecule",
    key=("molecule_id",),
    columns=[
        MOLECULE_ID,
        Column("smiles", STRING, "canonical SMILES; for a polymer, its repeat unit with two *"),
        Column("family", STRING, "the generator's family; null if the molecule was first ingested"),
        Column("source", STRING, "the first set that contained it: `generated` or an ingested set's name"),
        Column("heavy_atoms", INT64, "atoms other than hydrogen"),
        Column("mol_weight", FLOAT64, "molar mass", "g/mol"),
        Column("charge", INT64, "net charge", "e"),
    ],
)

ORIGINS = Table(
    "origins",
    "usable row of an ingested file, or distinct molecule of a generator's run",
    key=("set_id", "position"),
    columns=[
        MOLECULE_ID,
        Column("source", STRING, "`generated` or the ingested set's name"),
        Column("set_id", STRING, "hash of the file's contents or the generator's settings"),
        Column("position", INT64, "row in the file, from 1, or the generator's draw, from 0"),
        Column("name", STRING, "the molecule's name, if the file gives one"),
        Column("note", STRING, "changes made by standardization, if any"),
        Column("structure_id", STRING, "the row's geometry, if any"),
        Column("fields", STRING, "the row's cells as JSON"),
    ],
)

MEASUREMENTS = Table(
    "measurements",
    "value in an ingested set",
    key=("set_id", "position", "property"),
    columns=[
        MOLECULE_ID,
        Column("source", STRING, "the ingested set's name"),
        Column("set_id", STRING, "hash of the file's contents"),
        Column("position", INT64, "row in the file, from 1"),
        Column("property", STRING, "the measured property, with its unit, such as absorption_nm"),
        Column("value", FLOAT64, "the value, in the unit that `property` names"),
        Column("solvent", STRING, "canonical SMILES, a mixture, `gas` or `film`; null if the set names none"),
        Column("split", STRING, "train, valid or test, if the set has a split column"),
        Column("split_group", STRING, "the row's value in the set's group column, such as a DOI"),
        Column("components", STRING, "if the set has several SMILES columns: each one's standard SMILES, as JSON"),
    ],
)

STRUCTURES = Table(
    "structures",
    "computed or ingested geometry",
    key=("structure_id",),
    columns=[
        STRUCTURE_ID,
        MOLECULE_ID,
        Column("method", STRING, "the label method that made the geometry, or `input`"),
        Column("atomic_numbers", INT32_LIST, "all atoms, heavy atoms first, in the order of the molecule's graph"),
        Column("positions_angstrom", FLOAT32_LIST, "x, y and z of each atom in turn", "Å"),
        Column("charge", INT64, "net charge", "e"),
    ],
)


def encode_geometry(geometry: Geometry) -> Row:
    """Return the columns of `structures` that store `geometry`."""
    return {
        "atomic_numbers": geometry.atomic_numbers.astype(np.int32),
        "positions_angstrom": geometry.positions_angstrom.astype(np.float32).ravel(),
        "charge": geometry.charge,
    }


def decode_geometry(row: Row) -> Geometry:
    """Rebuild the geometry in `row`, a row of `structures`."""
    return Geometry(np.array(row["atomic_numbers"]), np.reshape(row["positions_angstrom"], (-1, 3)), row["charge"])
