import time
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ocnet.errors import InputError
from ocplatform.jobs.yaml_loader import parse_yaml, read_yaml


def build_alias_chain(template):
    return "k0: &k0 {a: 1}\n" + "".join(f"k{i}: &k{i} {template.replace('#', str(i - 1))}\n" for i in range(1, 13))


REJECTED_DOCUMENTS = {
    "alias_lists": (build_alias_chain(f"[{', '.join(['*k#'] * 9)}]"), "aliases are expanded"),
    "merge_keys": (build_alias_chain(f"{{<<: [{', '.join(['*k#'] * 9)}]}}"), "aliases are expanded"),
    "aliased_text": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 50}]", "aliases are expanded"),
    "recursive_alias": ("a: &a [*a]", "nested more than"),
    "deep_lists": ("[" * 100_000, "nested more than"),
    "deep_mappings": ("{a: " * 2000 + "}" * 2000, "nested more than"),
    "many_values": ("[" + "1," * 400_000 + "]", "more than 20,000 values"),
    "large_file": ("a: " + "x" * 2_000_000, "exceeds the limit"),
    "date": ("a: 2031-13-01", "(?s)not a valid timestamp.*line 1"),
    "time_zone": ("a: 2031-01-01 10:00:00 +99", "not a valid timestamp"),
    "huge_integer": ("a: " + "9" * 10_000, "not a valid int"),
    "huge_hexadecimal": ("a: 0x" + "f" * 10_000, "not a valid int"),
    "huge_sexagesimal": ("a: 1" + ":59" * 300_000, "not a valid int"),
    "tagged_boolean": ("a: !!bool maybe", "not a valid bool"),
    "list_as_key": ("[1]: 2", "unhashable"),
    "latin_1": (b"a: caf\xe9 au lait", "not valid YAML"),
}


@pytest.mark.parametrize("name", REJECTED_DOCUMENTS)
def test_parse_yaml_rejects_document_quickly(name):
    text, message = REJECTED_DOCUMENTS[name]
    start_time = time.thread_time()
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "job.yaml")
    assert time.thread_time() - start_time < 5


def test_parse_yaml_expands_ordinary_aliases():
    text = "a: &base {x: 1, y: [2, 3]}\nb: {<<: *base, x: 4}\nc: *base"
    assert parse_yaml(text, "job.yaml") == yaml.safe_load(text)


TOKENS = ["a", ": ", "\n", "  ", "- ", "[", "]", "{", "}", ", ", "&x ", "*x", "<<", "? ", "'", "1", "-02-30", "0x"]
TOKENS += [f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "binary", "timestamp", "map", "seq")]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=10).map("".join))
def test_parse_yaml_raises_only_input_error(text):
    with suppress(InputError):
        parse_yaml(text, "job.yaml")


def test_read_yaml_reports_unreadable_path(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_yaml(tmp_path)
