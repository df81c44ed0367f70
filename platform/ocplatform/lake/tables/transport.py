"""Couplings and mobilities."""

from ocplatform.lake.schema import FLOAT64, STRING, Column, Table
from ocplatform.lake.tables.films import DIMER_ID, FILM_ID

_COUPLING_COLUMNS = (
    ("mev", "{0}–{0} coupling |J|, as used in the hopping rate", "meV"),
    ("total_mev", "{0}–{0} coupling, summed in squares over near-degenerate orbitals", "meV"),
    ("bare_mev", "{0}–{0} matrix element, before the orbitals are made orthogonal", "meV"),
    ("overlap", "{0}–{0} overlap", ""),
)

COUPLINGS = Table(
    "couplings",
    "dimer and method",
    key=("dimer_id", "method"),
    columns=[
        DIMER_ID,
        FILM_ID,
        Column("method", STRING, "the level of theory: gfn2… for fast, the functional and basis for dft"),
        *(
            Column(f"{orbital.lower()}_{suffix}", FLOAT64, description.format(orbital), unit)
            for suffix, description, unit in _COUPLING_COLUMNS
            for orbital in ("HOMO", "LUMO")
        ),
    ],
)

MOBILITIES = Table(
    "mobilities",
    "film, carrier, method and conditions",
    key=("mobility_id",),
    columns=[
        Column("mobility_id", STRING, "hash of the film, carrier, methods and conditions"),
        FILM_ID,
        Column("molecule_id", STRING, "the film's molecule; in a blend, the host"),
        Column("carrier", STRING, "hole or electron"),
        Column("method", STRING, "the rates, solver, disorder and any λ that was given"),
        Column("pair_rule", STRING, "the method of the dimers"),
        Column("coupling_method", STRING, "the method of the couplings"),
        Column("temperature_k", FLOAT64, "temperature of the hopping", "K"),
        Column("field_v_cm", FLOAT64, "electric field; 0 is the low-field limit", "V/cm"),
        Column("mobility_cm2_vs", FLOAT64, "mobility of one charge, averaged over directions", "cm²/V·s"),
        Column("error_log10", FLOAT64, "standard error of log₁₀ of the mobility, from packing, σ and the solver"),
        Column("sigma_ev", FLOAT64, "standard deviation of the site energies, corrected for the box's size", "eV"),
        Column("sigma_error_ev", FLOAT64, "standard error of sigma_ev", "eV"),
        Column("reorg_ev", FLOAT64, "inner-sphere reorganization energy; in a blend, the host's", "eV"),
        Column("reorg_source", STRING, "its level of theory, or 'given'"),
        Column("outer_reorg_ev", FLOAT64, "outer-sphere part, added to it", "eV"),
        Column("density_g_cm3", FLOAT64, "density of the film", "g/cm³"),
        Column("note", STRING, "a warning about the mobility, if any"),
    ],
)
