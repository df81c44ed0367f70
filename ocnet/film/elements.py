"""Element symbols in atom labels and formulas."""

import re

import gemmi
import numpy as np

from ocnet.arrays import Array, IntArray
from ocnet.errors import ItemError

ELEMENTS = [gemmi.Element(number) for number in range(119)]
# In an upper-case label, other pairs of letters are an element and a suffix, as in HO1 or CA.
_TWO_LETTER_LABELS = {"AL", "BR", "CL", "GE", "IR", "LI", "PT", "SE", "SI", "ZN"}


def parse_element(type_symbol: str, label: str) -> int:
    """Return the atomic number of `type_symbol`, such as `O2-`, or if that is empty, of `label`, such as `Cl12`.

    Raises:
        ItemError: It names no element.
    """
    letters = match[1] if (match := re.match("[0-9]*([A-Za-z]{1,2})", type_symbol or label)) else "X"
    if not type_symbol and not letters.istitle() and letters.upper() not in _TWO_LETTER_LABELS:
        letters = letters[0]
    if not (number := gemmi.Element(letters).atomic_number):
        raise ItemError("input", f"atom {label[:20]!r} has no known element: got {(type_symbol or letters)[:20]!r}")
    return number


def count_elements(atomic_numbers: IntArray, weights: Array | None = None) -> Array:
    """Return the sum of `weights`, or the number of atoms, for each atomic number in `atomic_numbers`."""
    return np.bincount(atomic_numbers, weights, len(ELEMENTS)).astype(float)


def format_formula(counts: Array) -> str:
    """Return the Hill formula of `counts`, which is indexed by atomic number."""
    terms = {ELEMENTS[number].name: round(counts[number], 2) for number in np.flatnonzero(counts.round(2))}
    symbols = sorted(terms, key=lambda symbol: (symbol != "C", symbol != "H", symbol))
    return "".join(symbol + ("" if terms[symbol] == 1 else f"{terms[symbol]:g}") for symbol in symbols)
