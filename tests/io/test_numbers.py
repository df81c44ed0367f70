import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocnet.io.numbers import is_percent_cell, parse_numbers, parse_texts
from ocnet.io.table import read_table


@pytest.mark.parametrize(
    ("cells", "expected_values", "expected_error_indices"),
    [
        ([" 1.5", "−2e-1", "NaN", "n/a", None], [1.5, -0.2, None, None, None], []),
        (["<0.01", "450 (sh)", "1.2.3", "inf", "1e999", "3"], [None] * 5 + [3], [0, 1, 2, 3, 4]),
        (["0,5", "1,234", "1.234"], [0.5, 1.234, None], [2]),
        (["0.5", "1,234", "1.234"], [0.5, None, 1.234], [1]),
        (["1,050.25", "1.050,25", "1 050,25", "450 470", "10²"], [1050.25] * 3 + [None] * 2, [3, 4]),
        (["1,050.25", "45,000"], [1050.25, 45000], []),
        (["1.050,25", "45.000"], [1050.25, 45000], []),
        (["950", "1,234"], [950, None], [1]),
        (["1,234,567", "12'500", "12\u202f500", "3.2 x 10^-4"], [1234567, 12500, 12500, 3.2e-4], []),
        (["78%", "4,5 %", "%"], [78, 4.5, None], [2]),
    ],
)
def test_parse_numbers_reads_or_reports(cells, expected_values, expected_error_indices):
    values, errors = parse_numbers(pl.Series("yield", cells))
    assert values.to_list() == expected_values
    assert errors.is_not_null().arg_true().to_list() == expected_error_indices


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=8), st.sampled_from(".,"))
def test_parse_numbers_round_trips_floats(numbers, mark):
    numbers = [0.5, *numbers]
    values, errors = parse_numbers(pl.Series("x", [repr(number).replace(".", mark) for number in numbers]))
    assert (values.to_list(), errors.count()) == (numbers, 0)


@given(st.lists(st.text("0123456789.,-+e% x", min_size=3, max_size=8), min_size=1, max_size=8))
def test_parse_numbers_never_drops_cell_silently(cells):
    values, errors = parse_numbers(pl.Series("x", cells))
    for text, value, error in zip(parse_texts(pl.Series(cells)), values, errors, strict=True):
        assert (value is not None) + (error is not None) == (text is not None)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("smiles;x\nC;2,950\nN;3,125\n", 2.95),
        ("smiles;x\nC;2.950\nN;3.125\n", 2.95),
        ("smiles\tx\ty\nC\t2,950\t1\nN\t3,125\t0,4\n", 2.95),
        ("smiles\tx\ty\nC\t2,950\t1\nN\t3,125\t0.4\n", 2950),
        ("smiles\tx\nC\t2,950\nN\t3,1\n", 2.95),
        ("smiles\tx\nC\t2,950\nN\t3,125\n", None),
        ("smiles;x;y\nC;2.950;1\nN;3.125;0,4\n", None),
    ],
)
def test_get_number_cells_applies_convention_of_whole_file(tmp_path, content, expected):
    (tmp_path / "a.csv").write_text(content)
    first_row = next(read_table(tmp_path / "a.csv").iter_batches(1))
    values, errors = parse_numbers(first_row.get_number_cells("x"))
    assert values[0] == expected
    assert ("'2.950 or 2950' is ambiguous" in errors[0]) if expected is None else errors[0] is None


def test_parse_texts_nulls_missing_markers():
    assert parse_texts(pl.Series([" THF ", "NaN", "-", "N/A", "", None])).to_list() == ["THF", *[None] * 5]


def test_is_percent_cell_marks_percent_sign():
    assert is_percent_cell(pl.Series(["78 % ", "0.78", None])).to_list() == [True, False, False]
