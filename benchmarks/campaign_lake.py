"""Fills a lake with synthetic rows at the counts of jobs/paper.yaml, for campaign_rehearsal.py.

Every row repeats the values of one real row, under random ids. Decoded rows have real sizes, but repeated values
compress, so the lake is far smaller on disk than a real one. The ledger has a row for every unit, with an id that no
step computes. Each step therefore meets its worst case: all of its units are pending, and all tables are full.
"""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake.transaction import AddAction
from rdkit import Chem

from ocnet.chem.molecule import Molecule, parse_smiles
from ocnet.film.state import Film, Species
from ocplatform.jobs.job import Job
from ocplatform.lake.commit import LakeWriter
from ocplatform.lake.schema import Row, Table, compute_stable_id
from ocplatform.lake.store import Lake
from ocplatform.lake.tables.bookkeeping import LEDGER
from ocplatform.lake.tables.features import FEATURES
from ocplatform.lake.tables.films import DIMERS, FILMS, encode_film
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, ORIGINS, STRUCTURES, decode_geometry
from ocplatform.lake.tables.transport import COUPLINGS

MOLECULE_COUNT, FILM_COUNT, DIMERS_PER_FILM = 15_000_000, 100_000, 95
SMALL_SMILES = "c1csc(-c2cccs2)c1"  # 16 atoms.
# 111 atoms, 59 of them heavy, like the generator's mean.
TYPICAL_SMILES = "CCCCCCc1ccc(N(c2ccccc2)c2ccc(-c3ccc(-c4ccc(N(c5ccccc5)c5ccc(CCCCCC)cc5)cc4)c4nsnc34)cc2)cc1"
# The rows in one commit of the real campaign, which is limited to 64 MB.
_MOLECULES_PER_FILE, _LABELS_PER_FILE, _FILMS_PER_FILE, _DIMER_FEATURES_PER_FILE = 240_000, 12_000, 380, 4750
_SMILES_LENGTH = 110
_CORE_SECONDS = {"label": 4.0, "features": 0.004, "films": 2000.0, "dimers": 0.1, "couple": 10.0, "dimer_features": 1.0}
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


class SyntheticWriter:
    """Writes Parquet files straight into the tables of `lake`, and adds each table's files in one Delta commit."""

    def __init__(self, lake: Lake, job: Job) -> None:
        self.random = np.random.default_rng(0)
        self._lake, self._job = lake, job
        self._actions: dict[Table, list[AddAction]] = {}
        self._repeated_rows: dict[tuple[int, int], pa.Table] = {}

    def generate_ids(self, count: int) -> pa.Array:
        """Return `count` random ids of 24 hexadecimal digits."""
        return _to_strings(_HEX_DIGITS[self.random.integers(0, 16, (count, 24), np.uint8)])

    def write(self, table: Table, template: Row, columns: Mapping[str, Any]) -> None:
        """Write one file of `table`, whose rows have `columns` and otherwise the values in `template`."""
        count = len(next(iter(columns.values())))
        if (key := (id(template), count)) not in self._repeated_rows:
            self._repeated_rows[key] = table.to_arrow([template]).take(np.zeros(count, int))
        rows = self._repeated_rows[key]
        for name, values in columns.items():
            field = table.schema.field(name)
            rows = rows.set_column(table.schema.get_field_index(name), field, pa.array(values).cast(field.type))
        actions = self._actions.setdefault(table, [])
        path = Path(self._lake.get_table_uri(table.name), f"synthetic-{len(actions):05}.parquet")
        path.parent.mkdir(exist_ok=True)
        pq.write_table(rows, path, compression="zstd", use_dictionary=False, write_statistics=list(table.key))
        statistics = f'{{"numRecords": {count}}}'
        actions.append(AddAction(path.name, path.stat().st_size, {}, int(1000 * time.time()), True, statistics))

    def build_ledger_template(self, step: str) -> Row:
        """Return the ledger row of a finished unit of `step`, without its id."""
        stage: Any = self._job.steps[step]
        return {
            "job": self._job.name,
            "step": step,
            "stage": stage.stage_name,
            "method": stage.versioned_method,
            "tables": ",".join(table.name for table in stage.output_tables),
            "attempt": 1,
            "ok": True,
            "items": 1,
            "rows": len(stage.output_tables),
            "core_seconds": _CORE_SECONDS[step],
            "finished_at": datetime.now(UTC),
        }

    def commit(self) -> None:
        """Add the written files to their tables."""
        for table, actions in self._actions.items():
            delta_table = LakeWriter(self._lake).open_table(table)
            delta_table.create_write_transaction(actions, "append", delta_table.schema())


