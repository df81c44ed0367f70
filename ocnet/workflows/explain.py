"""Explanations of predictions: where the frontier orbitals lie, and how much each substituent contributes."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl
from rdkit import Chem

from ocnet.chem.molecule import Molecule
from ocnet.errors import Failure, InputError, ItemError
from ocnet.quantum.labels import LabelSettings, label
from ocnet.workers import WorkerPool

_ORBITAL_SETTINGS = LabelSettings("fast")
_DENSITY_NAMES = ("homo", "lumo", "hole", "electron")
_GROUP_EFFECT = pl.Struct(
    {"group": pl.String, "atom_indices": pl.List(pl.Int64), "effect": pl.Float64, "in_domain": pl.Boolean}
)
_SCHEMA = pl.Schema(
    {f"{name}_by_atom": pl.List(pl.Float64) for name in _DENSITY_NAMES}
    | {"explained_column": pl.String(), "group_effects": pl.List(_GROUP_EFFECT)}
)
# An acyclic single bond from a ring atom or an olefinic carbon to a heavy atom.
_SUBSTITUENT_BOND = Chem.MolFromSmarts("[R,$([#6]=[#6])]-!@[!#1]")


def add_explanations(
    predictions: pl.DataFrame, column: str, predict: Callable[[pl.DataFrame], pl.DataFrame], worker_count: int | None
) -> pl.DataFrame:
    """Return `predictions` with the explanation of `column` for each row.

    `homo_by_atom`, `lumo_by_atom`, `hole_by_atom` and `electron_by_atom` are GFN2's weights on the atoms of
    `Chem.MolFromSmiles(standard_smiles)`. `group_effects` has the prediction minus the prediction with hydrogen instead
    of each substituent, in descending order of magnitude. A row that cannot be explained keeps its prediction, and its
    `note` gives the cause.

    Args:
        predictions: A result table of `ocnet.predict`.
        column: One of its predicted columns.
        predict: Runs the same models on a table with the columns `smiles` and, if there is one, `solvent`.
        worker_count: The number of processes for GFN2. Default: one for each core.

    Raises:
        InputError: `column` is not a predicted column.
    """
    choices = [name for name in predictions.columns if {f"{name}_lo", f"{name}_hi"} <= set(predictions.columns)]
    if column not in choices:
        raise InputError(f"`explain` must be one of {', '.join(choices)}; got {column!r}.")
    rows = predictions.to_dicts()
    indices = [index for index, row in enumerate(rows) if row[column] is not None]
    explanations: list[dict] = [{} for _ in rows]
    notes, substituents = predictions["note"].to_list(), []
    with WorkerPool(worker_count) as pool:
        structures = [rows[index]["standard_smiles"] for index in indices]
        for index, result in zip(
            indices, pool.map(_describe_structure, structures, _ORBITAL_SETTINGS.timeout_s), strict=True
        ):
            if isinstance(result, Failure):
                notes[index] = "; ".join(filter(None, [notes[index], f"not explained: {result.reason}"]))
            else:
                explanations[index] = result[0] | {"explained_column": column}
                substituents += [(index, *substituent) for substituent in result[1]]

    effects = defaultdict(list)
    if substituents:
        conditions = predictions.select(pl.col("^solvent$"), smiles="standard_smiles")[
            [index for index, *_ in substituents]
        ]
        analogs = predict(conditions.with_columns(smiles=pl.Series([remainder for *_, remainder in substituents])))
        for (index, group, atoms, _), (value, in_domain) in zip(
            substituents, analogs[column, "in_domain"].rows(), strict=True
        ):
            if value is not None:
                effect, in_domain = round(rows[index][column] - value, 10), rows[index]["in_domain"] and in_domain
                effects[index].append({"group": group, "atom_indices": atoms, "effect": effect, "in_domain": in_domain})
    for index, explanation in enumerate(explanations):
        if explanation:
            explanation["group_effects"] = sorted(effects[index], key=lambda group: -abs(group["effect"]))
    return predictions.with_columns(pl.Series("note", notes, pl.String), *pl.DataFrame(explanations, _SCHEMA))


def list_substituents(structure: Chem.Mol) -> list[tuple[str, list[int], str]]:
    """Return each substituent of `structure`: its SMILES, its atom indices, and the SMILES with hydrogen instead.

    A substituent is the smaller side of an acyclic single bond at a ring or a C=C bond. It contains no charge that the
    remainder would have to balance.
    """
    substituents = {}
    for core_atom, group_atom in structure.GetSubstructMatches(_SUBSTITUENT_BOND, uniquify=False):
        bond_index = structure.GetBondBetweenAtoms(core_atom, group_atom).GetIdx()
        mapping: list[tuple[int, ...]] = []
        parts = Chem.GetMolFrags(
            Chem.FragmentOnBonds(structure, [bond_index], dummyLabels=[(0, 0)]),
            asMols=True,
            fragsMolAtomMapping=mapping,
        )
        group_index = int(group_atom in mapping[1])
        group, remainder = parts[group_index], Chem.RWMol(parts[1 - group_index])
        if group.GetNumAtoms() > remainder.GetNumAtoms() or Chem.GetFormalCharge(group):
            continue
        next(atom for atom in remainder.GetAtoms() if atom.GetAtomicNum() == 0).SetAtomicNum(1)
        indices = tuple(index for index in mapping[group_index] if index < structure.GetNumAtoms())
        substituents[indices] = Chem.MolToSmiles(group), list(indices), Chem.MolToSmiles(Chem.RemoveAllHs(remainder))
    return list(substituents.values())


def _describe_structure(standard_smiles: str) -> tuple[dict[str, list[float]], list[tuple[str, list[int], str]]]:
    """Return the weight columns and the substituents. An implicit hydrogen's weight goes to its neighbor."""
    structure = Chem.MolFromSmiles(standard_smiles)
    if "*" in standard_smiles or len(Chem.GetMolFrags(structure)) > 1:
        raise ItemError("unsupported", "only a single molecule can be explained, not a polymer or several components")
    molecule = Molecule(standard_smiles)
    properties = label(molecule, _ORBITAL_SETTINGS).atom_properties
    owners = [
        atom.GetIdx() if atom.GetIdx() < structure.GetNumAtoms() else atom.GetNeighbors()[0].GetIdx()
        for atom in molecule.graph.GetAtoms()
    ]
    weights = {
        f"{name}_by_atom": np.bincount(owners, properties[f"{name}_weight"]).round(4).tolist()
        for name in _DENSITY_NAMES
    }
    return weights, list_substituents(structure)
