"""The LMDB data sets of Uni-Mol and of the paper's authors: pickled dictionaries of atoms, coordinates and targets."""

import io
import math
import pickle
import pickletools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from ocnet.errors import InputError
from ocnet.io.entry import Entry, Record
from ocnet.io.formats.atoms import build_atoms_entry
from ocnet.io.formats.limits import MAX_RECORD_LENGTH

_MAX_VALUE_COUNT = 1_000_000
_MEMO_OPCODES = ("PUT", "LONG_BINPUT")


def read_lmdb_records(path: Path) -> Iterator[Record]:
    """Yield each record of `path` with its first conformer. A list becomes the columns `target_0`, `target_1`, …

    Raises:
        InputError: `path` is not an LMDB file.
    """
    try:
        with (
            lmdb.open(str(path), subdir=path.is_dir(), readonly=True, lock=False) as store,
            store.begin(buffers=True) as transaction,
        ):
            if (store.info()["last_pgno"] + 1) * store.stat()["psize"] > _get_data_size(path):
                raise lmdb.Error("it is truncated")  # Reading past the end of the mapping would raise SIGBUS.
            keys = map(bytes, transaction.cursor().iternext(values=False))
            for key in sorted(keys, key=lambda key: (len(key), key)):
                try:
                    cells, entry = _build_record(_load_plain_data(transaction.get(key, b"")))
                except Exception as error:  # A damaged pickle can raise anything.
                    reason = f"unreadable record: {type(error).__name__}: {str(error)[:200]}"
                    cells, entry = {}, Entry(read_error=reason)
                yield {"record_key" if "key" in cells else "key": key.decode(errors="backslashreplace"), **cells}, entry
    except lmdb.Error as error:
        raise InputError(f"{path.name} is not a readable LMDB file: {error}") from None


def _get_data_size(path: Path) -> int:
    return (path / "data.mdb" if path.is_dir() else path).stat().st_size


def _load_plain_data(content: Any) -> Any:
    """Unpickle `content` in bounded memory: a memo index sizes a table, and shared lists can nest exponentially."""
    if len(content) > MAX_RECORD_LENGTH:
        raise ValueError(f"its size is over the limit of {MAX_RECORD_LENGTH:,} bytes")
    content = bytes(content)
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name in _MEMO_OPCODES and isinstance(argument, int) and argument > len(content):
            raise ValueError(f"invalid memo index {argument}")
    data = _PlainDataUnpickler(io.BytesIO(content)).load()
    pending, size = [data], 0
    while pending:
        value = pending.pop()
        if isinstance(value, list | tuple | set | frozenset | dict):
            pending += value.items() if isinstance(value, dict) else value
        size += len(value) if hasattr(value, "__len__") else 0
        if size > _MAX_VALUE_COUNT:
            raise ValueError(f"it has over {_MAX_VALUE_COUNT:,} values")
    return data


def _build_record(fields: dict[str, Any]) -> Record:
    symbols = [str(symbol) for symbol in fields.pop("atoms")]
    conformers = np.array(fields.pop("coordinates"), dtype=float).reshape(-1, len(symbols), 3)
    cells: dict[str, str | None] = {}
    for name, field in fields.items():
        values = np.array(field, dtype=object).ravel().tolist()
        for index, value in enumerate(values):
            cells[str(name) if len(values) == 1 else f"{name}_{index}"] = None if value is None else str(value)
    return cells, build_atoms_entry(symbols, conformers[0], smiles=cells.get("smi") or "").with_declarations(cells)


class _DtypeStub:
    def __init__(self, code: str, *flags: object) -> None:
        if not isinstance(code, str) or len(code) > 8:
            raise pickle.UnpicklingError("only plain NumPy types are read")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayStub(list):
    def __init__(self, *placeholders: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran, content = state
        is_object_array = isinstance(content, list)
        self.extend(content if is_object_array else _decode_array(content, dtype, shape or 1, "CF"[bool(is_fortran)]))


def _decode_array(content: bytes, dtype: _DtypeStub, shape: Any, order: Any) -> list:
    if math.prod(max(length, 1) for length in np.atleast_1d(shape).tolist()) > _MAX_VALUE_COUNT:
        raise ValueError(f"an array has over {_MAX_VALUE_COUNT:,} values")
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order).tolist()


class _PlainDataUnpickler(pickle.Unpickler):
    """Builds only plain data. Stubs turn arrays into lists, so that a file cannot call even NumPy."""

    def find_class(self, module: str, name: str) -> Any:
        stubs = {
            ("numpy", "dtype"): _DtypeStub,
            ("numpy", "ndarray"): _ArrayStub,
            ("numpy", "_reconstruct"): _ArrayStub,
            ("numpy", "_frombuffer"): lambda *array: _decode_array(*array),
            ("numpy", "scalar"): lambda dtype, content: _decode_array(content, dtype, 1, "C")[0],
            ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
        }
        if stub := stubs.get((module.partition(".")[0], name)):
            return stub
        raise pickle.UnpicklingError(f"it refers to {module}.{name}; only plain data and NumPy arrays are read")
