"""Parsing of the CSV lists of building blocks, and weighted sampling from them."""

import csv
import io
import math
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from random import Random

from rdkit import Chem, rdBase

from ocnet.errors import InputError, ItemError

_COLUMNS = ("role", "weight", "smiles")


class SampleRejectedError(Exception):
    """The current sample violates a constraint; the caller draws another."""


class WeightedSampler[Item]:
    """Items that are sampled with probability proportional to their weights."""

    def __init__(self, weighted_items: Sequence[tuple[Item, float]]) -> None:
        self.weighted_items = list(weighted_items)
        self._cumulative_weights = list(accumulate(weight for _, weight in weighted_items))

    def __len__(self) -> int:
        return len(self.weighted_items)

    def __add__(self, other: WeightedSampler[Item]) -> WeightedSampler[Item]:
        return WeightedSampler(self.weighted_items + other.weighted_items)

    def filter(self, predicate: Callable[[Item], bool]) -> WeightedSampler[Item]:
        """Return a sampler of the items that satisfy `predicate`."""
        return WeightedSampler([(item, weight) for item, weight in self.weighted_items if predicate(item)])

    def sample(self, rng: Random) -> Item:
        """Draw one item with `rng`. Raises SampleRejectedError if there is none."""
        if not self.weighted_items:
            raise SampleRejectedError
        return self.weighted_items[bisect(self._cumulative_weights, rng.random() * self._cumulative_weights[-1])][0]


def parse_building_blocks[Item](
    name: str, text: str, roles: Sequence[str], build_item: Callable[[Chem.Mol, str], Item]
) -> dict[str, WeightedSampler[Item]]:
    """Parse a list of building blocks, and return a sampler for each role.

    Args:
        name: The list's name, for error messages.
        text: The CSV text.
        roles: The valid values of the `role` column.
        build_item: Converts a row's structure and role to an item, or raises ValueError.

    Raises:
        InputError: If a column is missing or a row is invalid.
    """
    rows = csv.DictReader(io.StringIO(text), restval="")
    if missing := [column for column in _COLUMNS if column not in (rows.fieldnames or ())]:
        raise InputError(f"The {name} list has no column {missing[0]}; it needs {', '.join(_COLUMNS)}.")
    items: dict[str, list[tuple[Item, float]]] = {role: [] for role in roles}
    for row in rows:
        role, weight, smiles = (row[column].strip() for column in _COLUMNS)
        try:
            if role not in roles:
                raise ValueError(f"the role {role!r} is not one of {', '.join(roles)}")
            if not 0 < float(weight) < math.inf:
                raise ValueError(f"the weight must be positive and finite; got {weight}")
            with rdBase.BlockLogs():
                items[role].append((build_item(_parse_building_block(smiles), role), float(weight)))
        except (ValueError, ItemError) as error:
            raise InputError(f"The {name} list, line {rows.line_num}: {error}.") from None
    return {role: WeightedSampler(weighted_items) for role, weighted_items in items.items()}


def _parse_building_block(smiles: str) -> Chem.Mol:
    structure = Chem.MolFromSmiles(smiles)
    if structure is None or len(Chem.GetMolFrags(structure)) != 1:
        raise ValueError(f"{smiles!r} is not the SMILES of one connected structure")
    for atom in structure.GetAtoms():
        if atom.GetNumRadicalElectrons():
            raise ValueError("the building block is a radical")
        if atom.GetAtomicNum() == 0 and [bond.GetBondType() for bond in atom.GetBonds()] != [Chem.BondType.SINGLE]:
            raise ValueError("each * must have one single bond")
    return structure
