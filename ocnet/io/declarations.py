"""What a row declares about its structure, in its columns or fields: charge, multiplicity, formula, polymer flag."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from rdkit import Chem

from ocnet.errors import ItemError
from ocnet.io.columns import normalize_column_name
from ocnet.io.numbers import MISSING_MARKERS

Composition = Counter[int]  # the atom count of each atomic number

ATOMIC_NUMBERS = {Chem.GetPeriodicTable().GetElementSymbol(number): number for number in range(1, 119)} | {"D": 1}

_FIELD_PATTERNS = {
    "charge": "((tot|total|net|formal|mol|molecular|molecule|system|pubchemtotal))?(charge|chrg|chg)",
    "multiplicity": "(spin|molecular)?(mult|multi|multiplicity)",
    "unpaired": "uhf|n?unpaired(electrons)?",
    "spin": "spin",
    "formula": "(mol|molecular|chemical|sum|pubchemmolecular)?formula",
    "is_polymer": "ispolymer",
}
_MULTIPLICITY_NAMES = {"singlet": 1, "doublet": 2, "triplet": 3, "quartet": 4, "quintet": 5}
_TRUE_VALUES = ("true", "t", "yes", "y", "x", "1", "1.0")
_FALSE_VALUES = ("false", "f", "no", "n", "0", "0.0")
_INTEGER = re.compile(r"([+-]?)([0-9]{1,2})(?:[.,]0*)?([+-]?)")
_FORMULA = re.compile(r"((?:[A-Z][a-z]?[0-9]{0,4})+)(?:[+-][0-9]?)?")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789", " ")


@dataclass(frozen=True, slots=True)
class Declarations:
    """The declared properties of a structure. A default means that the file says nothing."""

    charge: int | None = None
    multiplicity: int = 1
    formula: str = ""
    is_polymer: bool = False

    @classmethod
    def from_fields(cls, fields: Mapping[str, object]) -> Self:
        """Read the declarations in `fields`, which are cells by column name. Other columns are ignored.

        Raises:
            ItemError: Two charges disagree, or `is_polymer` is not a Boolean.
        """
        charges, multiplicity, formula, is_polymer = set(), 1, "", False
        for name, cell in fields.items():
            if not (kind := classify_field(name)) or (text := str(cell).strip()).lower() in MISSING_MARKERS:
                continue
            number = parse_integer(text)
            match kind:
                case "charge" if number is not None:
                    charges.add(number)
                case "multiplicity":
                    multiplicity = max(multiplicity, number or _MULTIPLICITY_NAMES.get(text.lower(), 1))
                case "unpaired":
                    multiplicity = max(multiplicity, (number or 0) + 1)
                case "spin":  # 2S or 2S + 1, by program. A doublet is detected from its electron count.
                    multiplicity = max(multiplicity, number or _MULTIPLICITY_NAMES.get(text.lower(), 1))
                case "formula" if _parse_formula(text):
                    formula = text
                case "is_polymer" if text.lower() not in _FALSE_VALUES:
                    if text.lower() not in _TRUE_VALUES:
                        raise ItemError("input", f"{name} must be true or false; got {text[:40]!r}")
                    is_polymer = True
        if len(charges) > 1:
            raise ItemError("input", f"the row declares different charges: {', '.join(map(str, sorted(charges)))}")
        return cls(charges.pop() if charges else None, multiplicity, formula, is_polymer)

    def validate_supported(self) -> None:
        """Raise `ItemError` for a polymer or an open-shell state."""
        if self.is_polymer:
            raise ItemError("unsupported", "is_polymer is true: a polymer is not computed as its repeat unit")
        if self.multiplicity > 1:
            reason = f"open-shell: the file declares multiplicity {self.multiplicity}, and only singlets are supported"
            raise ItemError("unsupported", reason)

    def validate_charge(self, charges: Iterable[int]) -> None:
        """Raise `ItemError` unless the declared charge is one of `charges`: those of the structure's readings."""
        if self.charge is not None and self.charge not in (charges := list(charges)):
            raise ItemError("input", f"the file declares charge {self.charge}, but the structure has {charges[0]}")

    def validate_formula(self, compositions: Iterable[Composition]) -> None:
        """Raise `ItemError` unless the declared formula is one of `compositions`: those of the structure's readings."""
        if self.formula and _parse_formula(self.formula) not in (compositions := list(compositions)):
            actual = format_formula(compositions[0])
            raise ItemError("input", f"the file declares the formula {self.formula}, but the structure is {actual}")


NO_DECLARATIONS = Declarations()


@lru_cache(maxsize=32_768)
def classify_field(name: str) -> str | None:
    """Return the kind of declaration in the column `name`, such as `charge`, or None."""
    key = normalize_column_name(name).replace("_", "")
    return next((kind for kind, pattern in _FIELD_PATTERNS.items() if re.fullmatch(pattern, key)), None)


def parse_integer(text: str) -> int | None:
    """Return the small integer in `text`, such as `2`, `+2`, `2+` or `2.0`, or None."""
    match = _INTEGER.fullmatch(text.strip().replace("−", "-"))
    return int((match[1] or match[3]) + match[2]) if match else None


def count_elements(structure: Chem.Mol) -> Composition:
    """Return the composition of `structure`, including implicit hydrogens."""
    structure.UpdatePropertyCache(strict=False)
    atoms = list(structure.GetAtoms())
    return Counter(atom.GetAtomicNum() for atom in atoms) + Counter({1: sum(atom.GetTotalNumHs() for atom in atoms)})


def format_formula(composition: Composition) -> str:
    """Return the Hill formula of `composition`."""
    counts = {Chem.GetPeriodicTable().GetElementSymbol(number): count for number, count in composition.items()}
    symbols = sorted(counts, key=lambda symbol: (symbol != "C", symbol != "H", symbol))
    return "".join(symbol + (str(counts[symbol]) if counts[symbol] > 1 else "") for symbol in symbols)


def _parse_formula(text: str) -> Composition | None:
    """Return None for anything but a plain sum formula with carbon: a `formula` column can also hold labels."""
    match = _FORMULA.fullmatch(text.translate(_SUBSCRIPTS)) if len(text) < 100 else None
    terms = re.findall(r"([A-Z][a-z]?)([0-9]*)", match[1]) if match else []
    if not any(count for _, count in terms) or any(symbol not in ATOMIC_NUMBERS for symbol, _ in terms):
        return None
    composition: Composition = Counter()
    for symbol, count in terms:
        composition[ATOMIC_NUMBERS[symbol]] += int(count or 1)
    return +composition if composition[6] else None
