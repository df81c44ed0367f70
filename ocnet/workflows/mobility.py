"""Charge mobilities of the molecules in a file, each as an amorphous film, or of a crystal or a given morphology."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from ocnet.errors import Failure, InputError
from ocnet.film.blend import Blend
from ocnet.film.cache import NO_CACHE, ArrayCache, Arrays, deserialize_film, hash_film, serialize_film
from ocnet.film.settings import CONTACT_RULE, PAPER_RULE, FilmSettings, PairRule
from ocnet.film.state import Film
from ocnet.io.entry import Entry
from ocnet.io.results import ResultTable, Row
from ocnet.io.table import Source, read_table
from ocnet.quantum.couplings.settings import CouplingLevel, CouplingSettings
from ocnet.quantum.labeling.ionization import Carrier
from ocnet.transport.settings import TENSOR_INDICES, Solver, TransportSettings
from ocnet.workers import WorkerPool
from ocnet.workflows.film import allocate_cores, get_film_inputs, join_notes
from ocnet.workflows.pair_couplings import compute_couplings
from ocnet.workflows.rows import ResultStream, make_table_workflow, map_rows

_CARRIER_COLUMNS = ("mobility_cm2_vs", "error_log10", "sigma_ev", "sigma_error_ev", "reorg_ev", "reorg_source")
_CONDITION_COLUMNS = ("temperature_k", "field_v_cm")
_MATERIAL_COLUMNS = ("outer_reorg_ev", "density_g_cm3")
_TIMEOUT_S = 14 * 86_400  # DFT on a large molecule, or on all the pairs of a film, takes days on a few cores.

type _StructureReader = Callable[[], tuple[Film, list[str]]]  # returns the structure and notes on it


@make_table_workflow
def mobility(
    source: Source,
    *,
    carriers: Sequence[Carrier] = TransportSettings.carriers,
    temperatures_k: Sequence[float] = TransportSettings.temperatures_k,
    fields_v_cm: Sequence[float] = TransportSettings.fields_v_cm,
    hole_reorg_ev: float | None = None,
    electron_reorg_ev: float | None = None,
    outer_reorg_ev: float = TransportSettings.outer_reorg_ev,
    permittivity: float = TransportSettings.permittivity,
    disorder: bool = True,
    paper_pairs: bool = False,
    level: CouplingLevel = CouplingSettings.level,
    solver: Solver = TransportSettings.solver,
    hops: int = TransportSettings.hops,
    molecules: int = FilmSettings.molecules,
    duration_ps: float = FilmSettings.duration_ps,
    seed: int = FilmSettings.seed,
    dopant: str | None = None,
    dopant_percent: float | None = None,
    smiles_column: str | None = None,
    workers: int | None = None,
    device: str = "cpu",
    cache: Path | str | None = None,
) -> ResultStream:
    """Compute the hopping mobilities in cm²/V·s of each molecule's amorphous film, or of a crystal.

    The OCNet paper's protocol is `disorder=False, paper_pairs=True, solver="kmc"`.

    Args:
        source: A file, a SMILES or material name, a list of them, or a data frame. A `.cif` file holds crystals,
            and a `.gro` file or a `.pdb` file with a periodic box holds an amorphous morphology.
        carriers: "hole", "electron" or both.
        temperatures_k: Temperatures of the hopping rates.
        fields_v_cm: Electric fields; 0 is the low-field limit.
        hole_reorg_ev: Inner-sphere hole λ of every molecule. By default it is computed by DFT.
        electron_reorg_ev: The same for electrons.
        outer_reorg_ev: Outer-sphere λ, added to that of every pair.
        permittivity: Relative permittivity of the material.
        disorder: Whether site energies vary within a species.
        paper_pairs: Pair centers of mass within 10 Å, instead of atoms within 5 Å.
        level: The level of theory of the couplings.
        solver: "master" for the master equation, or "kmc" for kinetic Monte Carlo.
        hops: Number of kinetic Monte Carlo hops for each mobility.
        molecules: Number of molecules in the film.
        duration_ps: Length of the film's dynamics.
        seed: Seed of the film.
        dopant: A molecule to blend into each host.
        dopant_percent: The dopant's percentage by mass.
        smiles_column: The column of structures, if its name is not recognized.
        workers: Number of processes. By default one for each core.
        device: "cpu", "cuda" or "cuda:N", for the molecular dynamics.
        cache: A directory in which films, couplings, site energies and λ are stored, and reused by later calls.

    Returns:
        One row for each input row or crystal, temperature and field, with a `status`. A crystal also has its tensor.

    Raises:
        InputError: `source` cannot be read, a setting is invalid, or OpenMM cannot use `device`.
    """
    settings = TransportSettings(
        carriers=tuple(carriers),
        temperatures_k=tuple(map(float, temperatures_k)),
        fields_v_cm=tuple(map(float, fields_v_cm)),
        disorder=disorder,
        permittivity=permittivity,
        hole_reorg_ev=hole_reorg_ev,
        electron_reorg_ev=electron_reorg_ev,
        outer_reorg_ev=outer_reorg_ev,
        solver=solver,
        hops=hops,
    )
    rule, couplings = PAPER_RULE if paper_pairs else CONTACT_RULE, CouplingSettings(level)
    film_settings, blend = FilmSettings(molecules, duration_ps, seed), Blend(dopant, dopant_percent)
    array_cache = ArrayCache(None if cache is None else Path(cache).absolute())
    array_cache.create_directory()
    compute_rows = partial(
        compute_mobility_table_rows, rule=rule, couplings=couplings, settings=settings, cache=array_cache
    )
    if isinstance(source, str | Path) and (structures := _list_periodic_structures(Path(source))):
        if (film_settings, blend, device) != (FilmSettings(), Blend(), "cpu"):
            raise InputError(
                "`molecules`, `duration_ps`, `seed`, `dopant` and `device` do not apply to a crystal or a morphology."
            )
        return _stream_structure_rows(Path(source), structures, compute_rows, settings, workers)

    def compute_film_rows(entry: Entry) -> list[Row]:
        from ocnet.film.simulation.amorphous import make_film  # Deferred: only the workers need xTB.

        host, conformer = entry.load()
        molecules = [host, *blend.dopants]
        settings.validate_film_elements(a.GetAtomicNum() for molecule in molecules for a in molecule.graph.GetAtoms())
        arrays = array_cache.load_or_compute(
            "film",
            get_film_inputs(host, conformer, film_settings, blend),
            lambda: (
                serialize_film(make_film(molecules, film_settings, blend.mass_weights, conformer, device))
                | {"device": device}
            ),
        )
        return [
            row
            | {"method": f"{film_settings.method}{blend.method}; {row['method']}", "device": str(arrays["device"])}
            | {"standard_smiles": host.smiles, "note": join_notes(host.note, row["note"])}
            for row in compute_rows(deserialize_film(arrays))
        ]

    from ocnet.film.simulation.platforms import validate_device  # Deferred: it loads OpenMM.

    validate_device(device)
    table = read_table(source, smiles_column)
    schema = _build_schema(settings, is_crystalline=False) | {"device": pl.String}
    results = map_rows(table, compute_film_rows, schema, _TIMEOUT_S, *allocate_cores(workers, table.row_count), device)
    return ResultStream(results.row_count * len(settings.conditions), results.batches)


def compute_mobility_table_rows(
    film: Film, rule: PairRule, couplings: CouplingSettings, settings: TransportSettings, cache: ArrayCache = NO_CACHE
) -> list[Row]:
    """Return the rows of `mobility` for an existing film or crystal, computed in this process.

    Args:
        film: The film or crystal.
        rule: Selects the pairs.
        couplings: The level of theory of their couplings.
        settings: The carriers and the conditions. Each condition gives one row, with columns for each carrier.
        cache: Stores the couplings, the site energies and λ.

    Raises:
        ItemError: An electronic-structure calculation or the transport solver failed.
    """
    # Deferred: only the workers need SciPy and xTB.
    from ocnet.film.pairs import find_neighbor_pairs
    from ocnet.quantum.couplings.fast import FastMonomer
    from ocnet.transport.film_mobility import compute_mobility_rows
    from ocnet.transport.site_energies.energies import solve_film_monomers

    pairs = find_neighbor_pairs(film, rule)
    monomers: list[FastMonomer] = []  # solved once for both the couplings and the site energies

    def compute_coupling_arrays() -> Arrays:
        monomers.extend(solve_film_monomers(film))
        geometries, offsets = [monomer.geometry for monomer in monomers], pairs.shift @ film.cell_angstrom
        results = compute_couplings(
            geometries, pairs.first, pairs.second, offsets, couplings, dict(enumerate(monomers))
        )
        return {"ev": np.reshape([[pair.homo.effective_ev, pair.lumo.effective_ev] for pair in results], (-1, 2)).T}

    inputs = hash_film(film), rule.method, couplings.method
    couplings_ev = cache.load_or_compute("couplings", inputs, compute_coupling_arrays)["ev"]
    pair_indices = pairs.first, pairs.second, pairs.shift
    carrier_rows = compute_mobility_rows(film, pair_indices, couplings_ev, settings, monomers=monomers, cache=cache)

    condition_count = len(settings.conditions)
    return [
        _merge_carrier_rows(carrier_rows[index::condition_count], film.is_crystalline, [rule.method, couplings.method])
        | {"molecules": len(film), "pairs": len(pairs)}
        for index in range(condition_count)
    ]


def _merge_carrier_rows(rows: list[Row], is_crystalline: bool, upstream_methods: list[str]) -> Row:
    """Merge the carriers' rows for one condition, with the carrier as the prefix of its columns."""
    return (
        {name: rows[0][name] for name in (*_CONDITION_COLUMNS, *_MATERIAL_COLUMNS)}
        | {f"{row['carrier']}_{name}": row[name] for row in rows for name in _list_carrier_columns(is_crystalline)}
        | {"method": "; ".join([*upstream_methods, *dict.fromkeys(row["method"] for row in rows)])}
        | {"note": "; ".join(f"{row['carrier']}s: {row['note']}" for row in rows if row["note"]) or None}
    )


