"""Amorphous films and their neighbor pairs."""

import numpy as np

from ocnet.film.state import Film, Species
from ocplatform.lake.schema import FLOAT32_LIST, FLOAT64, INT32_LIST, INT64, STRING, STRING_LIST, Column, Row, Table

FILM_ID = Column("film_id", STRING, "hash of the film's molecules, protocol and seed")
DIMER_ID = Column("dimer_id", STRING, "hash of the film, the pair rule and the pair")

FILMS = Table(
    "films",
    "composition, protocol and seed",
    key=("film_id",),
    columns=[
        FILM_ID,
        Column("molecule_id", STRING, "the film's molecule; in a blend, the host"),
        Column("method", STRING, "the protocol, and any dopant with its percentage by mass"),
        Column("seed", INT64, "seed of the packing and the dynamics"),
        Column("molecules", INT64, "molecules in the box"),
        Column("density_g_cm3", FLOAT64, "mean density at 300 K and 1 bar", "g/cm³"),
        Column("species_smiles", STRING_LIST, "canonical SMILES of the host, then of any dopant"),
        Column("species_charges_e", FLOAT32_LIST, "partial charge of each atom of each species in turn", "e"),
        Column("species_index", INT32_LIST, "each molecule's index in species_smiles, from 0"),
        Column("cell_angstrom", FLOAT32_LIST, "x, y and z of each of the three lattice vectors", "Å"),
        Column(
            "positions_angstrom", FLOAT32_LIST, "x, y and z of each atom of each molecule; molecules are whole", "Å"
        ),
    ],
)

DIMERS = Table(
    "dimers",
    "neighbor pair in a film",
    key=("dimer_id",),
    columns=[
        DIMER_ID,
        FILM_ID,
        Column("method", STRING, "the pair rule"),
        Column("first", INT64, "the first molecule's index in the film, from 0"),
        Column("second", INT64, "the second molecule's index"),
        *(Column(f"shift_{axis}", INT64, f"cells along {axis} to the second molecule's image") for axis in "abc"),
        Column("distance_angstrom", FLOAT64, "between closest atoms or centers of mass, as the rule measures it", "Å"),
    ],
)

# The SELECT list of the columns that `film_from_row` reads.
FILM_COLUMNS = "species_smiles, species_charges_e, species_index, cell_angstrom, positions_angstrom"


def encode_film(film: Film) -> Row:
    """Return the columns of `films` that store `film`."""
    return {
        "molecules": len(film),
        "density_g_cm3": film.density_g_cm3,
        "species_smiles": [species.smiles for species in film.species],
        "species_charges_e": np.concatenate([species.charges_e for species in film.species]).astype(np.float32),
        "species_index": film.species_index.astype(np.int32),
        "cell_angstrom": film.cell_angstrom.astype(np.float32).ravel(),
        "positions_angstrom": film.positions_angstrom.astype(np.float32).ravel(),
    }


def film_from_row(row: Row) -> Film:
    """Rebuild the film in `row`, a row of `films` with at least the columns in `FILM_COLUMNS`."""
    from ocnet.chem.molecule import Molecule  # Importing RDKit would slow down every lake command.

    molecules = [Molecule(smiles) for smiles in row["species_smiles"]]
    end_indices = np.cumsum([molecule.graph.GetNumAtoms() for molecule in molecules])
    charges = np.split(np.array(row["species_charges_e"], dtype=float), end_indices[:-1])
    positions, cell = (
        np.array(row[name], dtype=float).reshape(-1, 3) for name in ("positions_angstrom", "cell_angstrom")
    )
    return Film(
        tuple(map(Species.from_molecule, molecules, charges, strict=True)),
        np.array(row["species_index"]),
        positions,
        cell,
    )
