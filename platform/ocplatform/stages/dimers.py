"""Stage `dimers`: the neighbor pairs of each film."""

import math
from typing import override

from ocnet.film.settings import FilmSettings, PairRule
from ocplatform.jobs.stage import DeferredColumns, MapStage, OutputEstimate
from ocplatform.lake.schema import Row, Rows, compute_stable_id
from ocplatform.lake.tables.films import DIMERS, FILM_COLUMNS, FILMS, film_from_row

PAIR_COLUMNS = ("first", "second", "shift_a", "shift_b", "shift_c")
FILM_INPUTS = DeferredColumns(FILMS, "film_id", tuple(FILM_COLUMNS.split(", ")))
_TYPICAL_CONTACT_COUNT = 16
_TYPICAL_VOLUME_ANGSTROM3 = 1200


class DimersStage(MapStage):
    """Finds the pairs of molecules in each film that satisfy the pair rule in `settings`."""

    stage_name = "dimers"
    supports_gpu = False
    output_tables = (DIMERS,)
    input_table = FILMS
    identity_columns = ("film_id",)

    settings: PairRule = PairRule()

    @property
    @override
    def method(self) -> str:
        return self.settings.method

    @property
    @override
    def default_core_seconds(self) -> float:
        return 0.1

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        if self.settings.distance == "closest_atom":
            return OutputEstimate(rows_per_unit=FilmSettings.molecules * _TYPICAL_CONTACT_COUNT / 2)
        sphere_angstrom3 = 4 / 3 * math.pi * self.settings.cutoff_angstrom**3
        return OutputEstimate(rows_per_unit=FilmSettings.molecules * sphere_angstrom3 / _TYPICAL_VOLUME_ANGSTROM3 / 2)

    @override
    def build_units_sql(self) -> str:
        return "SELECT film_id FROM selected"

    @property
    @override
    def deferred_columns(self) -> tuple[DeferredColumns, ...]:
        return (FILM_INPUTS,)

    @override
    def compute(self, unit: Row) -> Rows:
        from ocnet.film.pairs import find_neighbor_pairs  # Only workers need SciPy.

        pairs = find_neighbor_pairs(film_from_row(unit), self.settings)
        keys = zip(pairs.first.tolist(), pairs.second.tolist(), *pairs.shift.T.tolist(), strict=True)
        return {
            DIMERS: [
                {"dimer_id": compute_stable_id(self.method, unit["film_id"], key), "film_id": unit["film_id"]}
                | dict(zip(PAIR_COLUMNS, key, strict=True))
                | {"distance_angstrom": distance}
                for key, distance in zip(keys, pairs.distance_angstrom.tolist(), strict=True)
            ]
        }
