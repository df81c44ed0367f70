"""Common materials by name, from the model-written table data/materials.csv."""

from functools import cache
from typing import NamedTuple

from ocnet.chem.names import normalize_name, read_name_table

_MAX_NAME_LENGTH = 100


class Material(NamedTuple):
    """A named structure. The SMILES of a polymer is its repeat unit, with two `*`."""

    name: str
    smiles: str


def find_material(text: str) -> Material | None:
    """Return the material with the name or alias `text`, or None. Case, hyphens, spaces and brackets are ignored."""
    return _load_materials().get(normalize_name(text)) if len(text) <= _MAX_NAME_LENGTH else None


def is_material_name(text: str) -> bool:
    """Return whether `text` is the name or an alias of a material."""
    return find_material(text) is not None


def list_materials() -> list[Material]:
    """Return all materials, in the order of the table."""
    return list(dict.fromkeys(_load_materials().values()))


@cache
def _load_materials() -> dict[str, Material]:
    return {key: Material(row["name"], row["smiles"]) for key, row in read_name_table("materials.csv").items()}
