"""Stage `features`: the model's inputs for each structure or dimer that has tight-binding labels."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import override

import numpy as np

from ocnet.chem.molecule import Molecule
from ocnet.learn.features.dimers import compute_log_coupling_targets, featurize_dimer
from ocnet.learn.features.molecules import featurize_molecule
from ocnet.learn.features.spec import FeatureSpec, SampleKind
from ocnet.model.samples import Samples
from ocnet.quantum.labeling.properties import ATOM_PROPERTIES, PROPERTIES, TRIPLET_PROPERTIES, QuantumLabel
from ocnet.quantum.labels import GFN2_METHODS_BY_RANK
from ocplatform.jobs.stage import DeferredColumns, MapStage, OutputEstimate, UnitGrouping
from ocplatform.lake.samples import encode_sample
from ocplatform.lake.schema import Row, Rows, Table, compute_stable_id, quote_literal
from ocplatform.lake.tables.features import FEATURES, PRETRAINING_TARGETS
from ocplatform.lake.tables.films import film_from_row
from ocplatform.lake.tables.labels import LABELS
from ocplatform.lake.tables.molecules import MOLECULES, STRUCTURES, decode_geometry
from ocplatform.lake.tables.transport import COUPLINGS
from ocplatform.stages.dimers import FILM_INPUTS
from ocplatform.training.selection import build_newest_couplings_filter

_DIMERS_PER_UNIT = 500  # Enters the unit ids.
_LABEL_COLUMNS = [name for name in PROPERTIES if name not in TRIPLET_PROPERTIES]  # Older files lack the triplet.

_MOLECULE_UNITS_SQL = f"""
    SELECT structure_id AS source_id, method, molecule_id FROM selected
    WHERE method IN ({", ".join(map(quote_literal, GFN2_METHODS_BY_RANK))})
"""
_MOLECULE_INPUTS = (
    DeferredColumns(
        LABELS, "structure_id", (*_LABEL_COLUMNS, *(f"atom_{name}" for name in ATOM_PROPERTIES)), "source_id"
    ),
    DeferredColumns(STRUCTURES, "structure_id", ("atomic_numbers", "positions_angstrom", "charge"), "source_id"),
    DeferredColumns(MOLECULES, "molecule_id", ("smiles",)),
)
# Narrow types, because the planner sorts the pairs of all pending units.
_DIMER_ROWS_SQL = f"""
    SELECT film_id, selected.method, dimer_id, struct_pack(
        "first" := "first"::INTEGER, "second" := "second"::INTEGER,
        shift_a := shift_a::SMALLINT, shift_b := shift_b::SMALLINT, shift_c := shift_c::SMALLINT, homo_mev, lumo_mev
    ) AS pair
    FROM (FROM selected WHERE {build_newest_couplings_filter("selected")}) selected
    JOIN dimers USING (dimer_id, film_id)
"""
# A unit holds many pairs of one film, so that the film's coordinates are transferred once.
_DIMER_UNITS_SQL = f"""
    WITH pairs AS (
        SELECT *, row_number() OVER (PARTITION BY film_id, method ORDER BY dimer_id) AS position FROM unit_rows
    )
    SELECT film_id AS source_id, method,
        list(dimer_id ORDER BY position) AS dimer_ids, list(pair ORDER BY position) AS pairs
    FROM pairs GROUP BY film_id, method, position // {_DIMERS_PER_UNIT}
"""
_DIMER_INPUTS = (replace(FILM_INPUTS, unit_column="source_id"),)


class FeaturesStage(MapStage):
    """Featurizes stored results with no new calculation. `select` narrows `labels` or `couplings`, by `kind`."""

    stage_name = "features"
    supports_gpu = False
    output_tables = (FEATURES,)

    kind: SampleKind = "molecule"
    hydrogens: bool = False  # keeps hydrogens as atoms, which the `paper` preset needs

    @property
    def input_table(self) -> Table:  # type: ignore[override]
        return LABELS if self.kind == "molecule" else COUPLINGS

    @property
    def identity_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("source_id", "method") if self.kind == "molecule" else ("source_id", "method", "dimer_ids")

    @property
    def feature_spec(self) -> FeatureSpec:
        """A dimer's tight-binding values are its targets, so they are not among its inputs."""
        return FeatureSpec(self.kind, "xtb" if self.kind == "molecule" else "geometry", self.hydrogens)

    @property
    @override
    def method(self) -> str:
        return self.feature_spec.name

    @property
    @override
    def default_core_seconds(self) -> float:
        return 0.004 if self.kind == "molecule" else 1.0

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        if self.kind == "molecule":
            return OutputEstimate(bytes_per_row=2000)
        return OutputEstimate(units_per_input=1 / _DIMERS_PER_UNIT, rows_per_unit=_DIMERS_PER_UNIT, bytes_per_row=2500)

    @override
    def build_units_sql(self) -> str:
        return _MOLECULE_UNITS_SQL if self.kind == "molecule" else _DIMER_UNITS_SQL

    @property
    @override
    def deferred_columns(self) -> tuple[DeferredColumns, ...]:
        return _MOLECULE_INPUTS if self.kind == "molecule" else _DIMER_INPUTS

    @property
    @override
    def unit_grouping(self) -> UnitGrouping | None:
        return None if self.kind == "molecule" else UnitGrouping("film_id", _DIMER_ROWS_SQL)

    @override
    def compute(self, unit: Row) -> Rows:
        if self.kind == "molecule":
            return {FEATURES: [self._featurize_structure(unit)]}
        return {FEATURES: list(self._featurize_pairs(unit))}

    def _featurize_structure(self, unit: Row) -> Row:
        label = QuantumLabel(
            decode_geometry(unit),
            {name: math.nan if unit[name] is None else unit[name] for name in _LABEL_COLUMNS},
            {name: np.array(unit[f"atom_{name}"], float) for name in ATOM_PROPERTIES},
        )
        sample = featurize_molecule(Molecule(unit["smiles"]), self.feature_spec, label)
        targets = [label.properties[name] for name in PRETRAINING_TARGETS["molecule"]]
        row = self._build_row(unit["source_id"], unit["method"], sample, targets)
        return row | {"molecule_id": unit["molecule_id"]}

    def _featurize_pairs(self, unit: Row) -> Iterator[Row]:
        film = film_from_row(unit)
        molecules = [Molecule(species.smiles) for species in film.species]
        for dimer_id, pair in zip(unit["dimer_ids"], unit["pairs"], strict=True):
            indices = pair["first"], pair["second"]
            geometries = film.dimer(*indices, (pair["shift_a"], pair["shift_b"], pair["shift_c"]))
            monomers = [
                (molecules[film.species_index[index]], geometry)
                for index, geometry in zip(indices, geometries, strict=True)
            ]
            sample = featurize_dimer(monomers, self.feature_spec)
            targets = compute_log_coupling_targets(pair["homo_mev"], pair["lumo_mev"])
            yield self._build_row(dimer_id, unit["method"], sample, targets)

    def _build_row(self, source_id: str, source_method: str, sample: Samples, targets: list[float]) -> Row:
        return encode_sample(sample) | {
            "feature_id": compute_stable_id(self.method, source_method, source_id),
            "kind": self.kind,
            "recipe": self.method,
            "source_id": source_id,
            "method": source_method,
            "atoms": len(sample.elements),
            "targets": targets,
        }
