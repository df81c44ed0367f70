"""Numbers and missing values in cells. A cell that is not exactly one number is reported, never guessed."""

from typing import Literal

import polars as pl

# `grouped` means that a number also has a thousands separator, as in `1,050.25`.
DecimalMark = Literal[".", ",", "grouped"]

MISSING_MARKERS = frozenset({
    "", "nan", "na", "n/a", "#n/a", "#na", "<na>", "n.a.", "n.a", "nd", "n.d.", "n.d", "n/d", "null", "none", r"\n",
    "?", "-", "--", "---", "–", "—", "−",
})  # fmt: skip
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?%?$"
_SCIENTIFIC = r"\s*[x×*·]\s*10\s*(?:\^|\*\*)\(?([+-]?[0-9]+)\)?$"
# Each pattern matches only numbers whose marks have one possible meaning.
_WITH_DECIMAL_POINT = (
    r"^[+-]?([0-9]*\.[0-9]+(e[+-]?[0-9]+)?|[0-9]{1,3}(,[0-9]{3})+\.[0-9]+|[0-9]{1,3}(,[0-9]{3}){2,})%?$"
)
_WITH_DECIMAL_COMMA = (
    r"^[+-]?([0-9]*,[0-9]+(e[+-]?[0-9]+)?|[0-9]{1,3}(\.[0-9]{3})+,[0-9]+|[0-9]{1,3}(\.[0-9]{3}){2,})%?$"
)
_WITH_GROUPS = r"^[+-]?[0-9]{1,3}([.,][0-9]{3})+[.,][0-9]+%?$"
# `1 050,25`. Plain spaces need a decimal mark, since `450 470` can be two numbers.
_WITH_SPACED_GROUPS = r"^[+-]?[0-9]{1,3}((\s[0-9]{3})+[.,][0-9]+|(['’\u00a0\u202f\u2009][0-9]{3})+([.,][0-9]+)?)%?$"
# `1,234` and `1.234`: the mark is a thousands separator or a decimal mark.
_WITH_AMBIGUOUS_MARK = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}%?$"
_ALTERNATIVES = r"^[+-]?[0-9]+\.[0-9]{3}%? or [+-]?[0-9]+%?$"
_MAX_QUOTED_LENGTH = 40


def parse_texts(cells: pl.Series) -> pl.Series:
    """Return `cells` as stripped strings, with null for each missing-value marker such as `NaN`, `n/a` or `-`."""
    texts = _cast_to_string(cells).str.strip_chars()
    return pl.select(pl.when(~texts.str.to_lowercase().is_in(list(MISSING_MARKERS))).then(texts).alias(cells.name))[
        :, 0
    ]


def is_percent_cell(cells: pl.Series) -> pl.Series:
    """Return whether each of `cells` ends in `%`."""
    return _cast_to_string(cells).str.contains(r"%\s*$").fill_null(False)


def parse_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parse a column of numbers. `78%` gives 78; see `is_percent_cell`.

    Args:
        cells: The column, preferably from `InputBatch.get_number_cells`, which applies the decimal convention of the
            whole file. Otherwise only these cells decide the meaning of `1,234`.

    Returns:
        Each cell's value, which is null if the cell is missing or invalid, and its error message or null.
    """
    texts = normalize_numbers(cells, find_decimal_marks(cells), set())
    compact = texts.fill_null("")
    values = compact.str.strip_suffix("%").cast(pl.Float64, strict=False)
    is_valid = compact.str.contains(_NUMBER) & values.is_finite().fill_null(False)
    quoted = pl.lit(f"{cells.name} '") + pl.lit(texts.str.slice(0, _MAX_QUOTED_LENGTH)) + pl.lit("'")
    parsed = pl.select(
        value=pl.when(is_valid).then(values),
        error=pl.when(compact.str.contains(_ALTERNATIVES))
        .then(quoted + " is ambiguous: its mark could be a thousands separator or a decimal mark")
        .when(~is_valid & texts.is_not_null())
        .then(quoted + " is not a plain number"),
    )
    return parsed["value"].alias(cells.name), parsed["error"].alias("problem")


def has_ambiguous_marks(cells: pl.Series) -> bool:
    """Return whether any of `cells` is text such as `1,234` or `1.234`."""
    return not cells.dtype.is_numeric() and _compact_numbers(cells).str.contains(_WITH_AMBIGUOUS_MARK).any()


def find_decimal_marks(cells: pl.Series) -> set[DecimalMark]:
    """Return the decimal marks that the unambiguous numbers in `cells` use."""
    texts = _compact_numbers(cells)
    texts = texts.filter(~texts.str.contains(_WITH_AMBIGUOUS_MARK))
    patterns: dict[DecimalMark, str] = {".": _WITH_DECIMAL_POINT, ",": _WITH_DECIMAL_COMMA, "grouped": _WITH_GROUPS}
    return {mark for mark, pattern in patterns.items() if texts.str.contains(pattern).any()}


def normalize_numbers(cells: pl.Series, column_marks: set[DecimalMark], file_marks: set[DecimalMark]) -> pl.Series:
    """Rewrite the numbers in `cells` with a decimal point and no thousands separator. Other text is unchanged.

    Args:
        cells: The column.
        column_marks: The decimal marks of the whole column.
        file_marks: The decimal marks of the whole file, which apply if the column has none.

    Returns:
        Strings, with null for a missing value. A number that stays ambiguous becomes `1.234 or 1234`.
    """
    marks, is_grouped = (column_marks or file_marks) - {"grouped"}, "grouped" in column_marks
    text = pl.col("text")
    as_decimal, as_grouped = text.str.replace(",", ".", literal=True), text.str.replace_all("[.,]", "")
    alternatives = as_decimal + " or " + as_grouped
    # A thousands separator needs more evidence than a decimal point in this column, where `1,234` is as likely a typo.
    has_grouping_comma = marks == {"."} and (is_grouped or not column_marks)
    ambiguous_comma = as_decimal if marks == {","} else as_grouped if has_grouping_comma else alternatives
    ambiguous_point = (as_grouped if is_grouped else alternatives) if marks == {","} else text
    normalized = (
        pl.when(text.str.contains(_WITH_AMBIGUOUS_MARK))
        .then(pl.when(text.str.contains(",", literal=True)).then(ambiguous_comma).otherwise(ambiguous_point))
        .when(text.str.contains(_WITH_DECIMAL_POINT))
        .then(text.str.replace_all(",", "", literal=True))
        .when(text.str.contains(_WITH_DECIMAL_COMMA))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(text.str.contains(_WITH_SPACED_GROUPS))
        .then(as_decimal.str.replace_all(r"[\s'’]", ""))
        .when(text.str.contains(_NUMBER))
        .then(text)
        .otherwise("original")
    )
    frame = pl.DataFrame({"text": _compact_numbers(cells), "original": parse_texts(cells)})
    return frame.select(normalized.alias(cells.name)).to_series()


def _compact_numbers(cells: pl.Series) -> pl.Series:
    texts = _cast_to_string(cells).fill_null("").str.strip_chars().str.to_lowercase()
    texts = texts.str.replace_all("[−–]", "-").str.replace(r"\s+%$", "%").str.replace(r"^'([+-])", "${1}")
    return texts.str.replace(_SCIENTIFIC, "e${1}")


def _cast_to_string(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return cells.cast(pl.String)
