"""Header matching: the structure column, the solvent column, published names and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ocnet.errors import InputError

# In order of priority: beside "SMILES", a column called "Molecule" holds names.
_SMILES_PATTERNS = (
    "smiles", "isomericsmiles", "canonicalsmiles", "smi", "smile", ".*smiles.*", "chromophore", "structure",
    "molecule", "mol", "material",
)  # fmt: skip
_SOLVENT_PATTERNS = (
    "(smiles(of)?solv(ent)?|solv(ent)?smi(les)?)",
    "(nameof|measurement)?solv(ents?)?(names?|used|abbr|abbreviation)?",
    "solvent(or)?(host|matrix|medium)|(host|matrix|medium)(or)?solvent|medium",
)
_LIGAND_NAMES = ("l1", "l2", "l3")
# The headers of Deep4Chem and PhosIrDB, without punctuation.
_PUBLISHED_NAMES = {
    "absorptionmaxnm": "absorption_nm",
    "emissionmaxnm": "emission_nm",
    "maxwavelengthnm": "emission_nm",
    "quantumyield": "plqy",
    "emifwhmnm": "fwhm_nm",
    "solventsmiles": "solvent",
}
_UNIT_PATTERNS = {
    "%": "%|percent|percentage|pct",
    "fraction": "fraction|0-1",
    "nm": "nm",
    "um": "[uμ]m",
    "angstrom": "å|angstroms?",
    "mev": "mev",
    "ev": "ev",
    "cm-1": r"cm[\s_^]*\{?-?1\}?|1\s*/\s*cm|per[\s_]cm",
    "hartree": "hartrees?|ha|eh",
    "kcal/mol": r"kcal[\s_/·]*(?:per[\s_])?mol(?:\^?-1)?",
    "kj/mol": r"kj[\s_/·]*(?:per[\s_])?mol(?:\^?-1)?",
    "ps": "ps",
    "ns": "ns",
    "us": "[uμ]s",
    "ms": "ms",
}
_MAX_HEADER_LENGTH = 200
_MAX_QUOTED_LENGTH = 60


def normalize_column_name(header: str) -> str:
    """Return `header` in snake case, or OCNet's name for a published one: `Absorption max (nm)` is `absorption_nm`."""
    return _PUBLISHED_NAMES.get(_strip_punctuation(header)) or _to_snake_case(header)


def split_header_unit(header: str) -> tuple[str, str | None]:
    """Split `header` into its stem in snake case and its unit, or None: `PLQY (%)` gives `("plqy", "%")`.

    The unit is in brackets or at the end, as in `Emission [eV]`, `Emission / nm` and `homo_ev`; `%` may be anywhere.
    It is one of `%`, `fraction`, `nm`, `um`, `angstrom`, `mev`, `ev`, `cm-1`, `hartree`, `kcal/mol`, `kj/mol`, `ps`,
    `ns`, `us` and `ms`. Any other unit stays in the stem.
    """
    text = unicodedata.normalize("NFKC", header[:_MAX_HEADER_LENGTH]).casefold().replace("−", "-").strip()
    for template in (r"[(\[{]\s*(?:in\s+)?(?:UNIT)\s*[)\]}]", r"[\s_/,.](?:in[\s_]+)?(?:UNIT)$"):
        for unit, pattern in _UNIT_PATTERNS.items():
            if match := re.search(template.replace("UNIT", pattern), text):
                return _to_snake_case(f"{text[: match.start()]} {text[match.end() :]}"), unit
    return _to_snake_case(text), "%" if re.search(r"(?<![\d\s])\s*%|^%", text) else None


def find_matching_columns(name: str, headers: Sequence[str]) -> list[str]:
    """Return the header that equals `name`, or else all `headers` that match it.

    Matching ignores case and punctuation, and covers published names and the usual variants of `solvent`.
    """
    if name in headers:
        return [name]
    key = _strip_punctuation(normalize_column_name(name))
    matches = [header for header in headers if key and _strip_punctuation(normalize_column_name(header)) == key]
    return matches or (_find_first_matches(_SOLVENT_PATTERNS, headers) if key == "solvent" else [])


def find_smiles_columns(headers: Sequence[str], smiles_column: str | None) -> list[str]:
    """Return the `headers` that match `smiles_column`, or without it, the equally likely SMILES columns."""
    if smiles_column:
        return find_matching_columns(smiles_column, headers)
    return _find_first_matches(_SMILES_PATTERNS, [header for header in headers if "solv" not in header.casefold()])


def find_ligand_columns(headers: Sequence[str]) -> list[str]:
    """Return the `headers` of the three ligands of an iridium complex, or an empty list."""
    matches = [header for name in _LIGAND_NAMES for header in find_matching_columns(name, headers)]
    return matches if len(matches) == len(_LIGAND_NAMES) else []


def select_structure_columns(source_name: str, headers: Sequence[str], smiles_column: str | None) -> list[str]:
    """Return the one SMILES column among `headers`, or the three ligand columns.

    Raises:
        InputError: The source `source_name` has no or several candidates, or none that matches `smiles_column`.
    """
    candidates = find_smiles_columns(headers, smiles_column)
    if len(candidates) == 1:
        return candidates
    if candidates:
        names = format_column_names(candidates)
        raise InputError(f"{source_name} has several SMILES columns ({names}). Set `smiles_column` to one of them.")
    if not smiles_column and (ligand_columns := find_ligand_columns(headers)):
        return ligand_columns
    expected = f"column {smiles_column!r}" if smiles_column else "SMILES column"
    raise InputError(f"{source_name} has no {expected} (found: {format_column_names(headers)}). Set `smiles_column`.")


def format_column_names(headers: Sequence[str], max_count: int = 30) -> str:
    """Join the first `max_count` of `headers` for an error message."""
    suffix = ", …" if len(headers) > max_count else ""
    return ", ".join(header[:_MAX_QUOTED_LENGTH] for header in headers[:max_count]) + suffix


def deduplicate_column_names(headers: Sequence[str]) -> list[str]:
    """Return distinct names for `headers`: a blank one becomes `column_N`, and a repeat gets a numeric suffix."""
    names: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for position, header in enumerate(headers, 1):
        name = stem = header.strip() or f"column_{position}"
        while name in names:
            counts[stem] += 1
            name = f"{stem}_{counts[stem] + 1}"
        names[name] = None
    return list(names)


def _find_first_matches(patterns: Sequence[str], headers: Sequence[str]) -> list[str]:
    keys = [(header, _strip_punctuation(header)) for header in headers if 0 < len(header) <= _MAX_HEADER_LENGTH]
    for pattern in map(re.compile, patterns):
        if matches := [header for header, key in keys if pattern.fullmatch(key)]:
            return matches
    return []


def _to_snake_case(header: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", header.casefold()))


def _strip_punctuation(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())
