"""The shipped tables of named substances, and the matching of names that users type."""

import csv
import re
import unicodedata
from pathlib import Path

_DATA_DIRECTORY = Path(__file__).with_name("data")
_GREEK_LETTERS = str.maketrans({"α": "alpha", "β": "beta", "γ": "gamma", "ν": "nu"})
_IGNORED_CHARACTERS = re.compile(r"[\s_,'’′()\[\]\-\u00ad\u2010-\u2015\u2212]")
_CHAIN_OF_CAPITALS = re.compile(r"(?:Cl|Br|[BCNOPSFI-])+")
# B or P, or an F or I that is not the end of a chain on carbon.
_IMPLAUSIBLE_CHAIN = re.compile(r"B(?!r)|P|[^C][FI]|[FI](?!C(?!l)|$)|.[FI].|^[FI]$")


def read_name_table(file_name: str) -> dict[str, dict[str, str]]:
    """Return the rows of the shipped table `file_name`, keyed by the normalized form of each name and alias."""
    with (_DATA_DIRECTORY / file_name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {normalize_name(name): row for row in rows for name in (row["name"], *row["aliases"].split(";")) if name}


def normalize_name(name: str) -> str:
    """Return `name` without case, spaces, hyphens, commas, primes and brackets, and with subscripts as plain digits."""
    return _IGNORED_CHARACTERS.sub("", unicodedata.normalize("NFKC", name).casefold().translate(_GREEK_LETTERS))


def is_acronym(text: str) -> bool:
    """Return whether `text`, such as `CPB` or `INIC`, is an acronym that is a valid SMILES only by coincidence."""
    return bool(_CHAIN_OF_CAPITALS.fullmatch(text) and _IMPLAUSIBLE_CHAIN.search(text.replace("-", "")))