def fill_lake(lake: Lake, job: Job, molecule_count: int, film_count: int, smiles: str, stack_count: int = 3) -> None:
    """Fill the empty `lake` as `job` would, with `molecule_count` copies of `smiles` and `film_count` films.

    A film has `stack_count`² stacks of molecules. The default gives it the atom count of the campaign's films.
    """
    writer = SyntheticWriter(lake, job)
    steps: dict[str, Any] = job.steps
    molecule = parse_smiles(smiles)
    molecule_ids = _write_molecules(writer, steps, molecule, molecule_count)
    _write_films(writer, steps, molecule, molecule_ids[:film_count], stack_count)
    writer.commit()


def _write_molecules(writer: SyntheticWriter, steps: dict[str, Any], molecule: Molecule, count: int) -> pa.Array:
    """Write the molecules with their labels and features, and return the first file's ids."""
    structure, label = _compute_label_rows(steps, molecule)
    unit = label | structure | {"source_id": "", "smiles": molecule.smiles}
    [feature] = steps["features"].compute(unit)[FEATURES]
    sizes = {"heavy_atoms": molecule.heavy_atom_count, "mol_weight": molecule.mol_weight, "charge": 0}
    molecule_template = {"family": "assembled", "source": "generated"} | sizes
    origin = {"source": "generated", "set_id": compute_stable_id(steps["generate"].method)}
    ledger_templates = [writer.build_ledger_template(step) for step in ("label", "features")]
    first_ids = None
    for start in range(0, count, _MOLECULES_PER_FILE):
        positions = np.arange(start, min(start + _MOLECULES_PER_FILE, count))
        ids = writer.generate_ids(len(positions))
        first_ids = ids if first_ids is None else first_ids
        smiles = _generate_smiles(molecule, len(ids), writer.random)
        writer.write(MOLECULES, molecule_template, {"molecule_id": ids, "smiles": smiles})
        writer.write(ORIGINS, origin, {"molecule_id": ids, "position": positions})
        for offset in range(0, len(ids), _LABELS_PER_FILE):
            molecule_ids = ids[offset : offset + _LABELS_PER_FILE]
            row_count = len(molecule_ids)
            keys = {"molecule_id": molecule_ids, "structure_id": writer.generate_ids(row_count)}
            names = ("gap_ev", "s0s1_ev", "hole_reorg_ev", "electron_reorg_ev")
            values = {name: label[name] * writer.random.lognormal(0, 0.2, row_count) for name in names}
            writer.write(STRUCTURES, structure, keys)
            writer.write(LABELS, label, keys | values)
            feature_keys = {"feature_id": writer.generate_ids(row_count), "source_id": keys["structure_id"]}
            writer.write(FEATURES, feature, feature_keys | {"molecule_id": molecule_ids})
            for template in ledger_templates:
                writer.write(LEDGER, template, {"unit_id": writer.generate_ids(row_count)})
    return first_ids


