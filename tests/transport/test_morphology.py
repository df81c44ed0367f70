from dataclasses import replace

import numpy as np
import pytest

from ocnet.errors import ItemError
from ocnet.film.elements import ELEMENTS
from ocnet.film.morphology import is_morphology_file, read_morphology
from ocnet.film.pairs import find_neighbor_pairs
from ocnet.film.pdb import format_pdb
from ocnet.workflows.mobility import mobility


def format_gro(film, mask=slice(None), cell_scale=1.0):
    """Return `film` with its atoms wrapped into the box, which splits molecules, and its dopants first."""
    edge_nm = film.cell_angstrom[0, 0] / 10
    atoms = list(
        zip(film.atom_molecule_indices, film.atomic_numbers, film.positions_angstrom / 10 % edge_nm, strict=True)
    )
    lines = [
        f"{molecule + 1:5d}MOL  {ELEMENTS[number].name.upper() + str(index % 100):>5}{index + 1:5d}"
        + "".join(f"{value:8.3f}" for value in position)
        for index, (molecule, number, position) in enumerate(reversed(atoms))
    ]
    lines = np.array(lines)[mask].tolist()
    return "\n".join(["blend", str(len(lines)), *lines, f"{cell_scale * edge_nm:10.5f}" * 3, ""])


@pytest.mark.parametrize(("name", "format_film"), [("film.gro", format_gro), ("film.PDB", format_pdb)])
def test_read_morphology_recovers_film(blend_film, tmp_path, name, format_film):
    (path := tmp_path / name).write_text(format_film(blend_film))
    film = read_morphology(path)
    assert is_morphology_file(path) and not film.is_crystalline
    assert [species.smiles for species in film.species] == [species.smiles for species in blend_film.species]
    assert np.bincount(film.species_index).tolist() == [12, 4]
    assert film.density_g_cm3 == pytest.approx(blend_film.density_g_cm3, rel=1e-3)
    assert film.species[1].charges_e == pytest.approx(blend_film.species[1].charges_e, abs=2e-3)
    contacts, expected = (np.sort(find_neighbor_pairs(f).distance_angstrom)[:80] for f in (film, blend_film))
    assert contacts == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("format_film", "reason"),
    [
        (lambda film: format_gro(film, film.atomic_numbers[::-1] > 1), "no hydrogens"),
        (lambda film: format_gro(film, cell_scale=3), "no vacuum"),
        (lambda film: format_gro(film, cell_scale=0), "8 Å wide"),
        (lambda film: format_gro(film) * 2, "it has 2"),
        (lambda film: format_gro(film)[:2000], "cannot read|it has 0"),
    ],
    ids=["united atoms", "vacuum", "no box", "two frames", "truncated"],
)
def test_read_morphology_names_cause_of_rejection(blend_film, tmp_path, format_film, reason):
    (path := tmp_path / "film.gro").write_text(format_film(blend_film))
    with pytest.raises(ItemError, match=reason):
        read_morphology(path)


def test_pdb_of_one_molecule_is_not_a_morphology(blend_film, tmp_path):
    (path := tmp_path / "molecule.pdb").write_text(
        format_pdb(replace(blend_film, species_index=np.zeros(1, dtype=int)))
    )
    assert not is_morphology_file(path)


def test_mobility_of_morphology_matches_its_film(blend_film, tmp_path):
    (path := tmp_path / "film.pdb").write_text(format_pdb(blend_film))
    (row,) = mobility(path, carriers=["hole"], hole_reorg_ev=0.18, outer_reorg_ev=0.02, disorder=False).to_dicts()
    assert (row["status"], row["file"], row["molecules"]) == ("ok", "film.pdb", 16)
    assert row["hole_mobility_cm2_vs"] == pytest.approx(0.493, rel=0.1)  # by kinetic Monte Carlo, in test_film_mobility
