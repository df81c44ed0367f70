"""What a SELECT statement reads, according to DuckDB's syntax tree."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import duckdb

from ocnet.errors import InputError

# Other table functions read files, run SQL from a string or have side effects, such as `enable_profiling`.
_PURE_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "unnest")
_READING_TABLE_FUNCTIONS = re.compile(r"(read|parquet|duckdb|pragma)_\w+|glob|sniff_csv|histogram|summary")
# This scalar function binds the SQL in its argument, which opens the files that the SQL names.
_FORBIDDEN_FUNCTION = "json_serialize_plan"
_QUERY_KEYWORDS = {"(", "from", "pivot", "select", "with"}
_WRITING_KEYWORDS = {"copy", "delete", "insert", "merge", "update"}


@dataclass(frozen=True)
class ParsedQuery:
    """One SELECT statement. All names are in lower case."""

    relation_names: frozenset[str]  # Tables, views and common table expressions, without qualifiers.
    qualified_names: frozenset[str]  # The same as written. DuckDB reads `a.csv` as a file, with or without quotes.
    function_names: frozenset[str]
    table_function_names: frozenset[str]
    limit: int | None = None  # The constant in the outermost LIMIT.
    lists_tables: bool = False  # True for SHOW TABLES.
    is_exact: bool = (
        True  # If false, the names were read from tokens: they include all that the query uses, and others.
    )

    @classmethod
    def from_sql(cls, sql: str, connection: duckdb.DuckDBPyConnection) -> Self:
        """Parse `sql` on `connection` without binding it. Raises `InputError` unless it is one SELECT."""
        # Only SELECT statements can be serialized. `extract_statements` would expand a PRAGMA, which can read files.
        [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
        nodes: list[dict[str, Any]] = []

        def collect_node(node: dict[str, Any]) -> dict[str, Any]:
            nodes.append(node)
            return node

        tree = json.loads(text, object_hook=collect_node)
        if tree["error"] and tree["error_type"] == "parser":
            raise InputError(f"Parser Error: {tree['error_message']}")
        if tree["error"] and (pivot := cls._from_pivot_tokens(sql, connection)):
            return pivot
        if tree["error"] or len(tree["statements"]) != 1:
            raise InputError("Only one SELECT can be run: a lake changes only through `ocnet run`.")
        references = [node for node in nodes if node.get("type") == "BASE_TABLE" or node.get("show_type") == "SHOW"]
        calls = [node["function"] for node in nodes if node.get("type") == "TABLE_FUNCTION"]
        return cls(
            frozenset(node["table_name"].lower() for node in references),
            frozenset(".".join(node["qualified_name"]["path"]).lower() for node in references),
            frozenset(node["function_name"].lower() for node in nodes if "function_name" in node),
            frozenset(node["function_name"].lower() for node in calls),
            _find_limit(tree["statements"][0]["node"]),
            any(node.get("show_type") == "SHOW_SPECIAL" for node in nodes),
        )

    @classmethod
    def _from_pivot_tokens(cls, sql: str, connection: duckdb.DuckDBPyConnection) -> Self | None:
        """Parse a query whose PIVOT has no IN list, or return None. DuckDB has no syntax tree for such a query."""
        encoded, tokens = sql.encode(), duckdb.tokenize(sql)
        ends = [*(start for start, _ in tokens[1:]), len(encoded)]
        words = [
            encoded[start:end].decode().strip().strip('"').lower()
            for (start, token_type), end in zip(tokens, ends, strict=True)
            if token_type != duckdb.token_type.comment
        ]
        if words[0] not in _QUERY_KEYWORDS or _WRITING_KEYWORDS & set(words):
            return None
        if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.MULTI]:
            return None
        calls = frozenset(word for word, next_word in pairwise(words) if next_word.startswith("("))
        table_functions = connection.execute(
            "SELECT function_name FROM duckdb_functions() WHERE function_type ^@ 'table'"
        )
        return cls(
            frozenset(words),
            frozenset(),
            calls,
            calls & {name for (name,) in table_functions.fetchall()},
            is_exact=False,
        )

    def validate_access(self, allow_files: bool) -> None:
        """Raise `InputError` if the query could have a side effect, or reads a file and `allow_files` is false."""
        for name in sorted(self.table_function_names | (self.function_names & {_FORBIDDEN_FUNCTION})):
            if name not in _PURE_TABLE_FUNCTIONS and not (allow_files and _READING_TABLE_FUNCTIONS.fullmatch(name)):
                raise InputError(
                    f"The SQL function {name} is not allowed: this query may only read "
                    f"{'tables and files' if allow_files else "the lake's tables"}."
                )
        if not allow_files and not self.is_exact:
            raise InputError("In a job's SQL, a PIVOT must list its columns: PIVOT ... ON property IN ('a', 'b').")
        if not allow_files and (paths := [name for name in self.qualified_names if re.search(r"[./\\]", name)]):
            raise InputError(
                f"A job's SQL reads only the lake's tables; got {min(paths)!r}. "
                "Add an `ingest` step for the file, and select from that step by name."
            )


def _find_limit(node: dict[str, Any]) -> int | None:
    for modifier in node["modifiers"]:
        match modifier:
            case {"limit_type": "ROW_COUNT", "limit": {"literal": {"kind": "INTEGER", "text": limit}}}:
                return int(limit)
    return None