def _write_films(
    writer: SyntheticWriter, steps: dict[str, Any], molecule: Molecule, molecule_ids: pa.Array, stack_count: int
) -> None:
    """Write a film of each of `molecule_ids`, with dimers, couplings and features of dimers of `molecule`."""
    film = encode_film(_build_film(steps, parse_smiles(SMALL_SMILES), stack_count)) | {
        "method": steps["films"].method,
        "seed": 0,
    }
    pair = {"first": 0, "second": 1, "shift_a": 0, "shift_b": 0, "shift_c": 0}
    dimer = pair | {"method": steps["dimers"].method}
    coupling = {"method": steps["couple"].method}
    unit = encode_film(_build_film(steps, molecule, 1)) | coupling
    unit |= {"dimer_ids": [""], "pairs": [pair | {"homo_mev": 20.0, "lumo_mev": 10.0}]}
    [feature] = steps["dimer_features"].compute(unit)[FEATURES]
    ledger_templates = [writer.build_ledger_template(step) for step in ("films", "dimers", "couple", "dimer_features")]
    for start in range(0, len(molecule_ids), _FILMS_PER_FILE):
        film_molecule_ids = molecule_ids[start : start + _FILMS_PER_FILE]
        film_ids = writer.generate_ids(film_count := len(film_molecule_ids))
        writer.write(FILMS, film, {"film_id": film_ids, "molecule_id": film_molecule_ids})
        for template in ledger_templates:
            writer.write(LEDGER, template, {"unit_id": writer.generate_ids(film_count)})
        film_indices, first = np.divmod(np.arange(film_count * DIMERS_PER_FILM), DIMERS_PER_FILM)
        shift, second = np.divmod(first + 1, DIMERS_PER_FILM)
        keys = {"dimer_id": writer.generate_ids(len(first)), "film_id": film_ids.take(film_indices)}
        distances = writer.random.uniform(4, 10, len(first))
        pairs = {"first": first, "second": second, "shift_a": shift, "distance_angstrom": distances}
        writer.write(DIMERS, dimer, keys | pairs)
        names = [name for name in COUPLINGS.schema.names if name.startswith(("homo", "lumo"))]
        writer.write(COUPLINGS, coupling, keys | {name: writer.random.lognormal(3, 0.5, len(first)) for name in names})
        for offset in range(0, len(first), _DIMER_FEATURES_PER_FILE):
            source_ids = keys["dimer_id"][offset : offset + _DIMER_FEATURES_PER_FILE]
            writer.write(
                FEATURES, feature, {"feature_id": writer.generate_ids(len(source_ids)), "source_id": source_ids}
            )


def _compute_label_rows(steps: dict[str, Any], molecule: Molecule) -> tuple[Row, Row]:
    rows = steps["label"].compute({"molecule_id": molecule.id, "smiles": molecule.smiles, "start_id": None})
    method = {"method": steps["label"].method}
    return rows[STRUCTURES][0] | method, rows[LABELS][0] | method


def _build_film(steps: dict[str, Any], molecule: Molecule, stack_count: int) -> Film:
    """Build `stack_count`² periodic stacks of `molecule`, in a cell that has space for 3 × 3."""
    structure, label = _compute_label_rows(steps, molecule)
    positions = decode_geometry(structure).positions_angstrom.astype(float)
    positions -= positions.mean(axis=0)
    positions = positions @ np.linalg.eigh(positions.T @ positions).eigenvectors  # The shortest axis comes first.
    spacings = np.ptp(positions, axis=0) + 3.8
    shape, cell = (DIMERS_PER_FILM, stack_count, stack_count), np.diag(spacings * (DIMERS_PER_FILM, 3, 3))
    sites = np.indices(shape).reshape(3, -1, order="F").T * spacings
    species = Species.from_molecule(molecule, np.asarray(label["atom_charge"]))
    return Film((species,), np.zeros(len(sites), int), (sites[:, None] + positions).reshape(-1, 3), cell)


def _generate_smiles(molecule: Molecule, count: int, random: np.random.Generator) -> pa.Array:
    """Return `count` distinct SMILES of `molecule`, padded to a typical length with random atom map numbers."""
    structure = Chem.MolFromSmiles(molecule.smiles)
    for atom in list(structure.GetAtoms())[: max(2, (_SMILES_LENGTH - len(molecule.smiles)) // 13)]:
        atom.SetAtomMapNum(111_111_111)
    text = Chem.MolToSmiles(structure, canonical=False)
    characters = np.tile(np.frombuffer(text.encode(), np.uint8), (count, 1))
    for match in re.finditer(":1(1{8})]", text):
        characters[:, slice(*match.span(1))] = random.integers(ord("0"), ord("9") + 1, (count, 8), np.uint8)
    return _to_strings(characters)


def _to_strings(characters: np.ndarray) -> pa.Array:
    count, length = characters.shape
    fixed = pa.Array.from_buffers(pa.binary(length), count, [None, pa.py_buffer(characters)])
    return pc.cast(fixed, pa.string())
