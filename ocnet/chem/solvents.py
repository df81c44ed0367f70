"""Solvents and hosts by name, abbreviation, formula or SMILES, and their mixtures.

A parsed solvent is one string: `GAS`, `FILM`, a canonical SMILES, or a mixture such as `O:0.9;C1CCOC1:0.1`, which lists
volume fractions in descending order. The names and properties are in the model-written table data/solvents.csv.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors

from ocnet.chem.materials import find_material, list_materials
from ocnet.chem.metals import find_metals
from ocnet.chem.mixtures import MixtureText, create_missing_ratio_error, parse_mixture
from ocnet.chem.molecule import MAX_SMILES_LENGTH, parse_smiles
from ocnet.chem.names import is_acronym, normalize_name, read_name_table
from ocnet.errors import ItemError

GAS = "gas"
FILM = "film"

# Words that do not change the solvent, as in "in dry THF solution".
_QUALIFIERS = re.compile(
    r"^(?:(?:in|dry|anhydrous|pure|degassed|deaerated|deoxygenated|aerated|doped"
    r"|[\d.]{1,6} ?wt\.? ?%(?= (?:doped )?in ))\s+)+"
    r"|\s+(?:solutions?|solvent|(?:thin |doped )?film|matrix|host)$",
    re.IGNORECASE,
)
_SHORT_ABBREVIATION = re.compile(r"[A-Z]?[FSI]|[FSI][A-Z]")
_MAX_SOLVENT_ATOM_COUNT = 8


class SolventProperties(NamedTuple):
    """Values near 25 °C."""

    polarity_kcal_mol: float  # Reichardt's E_T(30)
    permittivity: float
    refractive_index: float


@lru_cache(maxsize=4096)
def parse_solvent(text: str) -> str:
    """Parse `text` as a solvent, a host material or a mixture with a ratio. A parsed solvent parses to itself.

    A solvent's name takes precedence over a material's name and over a SMILES: `CB` is chlorobenzene, `CO` methanol.

    Raises:
        ItemError: If a component is unknown, or a mixture has no valid ratio.
    """
    text = " ".join(text.split())
    if len(text) > MAX_SMILES_LENGTH:
        raise ItemError("input", f"the solvent has {len(text)} characters; the limit is {MAX_SMILES_LENGTH}")
    if solvent := _find_pure_solvent(text):
        return solvent
    if mixture := parse_mixture(_QUALIFIERS.sub("", text), _find_pure_solvent):
        return _format_mixture(mixture)
    raise ItemError(
        "input",
        f"unknown solvent {text[:60]!r}: give a common name, a SMILES, or a mixture with its ratio, as in "
        "'THF/water (1:9)'",
    )


def resolve_solvent(text: str, solute_smiles: str) -> str:
    """Parse `text` as `parse_solvent` does, but return `FILM` if the solvent is the standard `solute_smiles`.

    Published data sets such as Deep4Chem mark a neat film by giving the dye as its own solvent.

    Raises:
        ItemError: As `parse_solvent`, or if a component is not a valid molecule.
    """
    if "." in text or "/" in text:  # A SMILES of the solute or its solvate is no mixture.
        with suppress(ItemError):
            molecule = parse_smiles(text)
            if molecule.smiles == solute_smiles and molecule.heavy_atom_count > _MAX_SOLVENT_ATOM_COUNT:
                return FILM
    solvent = parse_solvent(text)
    if solvent in (GAS, FILM):
        return solvent
    components = [_standardize_solvent(component) for component, _ in split_solvent_mixture(solvent)]
    return FILM if components == [solute_smiles] else solvent


def split_solvent_mixture(solvent: str) -> list[tuple[str, float]]:
    """Return the components of the parsed `solvent` with their volume fractions, largest first."""
    if ";" not in solvent:
        return [(solvent, 1.0)]
    return [(smiles, float(fraction)) for smiles, fraction in (part.rsplit(":", 1) for part in solvent.split(";"))]


def get_solvent_name(solvent: str) -> str:
    """Return the common name of the parsed `solvent`, or its SMILES if it has none. The name parses to `solvent`."""
    components = split_solvent_mixture(solvent)
    names = "/".join(_load_names_by_solvent().get(smiles, smiles) for smiles, _ in components)
    if len(components) == 1:
        return names
    return f"{names} ({':'.join(f'{100 * fraction:g}' for _, fraction in components)})"


def get_solvent_properties(solvent: str | None) -> SolventProperties | None:
    """Return the tabulated properties of the parsed `solvent`; None for a mixture or a solvent without them."""
    row = _load_rows_by_solvent().get(solvent or "")
    if not row or not row["permittivity"]:
        return None
    return SolventProperties(
        float(row["polarity_kcal_mol"]), float(row["permittivity"]), float(row["refractive_index"])
    )


def _find_pure_solvent(text: str) -> str | None:
    """Return the parsed form of `text` if it is a name or a SMILES, and otherwise None."""
    for name in (text, bare_name := _QUALIFIERS.sub("", text)):
        if row := _load_rows_by_name().get(normalize_name(name)):
            return row["smiles"]
        if material := find_material(name):
            return material.smiles
    if len(bare_name.split()) != 1 or not bare_name.isascii() or not bare_name.isprintable():
        return None
    if is_acronym(bare_name) or _SHORT_ABBREVIATION.fullmatch(bare_name):
        return None
    with rdBase.BlockLogs():
        structure = Chem.MolFromSmiles(bare_name)
    if structure is None:
        return None
    fragments = Chem.GetMolFrags(structure, asMols=True)
    # Ions alone are a salt, such as an ionic liquid, and a metal with ligands is a complex.
    if len(fragments) > 1 and not all(map(Chem.GetFormalCharge, fragments)) and not find_metals(structure):
        raise create_missing_ratio_error(text)
    smiles = Chem.MolToSmiles(structure)
    # In `CCO/O` and `CCO:O` the separator is also a valid bond symbol.
    has_separator = any(separator in bare_name and separator not in smiles for separator in "/:")
    return None if has_separator and "\\" not in smiles else smiles


def _format_mixture(mixture: MixtureText) -> str:
    volumes: dict[str, float] = defaultdict(float)
    for solvent, amount in zip(mixture.components, mixture.amounts, strict=True):
        if solvent in (GAS, FILM):
            raise ItemError("input", f"{solvent!r} cannot be a component of a solvent mixture")
        volumes[solvent] += amount if mixture.basis == "volume" else _convert_to_volume(solvent, amount, mixture.basis)
    if not (total := sum(volumes.values())):
        raise ItemError("input", "all parts of the solvent mixture's ratio are 0")
    # In integer parts of 10,000 that sum to exactly 1, so that the result parses to itself.
    parts = {solvent: part for solvent, volume in sorted(volumes.items()) if (part := round(1e4 * volume / total))}
    parts[max(parts, key=parts.__getitem__)] += 10_000 - sum(parts.values())
    if len(parts) == 1:
        return next(iter(parts))
    return ";".join(f"{solvent}:{part / 1e4:g}" for solvent, part in sorted(parts.items(), key=lambda item: -item[1]))


def _convert_to_volume(solvent: str, amount: float, basis: str) -> float:
    if not (density_g_cm3 := _load_rows_by_solvent().get(solvent, {}).get("density_g_cm3")):
        name = get_solvent_name(solvent)
        raise ItemError("input", f"the ratio is by {basis}, and {name} has no tabulated density: give it by volume")
    molar_mass = Descriptors.MolWt(Chem.MolFromSmiles(solvent))
    return amount * (molar_mass if basis == "mole" else 1) / float(density_g_cm3)


@lru_cache(maxsize=4096)
def _standardize_solvent(solvent: str) -> str:
    try:
        molecule = parse_smiles(solvent)
    except ItemError as error:
        raise ItemError("input", f"the solvent cannot be used: {error}") from None
    if not molecule.heavy_atom_count:
        raise ItemError("input", "the solvent has no atom but hydrogen")
    return molecule.smiles


@cache
def _load_rows_by_name() -> dict[str, dict[str, str]]:
    return read_name_table("solvents.csv")


@cache
def _load_rows_by_solvent() -> dict[str, dict[str, str]]:
    return {row["smiles"]: row for row in _load_rows_by_name().values()}


@cache
def _load_names_by_solvent() -> dict[str, str]:
    # A material whose name also denotes a solvent, such as the dye DCM, is shown as a SMILES.
    hosts = {smiles: name for name, smiles in list_materials() if normalize_name(name) not in _load_rows_by_name()}
    return hosts | {smiles: row["name"] for smiles, row in _load_rows_by_solvent().items()}
