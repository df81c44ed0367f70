"""The notations of a solvent mixture: `THF/water (1:9)`, `4:1 EtOH:MeOH v/v`, `10% DMSO in water`, `O:0.9;CO:0.1`."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from ocnet.errors import ItemError

Basis = Literal["volume", "mass", "mole"]
FindSolvent = Callable[[str], str | None]

_MAX_TEXT_LENGTH = 1000
_MAX_SEPARATOR_COUNT = 16
_NUMBER = r"\d{1,6}(?:\.\d{1,8})?"
_RATIO = rf"(?P<ratio>{_NUMBER}(?: ?[:/] ?{_NUMBER})+)"
_RATIO_PATTERNS = [
    re.compile(rf"(?P<names>.+?)(?: ?[(\[=,] ?| ){_RATIO}[ ,;%]*[)\]]?"),
    re.compile(rf"\(?{_RATIO}[ ,;]*\)? (?:of )?(?P<names>.+)"),
]
_STORED_COMPONENT = re.compile(rf"(\S+):({_NUMBER})")
_PERCENTAGE = re.compile(rf"({_NUMBER}) ?%(?: of)? ?(.+)|(.+?) \(?({_NUMBER}) ?%\)?")
_PERCENTAGE_SEPARATOR = re.compile(r" (?:in|with|containing|and) | ?[/+:;] ?|, | \((?=\d+(?:\.\d+)? ?% ?[^)])")
_AQUEOUS = re.compile(r"\b(?:aqueous|aq\.?) ", re.IGNORECASE)
_NAME_SEPARATOR = re.compile(r" ?[/:+–—-] ?| and |, | (?=in )")
_BASIS_WORDS: dict[Basis, str] = {
    "volume": r"v(?: ?[/:] ?v)+|vol(?:/vol)+|by vol(?:ume|\.)?|vol\.?",
    "mass": r"w(?: ?[/:] ?w)+|m/m|wt(?:/wt)+|by (?:weight|mass)|wt\.?",
    "mole": r"mol(?:/mol)+|molar(?: ratio)?|mole?",
}
_BASIS_PATTERNS = {
    basis: re.compile(rf"\( ?(?:{words}) ?\)|[,;]? ?(?<![a-z])(?:{words})(?![a-z])", re.IGNORECASE)
    for basis, words in _BASIS_WORDS.items()
}
_MIXTURE_WORD = re.compile(r" (?:mixtures?|mix)\b", re.IGNORECASE)


class MixtureText(NamedTuple):
    """The parsed components of a mixture, and their relative amounts."""

    components: list[str]
    amounts: list[float]
    basis: Basis


def parse_mixture(text: str, find_solvent: FindSolvent) -> MixtureText | None:
    """Parse `text` as a mixture, by volume unless it states another basis. Return None if it is no mixture.

    `find_solvent` maps a component's name or SMILES to the parsed solvent, or to None.

    Raises:
        ItemError: If the components are known, but the ratio is missing or does not match them.
    """
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    bare_text = _MIXTURE_WORD.sub("", " ".join(text.replace("∶", ":").replace("：", ":").split()))
    basis: Basis = "volume"
    for candidate, pattern in _BASIS_PATTERNS.items():
        if pattern.search(bare_text):
            basis, bare_text = candidate, " ".join(pattern.sub(" ", bare_text).split())
    stored = [_STORED_COMPONENT.fullmatch(part) for part in bare_text.split(";")]
    if len(stored) > 1 and all(stored):
        return _build_mixture([(match[1], float(match[2])) for match in stored if match], basis, find_solvent)
    for pattern in _RATIO_PATTERNS:
        if (match := pattern.fullmatch(bare_text)) and (components := _split_names(match["names"], find_solvent)):
            amounts = [float(number) for number in re.split("[:/]", match["ratio"])]
            if len(amounts) != len(components):
                reason = f"the solvent {text[:60]!r} has {len(components)} components and a ratio of {len(amounts)}"
                raise ItemError("input", reason)
            return MixtureText(components, amounts, basis)
    if "%" in bare_text and (mixture := _parse_percentages(bare_text, basis, find_solvent)):
        return mixture
    if len(_split_names(bare_text, find_solvent)) > 1:
        raise create_missing_ratio_error(text)
    return None


def create_missing_ratio_error(text: str) -> ItemError:
    """Return the error for the mixture `text`, which has no ratio."""
    return ItemError("input", f"the solvent {text[:60]!r} is a mixture without a ratio: write it as 'THF/water (1:9)'")


def _split_names(text: str, find_solvent: FindSolvent) -> list[str]:
    """Split `text` into known solvents, or return an empty list. Separators can also be part of a name."""
    text = text.strip(" ,")
    separators = list(_NAME_SEPARATOR.finditer(text))
    if len(separators) > _MAX_SEPARATOR_COUNT:
        return []
    starts = [0, *(separator.end() for separator in separators)]
    stops = [*(separator.start() for separator in separators), len(text)]
    # splits[i] is the split of the text before segment i. The first one found has the shortest last name.
    splits: dict[int, list[str]] = {0: []}
    for last, stop in enumerate(stops):
        for first in range(last, -1, -1):
            if first in splits and (solvent := find_solvent(text[starts[first] : stop])):
                splits[last + 1] = [*splits[first], solvent]
                break
    return splits.get(len(stops), [])


def _parse_percentages(text: str, basis: Basis, find_solvent: FindSolvent) -> MixtureText | None:
    """Parse a list of components in which all, or all but one, have a percentage."""
    if _AQUEOUS.search(text):
        text = _AQUEOUS.sub("", text) + " in water"
    named_amounts: list[tuple[str, float]] = []
    remainder_names = []
    for part in _PERCENTAGE_SEPARATOR.split(text):
        if match := _PERCENTAGE.fullmatch(part):
            named_amounts.append((match[2] or match[3], float(match[1] or match[4])))
        else:
            remainder_names.append(part)
    remainder = 100 - sum(amount for _, amount in named_amounts)
    if len(remainder_names) == 1 and named_amounts and remainder >= 0:
        named_amounts.append((remainder_names[0], remainder))
    elif remainder_names or abs(remainder) > 0.5:
        return None
    return _build_mixture(named_amounts, basis, find_solvent)


def _build_mixture(
    named_amounts: list[tuple[str, float]], basis: Basis, find_solvent: FindSolvent
) -> MixtureText | None:
    components = [solvent for name, _ in named_amounts if (solvent := find_solvent(name))]
    if len(components) < len(named_amounts):
        return None
    return MixtureText(components, [amount for _, amount in named_amounts], basis)
