"""Building blocks as SMILES templates. Generation is fast because it joins text and parses only the result."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from rdkit import Chem

from ocnet.chem.metals import METAL
from ocnet.chem.standardization.complexes import bind_ligands
from ocnet.chem.standardization.resonance import find_best_resonance_forms

HYDROGEN = "[H]"
LINK, CHAIN, SUBSTITUENT = 0, 1, 2  # the kinds of site, written *, [*:1] and [*:2]

_TOKEN = re.compile(r"\[[^\]]*\]|%\(\d+\)|%\d\d|Cl|Br|.")
_LABELS = [f"%({label})" for label in range(1, 2000)]


class SmilesWriter:
    """The random generator and the ring-closure labels of one molecule under construction."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.needs_standardization = False
        self._used_label_count = 0

    def allocate_labels(self, count: int) -> list[str]:
        """Return `count` ring-closure labels that are not yet used in the molecule."""
        self._used_label_count += count
        return _LABELS[self._used_label_count - count : self._used_label_count]


@dataclass(frozen=True)
class SmilesTemplate:
    """The SMILES of a building block, with format fields for its ring-closure labels and its slots."""

    text: str  # a format string: ring labels come first, then the slots
    label_count: int
    needs_standardization: bool

    def fill(self, writer: SmilesWriter, slots: Sequence[str]) -> str:
        """Return the SMILES with new ring-closure labels from `writer` and the texts `slots`."""
        writer.needs_standardization |= self.needs_standardization
        return self.text.format(*writer.allocate_labels(self.label_count), *slots)


def tokenize_smiles(smiles: str) -> tuple[list[str], int]:
    """Return the tokens of `smiles`, with each ring-closure label replaced by a format field, and the field count."""
    fields: dict[str, int] = {}
    tokens = [
        f"{{{fields.setdefault(token, len(fields))}}}" if token[0] == "%" or token.isdigit() else token
        for token in _TOKEN.findall(smiles)
    ]
    return tokens, len(fields)


def is_atom(token: str) -> bool:
    """Return whether the SMILES `token` is an atom."""
    return token[0] in "[*" or token[0].isalpha()


def replace_sites_with_slots(smiles: str) -> tuple[str, int, list[int]]:
    """Return the template text of `smiles`, its ring-closure label count, and the kind of each site."""
    tokens, label_count = tokenize_smiles(smiles)
    site_kinds = []
    for index, token in enumerate(tokens):
        if "*" in token:
            site_kinds.append(int(token.strip("[]*:") or LINK))
            tokens[index] = f"{{{label_count + len(site_kinds) - 1}}}"
    return "".join(tokens), label_count, site_kinds


def needs_standardization(smiles: str) -> bool:
    """Return whether a molecule that contains the building block `smiles` can differ from its standard form.

    It can if the block is not in its best resonance form, or if its substituents determine which form is best.
    """
    if "+" not in smiles and "-]" not in smiles and "Ir" not in smiles:
        return False
    masses = itertools.count(12)
    capped = Chem.CanonSmiles(re.sub(r"\[\*:\d\]|\*", lambda _: f"[{next(masses)}CH3]", smiles))
    structure = Chem.MolFromSmiles(capped)
    forms = find_best_resonance_forms(bind_ligands(structure) if structure.HasSubstructMatch(METAL) else structure)
    return [Chem.MolToSmiles(form) for form in forms] != [capped]
