"""Stage `couple`: the electronic couplings of dimers."""

from typing import override

import numpy as np

from ocnet.quantum.couplings.settings import CouplingSettings
from ocnet.workflows.pair_couplings import compute_couplings
from ocplatform.jobs.stage import DeferredColumns, MapStage, OutputEstimate, TimeoutSeconds, UnitGrouping
from ocplatform.lake.schema import Row, Rows, quote_literal
from ocplatform.lake.tables.films import DIMERS, FILMS, film_from_row
from ocplatform.lake.tables.transport import COUPLINGS
from ocplatform.stages.dimers import FILM_INPUTS, PAIR_COLUMNS

# The inputs of `get_pair_indices`, for a SELECT that groups dimers.
PAIR_LISTS_SQL = ", ".join(f'list("{name}" ORDER BY dimer_id) AS "{name}"' for name in PAIR_COLUMNS)


def get_pair_indices(unit: Row) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first molecule, the second molecule and the lattice shift of each pair in `unit`."""
    return np.array(unit["first"]), np.array(unit["second"]), np.column_stack([unit[f"shift_{axis}"] for axis in "abc"])


class CoupleStage(MapStage):
    """A unit is the uncoupled dimers of one film and pair rule, so that each molecule is solved once."""

    stage_name = "couple"
    supports_gpu = False
    output_tables = (COUPLINGS,)
    input_table = DIMERS
    identity_columns = ("film_id", "dimer_ids")

    settings: CouplingSettings = CouplingSettings()
    time_limit_s: TimeoutSeconds = 7 * 86_400

    @override
    def validate_inputs(self) -> None:
        self.settings.validate()

    @property
    @override
    def method(self) -> str:
        return self.settings.method

    @property
    @override
    def default_core_seconds(self) -> float:
        return {"fast": 10.0, "model": 20.0, "dft": 10_000.0}[self.settings.level]

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(bytes_per_row=80, grouped_by=FILMS)

    @override
    def build_units_sql(self) -> str:
        return f"""
            SELECT film_id, list(dimer_id ORDER BY dimer_id) AS dimer_ids, {PAIR_LISTS_SQL}
            FROM unit_rows GROUP BY film_id, method
        """

    @property
    @override
    def deferred_columns(self) -> tuple[DeferredColumns, ...]:
        return (FILM_INPUTS,)

    @property
    @override
    def unit_grouping(self) -> UnitGrouping:
        coupled = f"FROM couplings WHERE method = {quote_literal(self.method)}"
        return UnitGrouping("film_id", f"FROM selected ANTI JOIN ({coupled}) USING (dimer_id)")

    @override
    def compute(self, unit: Row) -> Rows:
        film, (first, second, shift) = film_from_row(unit), get_pair_indices(unit)
        molecules = [film.get_geometry(index) for index in range(len(film))]
        couplings = compute_couplings(molecules, first, second, shift @ film.cell_angstrom, self.settings)
        return {
            COUPLINGS: [
                {"dimer_id": dimer_id, "film_id": unit["film_id"]} | coupling.to_columns()
                for dimer_id, coupling in zip(unit["dimer_ids"], couplings, strict=True)
            ]
        }
