"""A directory of expensive intermediate results: films, couplings, site energies and reorganization energies."""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ocnet.chem.molecule import Molecule
from ocnet.errors import InputError, ItemError
from ocnet.film.state import Film, Species
from ocnet.io.atomic import write_atomically

type Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class ArrayCache:
    """Files of arrays, each named by its kind and a hash of its inputs. Without `directory`, nothing is stored."""

    directory: Path | None = None

    def create_directory(self) -> None:
        """Create the directory and write to it, or raise `InputError`, so that a mistake costs no computation."""
        if self.directory:
            try:
                self.directory.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self.directory).close()
            except OSError as error:
                raise InputError(f"Cannot write to `cache` {self.directory}: {error.strerror}.") from None

    def load(self, kind: str, inputs: object) -> Arrays | None:
        """Return the arrays of `kind` for `inputs`, whose `repr` is hashed, or None if there are none.

        Raises:
            ItemError: The file is damaged.
        """
        if not self.directory or not (path := self.directory / _format_file_name(kind, inputs)).exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                return dict(file)
        except OSError, ValueError, EOFError, zipfile.BadZipFile:
            raise ItemError("input", f"the cached file {path} is damaged; delete it") from None

    def save(self, kind: str, inputs: object, arrays: Arrays) -> None:
        """Store `arrays` as the result of `kind` for `inputs`."""
        if self.directory:
            with write_atomically(self.directory / _format_file_name(kind, inputs)) as path, path.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)

    def load_or_compute(self, kind: str, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        """Return the stored result of `kind` for `inputs`, or else call `compute` and store its result."""
        if (arrays := self.load(kind, inputs)) is None:
            self.save(kind, inputs, arrays := compute())
        return arrays


NO_CACHE = ArrayCache()


def serialize_film(film: Film) -> dict[str, Any]:
    """Return the arrays from which `deserialize_film` rebuilds the amorphous `film`."""
    arrays = {name: getattr(film, name) for name in ("species_index", "positions_angstrom", "cell_angstrom")}
    arrays["smiles"] = np.array([species.smiles for species in film.species])
    return arrays | {f"charges_e_{index}": species.charges_e for index, species in enumerate(film.species)}


def deserialize_film(arrays: Arrays) -> Film:
    """Rebuild a film from the `arrays` of `serialize_film`."""
    species = tuple(
        Species.from_molecule(Molecule(smiles), arrays[f"charges_e_{index}"])
        for index, smiles in enumerate(arrays["smiles"].tolist())
    )
    return Film(species, arrays["species_index"], arrays["positions_angstrom"], arrays["cell_angstrom"])


def hash_film(film: Film) -> str:
    """Return a digest of the atoms, the charges and the cell of `film`."""
    arrays = film.atomic_numbers, film.atom_offsets, film.positions_angstrom, film.cell_angstrom
    # Charges come from an SCF, whose last digits depend on the number of threads.
    content = b"".join(array.tobytes() for array in (*arrays, np.rint(100 * film.charges_e).astype(int)))
    return hashlib.blake2b(content, digest_size=16).hexdigest()


def _format_file_name(kind: str, inputs: object) -> str:
    return f"{kind}-{hashlib.blake2b(repr(inputs).encode(), digest_size=16).hexdigest()}.npz"