def _list_periodic_structures(path: Path) -> list[tuple[str | None, _StructureReader]]:
    """Return the block name and the reader of each crystal or morphology in `path`; none if it holds molecules."""
    if path.suffix.lower() not in (".cif", ".gro", ".pdb"):
        return []
    # Deferred: molecules need neither the CIF parser nor, in this process, xTB.
    from ocnet.film.cif.blocks import read_cif_blocks
    from ocnet.film.crystal import build_crystal
    from ocnet.film.morphology import is_morphology_file

    if path.suffix.lower() == ".cif":
        return [(block.name, partial(build_crystal, block)) for block in read_cif_blocks(path)]
    if not is_morphology_file(path):
        return []
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return [(None, partial(_read_morphology_with_notes, path.absolute()))]


def _read_morphology_with_notes(path: Path) -> tuple[Film, list[str]]:
    from ocnet.film.morphology import read_morphology

    return read_morphology(path), ["the coordinates were used as given, so σ includes any thermal vibrations in them"]


def _stream_structure_rows(
    path: Path,
    structures: list[tuple[str | None, _StructureReader]],
    compute_rows: Callable[[Film], list[Row]],
    settings: TransportSettings,
    max_worker_count: int | None,
) -> ResultStream:
    def compute_structure_rows(read_structure: _StructureReader) -> list[Row]:
        film, notes = read_structure()
        smiles = ".".join(species.smiles for species in film.species)
        columns = {"smiles": smiles, "standard_smiles": smiles}
        return [row | columns | {"note": join_notes(*notes, row["note"])} for row in compute_rows(film)]

    block_names, readers = zip(*structures, strict=True)
    is_crystalline = block_names[0] is not None
    schema = {"smiles": pl.String} | _build_schema(settings, is_crystalline)

    def iter_batches() -> Iterator[pl.DataFrame]:
        with WorkerPool(*allocate_cores(max_worker_count, len(readers))) as pool:
            for name, outcome in zip(block_names, pool.map(compute_structure_rows, readers, _TIMEOUT_S), strict=True):
                rows: Sequence[Row | Failure] = outcome if isinstance(outcome, list) else [outcome]
                source = {"file": path.name} | ({"block": name} if is_crystalline else {})
                yield ResultTable.from_outcomes(rows, schema).join_input_columns(pl.DataFrame([source] * len(rows)))

    return ResultStream(len(readers) * len(settings.conditions), iter_batches())


def _list_carrier_columns(is_crystalline: bool) -> list[str]:
    return [*_CARRIER_COLUMNS, *(f"{name}_cm2_vs" for name in TENSOR_INDICES if is_crystalline)]


def _build_schema(settings: TransportSettings, is_crystalline: bool) -> dict[str, type[pl.DataType]]:
    prefixed = [f"{carrier}_{name}" for carrier in settings.carriers for name in _list_carrier_columns(is_crystalline)]
    names = [*_CONDITION_COLUMNS, *prefixed, *_MATERIAL_COLUMNS]
    schema = {name: pl.String if name.endswith("_source") else pl.Float64 for name in names}
    return (
        schema
        | {"molecules": pl.Int64, "pairs": pl.Int64}
        | dict.fromkeys(("standard_smiles", "method", "note"), pl.String)
    )
