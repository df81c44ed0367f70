"""Stage `mobility`: the charge-carrier mobilities of films."""

from typing import override

import numpy as np

from ocnet.transport.settings import TransportSettings
from ocplatform.jobs.stage import DeferredColumns, MapStage, OutputEstimate, TimeoutSeconds, UnitGrouping
from ocplatform.lake.schema import Row, Rows, compute_stable_id, quote_literal
from ocplatform.lake.tables.films import FILMS, film_from_row
from ocplatform.lake.tables.transport import MOBILITIES
from ocplatform.stages.couple import PAIR_LISTS_SQL, get_pair_indices
from ocplatform.stages.dimers import FILM_INPUTS

_ROW_ID_COLUMNS = ("film_id", "pair_rule", "coupling_method", "carrier", "method", "temperature_k", "field_v_cm")


class MobilityStage(MapStage):
    """A unit is a film, a pair rule and a coupling method for which all of the film's dimers are coupled."""

    stage_name = "mobility"
    supports_gpu = False
    output_tables = (MOBILITIES,)
    input_table = FILMS
    identity_columns = ("film_id", "pair_rule", "coupling_method")

    settings: TransportSettings = TransportSettings()
    time_limit_s: TimeoutSeconds = 2 * 86_400

    @property
    @override
    def method(self) -> str:
        carriers = "; ".join(f"{carrier}: {self.settings.format_method(carrier)}" for carrier in self.settings.carriers)
        return f"{carriers}; " + ", ".join(f"{kelvin} K {field} V/cm" for kelvin, field in self.settings.conditions)

    @property
    @override
    def default_core_seconds(self) -> float:
        return 10.0 if all(map(self.settings.get_reorg_override_ev, self.settings.carriers)) else 1000.0

    @property
    @override
    def default_output_estimate(self) -> OutputEstimate:
        return OutputEstimate(1, len(self.settings.carriers) * len(self.settings.conditions), 200)

    @override
    def build_units_sql(self) -> str:
        from ocnet.quantum.reorganisation import REORGANIZATION_METHOD  # Slow to import, and only planning needs it.

        return f"""
            WITH pairs AS (
                SELECT film_id, pair_rule, coupling_method, {PAIR_LISTS_SQL},
                    list(homo_mev ORDER BY dimer_id) AS homo_mev, list(lumo_mev ORDER BY dimer_id) AS lumo_mev
                FROM unit_rows GROUP BY film_id, pair_rule, coupling_method HAVING count(*) = any_value(pair_count)
            ), known AS (
                SELECT molecule_id, min(reorg_ev) FILTER (carrier = 'hole') AS known_hole_ev,
                    min(reorg_ev) FILTER (carrier = 'electron') AS known_electron_ev
                FROM mobilities WHERE reorg_source = {quote_literal(REORGANIZATION_METHOD)} GROUP BY ALL
            )
            SELECT pairs.*, molecule_id, known_hole_ev, known_electron_ev
            FROM pairs JOIN selected USING (film_id)
            LEFT JOIN known USING (molecule_id)
        """

    @property
    @override
    def deferred_columns(self) -> tuple[DeferredColumns, ...]:
        return (FILM_INPUTS,)

    @property
    @override
    def unit_grouping(self) -> UnitGrouping:
        rows_sql = """
            SELECT pairs.*, couplings.method AS coupling_method, homo_mev, lumo_mev
            FROM (
                SELECT * RENAME (method AS pair_rule), count(*) OVER (PARTITION BY film_id, method) AS pair_count
                FROM dimers SEMI JOIN selected USING (film_id)
            ) pairs JOIN couplings USING (dimer_id)
        """
        return UnitGrouping("film_id", rows_sql)

    @override
    def compute(self, unit: Row) -> Rows:
        from ocnet.transport.film_mobility import compute_mobility_rows  # Only workers need the solvers.

        # The DFT reorganization energy is most of the cost, so it is reused from the molecule's earlier mobilities.
        known_reorg_ev = {carrier: unit[f"known_{carrier}_ev"] for carrier in self.settings.carriers}
        couplings_ev = np.array([unit["homo_mev"], unit["lumo_mev"]]) / 1000
        rows = compute_mobility_rows(
            film_from_row(unit), get_pair_indices(unit), couplings_ev, self.settings, known_reorg_ev=known_reorg_ev
        )
        rows = [row | {name: unit[name] for name in ("molecule_id", *self.identity_columns)} for row in rows]
        return {
            MOBILITIES: [
                row | {"mobility_id": compute_stable_id(*(row[name] for name in _ROW_ID_COLUMNS))} for row in rows
            ]
        }
