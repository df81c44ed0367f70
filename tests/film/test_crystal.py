from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from ocnet.chem.molecule import parse_smiles
from ocnet.errors import InputError, ItemError
from ocnet.film.cif.blocks import read_cif_blocks
from ocnet.film.crystal import build_crystal, read_crystal
from ocnet.film.pairs import find_neighbor_pairs

BENZENE_EDGES, LARGE_EDGES = (7.4, 9.4, 6.8), (16.0, 15.0, 14.0)
BENZENE = "c1ccccc1"


@dataclass(frozen=True)
class Site:
    symbol: str
    position_angstrom: np.ndarray
    occupancy: float | str = 1
    group: int | str = "."
    suffix: str = ""


def get_ring_direction(index, rotation_rad=0.0):
    angle = index * np.pi / 3 + 0.3 + rotation_rad
    return np.cos(angle) * np.array([0.7, 0, 0.714]) + np.sin(angle) * np.array([0, 1.0, 0])


def build_ring(count=3, rotation_rad=0.0, substituted=(), **fields):
    """Return benzene sites about the origin, which the faces of the cell cut, less `substituted` hydrogens."""
    return [
        Site(symbol, radius * get_ring_direction(index, rotation_rad), **fields)
        for symbol, radius in (("C", 1.39), ("H", 2.34))
        for index in range(count)
        if symbol == "C" or index not in substituted
    ]


def build_substituent(symbol, index, bond_angstrom, *fields):
    return Site(symbol, (1.39 + bond_angstrom) * get_ring_direction(index), *fields)


def build_methyl_hydrogens(rotation_deg, *fields):
    axis = get_ring_direction(0)
    rotations = Rotation.from_rotvec(np.outer(np.radians(rotation_deg + np.array([0, 120, 240])), axis))
    offsets = rotations.apply(0.33 * axis + 0.92 * get_ring_direction(1.5))
    return [Site("H", 2.89 * axis + offset, *fields) for offset in offsets]


def build_molecule(smiles, center=(0, 0, 0), has_hydrogens=True, **fields):
    structure = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(structure, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(structure)
    positions = structure.GetConformer().GetPositions()
    return [
        Site(atom.GetSymbol(), position, **fields)
        for atom, position in zip(structure.GetAtoms(), positions - positions.mean(axis=0) + center, strict=True)
        if has_hydrogens or atom.GetAtomicNum() > 1
    ]


def format_cif(sites, group="P -1", edges=LARGE_EDGES, formula=None, z=None, density=None, extra=""):
    tags = {f"_cell_length_{axis}": f"{edge}(2)" for axis, edge in zip("abc", edges, strict=True)}
    tags |= {f"_cell_angle_{name}": 90 for name in ("alpha", "beta", "gamma")}
    tags |= {"_symmetry_space_group_name_H-M": f"'{group}'", "_chemical_formula_sum": formula and f"'{formula}'"}
    tags |= {"_cell_formula_units_Z": z, "_exptl_crystal_density_diffrn": density}
    lines = ["data_test", extra, *(f"{tag} {value or '?'}" for tag, value in tags.items()), "loop_"]
    lines += [f"_atom_site_{tag}" for tag in ("label", "fract_x", "fract_y", "fract_z", "occupancy", "disorder_group")]
    for index, site in enumerate(sites):
        coordinates = " ".join(f"{value:.5f}" for value in site.position_angstrom / edges)
        lines.append(f"{site.symbol}{index}{site.suffix} {coordinates} {site.occupancy} {site.group}")
    return "\n".join([*lines, ""])


BENZENE_CIF = format_cif(build_ring(), "P b c a", BENZENE_EDGES, "C6 H6", 4, 1.097)
XYLENE_CORE = [*build_ring(substituted=[0]), build_substituent("C", 0, 1.5)]
HYDROQUINONE_WITHOUT_OH = [*build_ring(substituted=[0]), build_substituent("O", 0, 1.37)]
NAPHTHALENE = build_molecule("c1ccc2ccccc2c1")
FAR = (8, 7.5, 7)


@pytest.fixture
def read_text(tmp_path):
    def build_from_text(text):
        (tmp_path / "crystal.cif").write_bytes(text if isinstance(text, bytes) else text.encode())
        (block,) = read_cif_blocks(tmp_path / "crystal.cif")
        return build_crystal(block)

    return build_from_text


def list_smiles(crystal):
    return [crystal.unit_cell.get_species(index).smiles for index in range(len(crystal.unit_cell))]


@pytest.mark.parametrize(
    "sites",
    [build_ring(), build_ring(6), build_ring(occupancy=0.3, rotation_rad=0.3) + build_ring(occupancy=0.7)],
    ids=["half molecule", "whole molecule", "disordered"],
)
def test_crystal_has_whole_molecules_with_neutron_hydrogens(read_text, sites):
    crystal = read_text(format_cif(sites, "P b c a", BENZENE_EDGES))
    cell = crystal.unit_cell
    assert list_smiles(crystal) == [BENZENE] * 4 and cell.is_crystalline
    assert cell.density_g_cm3 == pytest.approx(1.097, abs=0.001)
    assert cell.positions_angstrom == pytest.approx(read_text(BENZENE_CIF).unit_cell.positions_angstrom, abs=1e-3)
    for index in range(4):
        distances = pdist(cell.get_geometry(index).positions_angstrom)
        assert (distances.min(), distances.max()) == pytest.approx((1.083, 4.946), abs=0.003)


def insert_before_cell(text):
    return BENZENE_CIF.replace("_cell_length_a", f"{text}\n_cell_length_a")


SYNTAX_VARIANTS = {
    "carriage returns": BENZENE_CIF.replace("\n", "\r"),
    "byte order mark": "\ufeff" + BENZENE_CIF.replace("\n", "\r\n"),
    "latin-1": insert_before_cell("_publ_contact_author_name Müller").encode("latin-1"),
    "unterminated quote": insert_before_cell("_exptl_crystal_colour 'deep blue,\n plate'"),
    "no value": insert_before_cell("_exptl_crystal_description"),
    "unquoted words": insert_before_cell("_diffrn_source sealed tube"),
    "duplicate tags": insert_before_cell(
        "_diffrn_ambient_temperature 100\n_diffrn_ambient_temperature 90\n_cell_angle_beta 90"
    ),
    "incomplete loop": insert_before_cell("loop_\n_publ_author_name\n_publ_author_address\nA B C"),
    "text before block": "Deposited by email\n" + BENZENE_CIF,
    "upper case": BENZENE_CIF.upper(),
    "dotted tags": BENZENE_CIF.replace("_cell_", "_cell.").replace("_atom_site_", "_atom_site."),
    "hall symbol": insert_before_cell("_space_group_name_Hall '-P 2ac 2ab'").replace("'P b c a'", "P b c a"),
    "fixed occupancy": BENZENE_CIF.replace(" 1 .", " 11.0 ."),
}


@pytest.mark.parametrize("name", SYNTAX_VARIANTS)
def test_crystal_is_unaffected_by_irrelevant_syntax(read_text, name):
    expected = read_text(BENZENE_CIF).unit_cell.positions_angstrom
    assert read_text(SYNTAX_VARIANTS[name]).unit_cell.positions_angstrom == pytest.approx(expected)


def build_half_substituted(symbol, bond_angstrom, indices, groups):
    sites = build_ring(substituted=indices)
    for index in indices:
        sites += [build_substituent(symbol, index, bond_angstrom, 0.5, groups[0])]
        sites += [build_substituent("H", index, 0.95, 0.5, groups[1])]
    return sites


DISORDER_CASES = {
    "halogen on inversion center": (build_half_substituted("Br", 1.89, [0], (1, 2)), "Brc1ccccc1"),
    "halogen without groups": (build_half_substituted("Cl", 1.73, [0], ".."), "Clc1ccccc1"),
    "two halogens on one side": (build_half_substituted("F", 1.35, [0, 1], (2, 1)), "Fc1ccccc1F"),
    "two halogens without groups": (build_half_substituted("F", 1.35, [0, 1], ".."), "Fc1ccccc1F"),
    "six half hydrogens": (
        XYLENE_CORE + build_methyl_hydrogens(0, 0.5) + build_methyl_hydrogens(60, 0.5),
        "Cc1ccc(C)cc1",
    ),
    "four parts below half": (
        XYLENE_CORE
        + [s for n, p in enumerate((0.2, 0.4, 0.25, 0.15)) for s in build_methyl_hydrogens(30 * n, p, n + 1)],
        "Cc1ccc(C)cc1",
    ),
    "groups without occupancies": (
        XYLENE_CORE + build_methyl_hydrogens(0, "?", 1) + build_methyl_hydrogens(60, "?", 2),
        "Cc1ccc(C)cc1",
    ),
    "suppressed sites": (build_ring() + build_ring(rotation_rad=0.3, suffix="?"), BENZENE),
    "equal parts without groups": (build_ring(occupancy=0.5) + build_ring(occupancy=0.5, rotation_rad=0.4), BENZENE),
    "minor part without hydrogens": (
        build_ring(occupancy=0.55, group=2) + build_ring(occupancy=0.45, group=1, rotation_rad=0.4)[:3],
        BENZENE,
    ),
    "whole molecule on inversion center": (build_molecule("c1ccc2cccc2cc1", occupancy=0.5, group=-1), "c1ccc2cccc2cc1"),
    "whole molecule without groups": (build_molecule("c1ccc2sccc2c1", occupancy=0.5), "c1ccc2sccc2c1"),
}


@pytest.mark.parametrize("name", DISORDER_CASES)
def test_crystal_disorder_gives_one_molecule_of_the_compound(read_text, name):
    """No formula is declared, so the occupancies alone must determine the compound."""
    sites, smiles = DISORDER_CASES[name]
    assert list_smiles(read_text(format_cif(sites))) == [parse_smiles(smiles).smiles]


def test_crystal_disorder_keeps_composition_of_each_molecule(read_text):
    text = format_cif(build_half_substituted("Cl", 1.73, [0], (1, 2)), "P b c a", formula="C6 H5 Cl", z=4)
    crystal = read_text(text)
    assert list_smiles(crystal) == ["Clc1ccccc1"] * 4
    assert crystal.notes == ["one part of each disordered group was kept"]


@pytest.mark.parametrize(
    ("solvent", "formula", "note"),
    [
        (build_molecule("O", FAR), "C10 H10 O", "solvent dropped: 1 H2O"),
        (build_molecule("O", FAR, has_hydrogens=False), "C10 H10 O", "solvent dropped: 1 O"),
        (build_molecule("ClCCl", FAR, has_hydrogens=False), "C10 H8", "solvent dropped: 1 CCl2"),
        (build_molecule("Cc1ccccc1", FAR, occupancy=0.6), "C14.2 H12.8", "solvent dropped: 1 C7H8"),
        (build_molecule("CCC", FAR, has_hydrogens=False, occupancy=0.7), None, "solvent dropped: 1 C3"),
    ],
)
def test_crystal_drops_solvent_with_note(read_text, solvent, formula, note):
    crystal = read_text(format_cif(solvent + NAPHTHALENE, "P 1", formula=formula, z=1))
    assert list_smiles(crystal) == ["c1ccc2ccccc2c1"]
    assert crystal.notes == [note]


def test_crystal_keeps_coformer_after_largest_molecule(read_text):
    crystal = read_text(format_cif(build_molecule("O=C1C=CC(=O)C=C1", FAR) + NAPHTHALENE, "P 1", formula="C16 H12 O2"))
    assert [species.smiles for species in crystal.unit_cell.species] == ["c1ccc2ccccc2c1", "O=C1C=CC(=O)C=C1"]


@pytest.mark.parametrize(
    ("declarations", "note"),
    [
        ({"formula": "C5 H4", "z": 2}, None),
        ({"formula": "C10 D8", "z": 1, "density": 0.0673}, None),
        ({"formula": "C10 H8", "z": 4, "density": 0.0633}, "Z is 1"),
        ({"formula": "C11 H9 Cl3", "z": 1, "extra": "_platon_squeeze_details x"}, "other CHCl3"),
        ({"formula": "C11 H9 Cl3", "z": 1, "extra": "_chemical_formula_moiety 'C10 H8, C H Cl3'"}, "other CHCl3"),
    ],
)
def test_crystal_accepts_explained_declarations(read_text, declarations, note):
    crystal = read_text(format_cif(NAPHTHALENE, "P 1", **declarations))
    assert list_smiles(crystal) == ["c1ccc2ccccc2c1"]
    assert [note in text for text in crystal.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("smiles", "formula"), [("C=CCc1ccc(C#C)s1", "C9 H8 S"), ("CC(C)c1ccncc1C(C)=O", "C10 H13 N O")]
)
def test_crystal_adds_carbon_hydrogens_that_formula_confirms(read_text, smiles, formula):
    crystal = read_text(format_cif(build_molecule(smiles, has_hydrogens=False), "P 1", formula=formula, z=1))
    assert list_smiles(crystal) == [parse_smiles(smiles).smiles]
    assert "placed by geometry" in crystal.notes[0]


def test_crystal_ignores_placeholder_formula_with_note(read_text):
    crystal = read_text(format_cif(build_molecule("CCCCCc1ccccc1"), "P 1", formula="C10 H10", z=1))
    assert list_smiles(crystal) == ["CCCCCc1ccccc1"]
    assert crystal.notes == ["_chemical_formula_sum 'C10 H10' is a placeholder, and was ignored"]


def format_operations(*triplets):
    return "loop_\n_symmetry_equiv_pos_as_xyz\n" + "\n".join(triplets)


WATER_OXYGEN = Site("O", np.array(FAR))
REJECTED_CASES = {
    "hydroxyl hydrogens omitted": (format_cif(HYDROQUINONE_WITHOUT_OH, formula="C6 H6 O2"), "hydrogens are missing"),
    "omitted in a hydrate": (
        format_cif([*HYDROQUINONE_WITHOUT_OH, WATER_OXYGEN], formula="C6 H8 O3", z=1),
        "hydrogens are missing",
    ),
    "omitted without formula": (format_cif(HYDROQUINONE_WITHOUT_OH), "hydrogens or the charge missing"),
    "no hydrogens or formula": (format_cif(build_ring()[:3]), "no hydrogens"),
    "no hydrogens, other formula": (format_cif(build_ring()[:3], formula="C6 H12", z=1), "hydrogens are missing"),
    "other compound": (format_cif(NAPHTHALENE, "P 1", formula="C14 H10", z=1), "C10H8.*C14H10"),
    "smaller compound": (format_cif(NAPHTHALENE, "P 1", formula="C6 H6", z=1), "C10H8.*C6H6"),
    "substituent doubled by symmetry": (
        format_cif(XYLENE_CORE + build_methyl_hydrogens(0), formula="C7 H8", z=1),
        "C8H10.*C7H8",
    ),
    "extra ethyl group": (format_cif(build_molecule("CCc1ccccc1"), "P 1", formula="C6 H6", z=1), "C8H10.*C6H6"),
    "saturated analog": (format_cif(build_molecule("C1CCCCC1"), "P 1", formula="C6 H6", z=1), "C6H12.*C6H6"),
    "other element": (format_cif(NAPHTHALENE, "P 1", formula="C9 H7 N", z=1), "C10H8.*C9H7N"),
    "missing symmetry": (format_cif(NAPHTHALENE, "P 1", formula="C10 H8", z=2, density=0.127), "Z = 2"),
    "spurious symmetry": (BENZENE_CIF.replace("_Z 4", "_Z 2").replace("1.097", "0.549"), "Z = 2"),
    "other density": (BENZENE_CIF.replace("1.097", "1.3"), "1.097 g/cm³.*1.3"),
    "declared salt": (format_cif(NAPHTHALENE, "P 1", extra="_chemical_formula_moiety 'C10 H8 2+, 2(Cl 1-)'"), "salt"),
    "undeclared counter-ion": (
        format_cif([*NAPHTHALENE, replace(WATER_OXYGEN, symbol="Br")], "P 1"),
        "Br is not a neutral",
    ),
    "overlap": (format_cif(build_ring() + build_ring(rotation_rad=0.2)), "overlap"),
    "polymer": (format_cif([Site("S", np.zeros(3))], "P 1", (2.1, 9, 9)), "polymer"),
    "unknown space group": (format_cif(build_ring(), "nonsense"), "space group 'nonsense'"),
    "truncated operations": (format_cif(build_ring(), extra=format_operations("x,y,z", "-y,x,z")), "not a group"),
    "unquoted operations": (format_cif(build_ring(), extra=format_operations("x, y, z")), "not a symmetry operation"),
    "no cell": (BENZENE_CIF.replace("_cell_length_b", "_other"), "_cell_length_b is missing"),
    "conflicting cell": (insert_before_cell("_cell_length_a 8"), "conflicting"),
    "decimal comma": (BENZENE_CIF.replace("7.4(2)", "7,4"), "_cell_length_a is not a plausible number"),
    "impossible angles": (BENZENE_CIF.replace("beta 90", "beta 190"), "impossible"),
    "thin cell": (format_cif(build_ring(), edges=(7.4, 9.4, 0.01)), "too thin"),
    "huge cell": (format_cif(build_ring(), edges=(900, 900, 900)), "too large"),
    "percent occupancy": (format_cif(build_ring(occupancy=100)), "between 0 and 1"),
    "one point": (format_cif([Site("C", np.ones(3))] * 5000), "overlap"),
}


@pytest.mark.parametrize("name", REJECTED_CASES)
def test_crystal_rejection_names_cause(read_text, name):
    text, reason = REJECTED_CASES[name]
    with pytest.raises(ItemError, match=reason):
        read_text(text)


@pytest.mark.parametrize(
    "content", [b"", b"smiles\nc1ccccc1", BENZENE_CIF.encode("utf-16")], ids=["empty", "csv", "utf-16"]
)
def test_read_cif_blocks_rejects_other_content(read_text, content):
    with pytest.raises(InputError, match="no CIF data block"):
        read_text(content)


def test_read_cif_blocks_limits_values_outside_text_fields(read_text):
    reflections = "1 2 3 4.5\n" * 80_000
    assert len(read_text(f"{BENZENE_CIF}_shelx_hkl_file\n;\n{reflections};\n").unit_cell) == 4
    with pytest.raises(InputError, match="more than 300,000 values"):
        read_text(f"{BENZENE_CIF}loop_\n_refln_index_h\n{reflections}")


def test_read_crystal_selects_block(tmp_path):
    (path := tmp_path / "two.cif").write_text(BENZENE_CIF + format_cif(NAPHTHALENE, "P 1").replace("_test", "_Other"))
    assert read_crystal(path, "Other").species[0].smiles == "c1ccc2ccccc2c1"
    with pytest.raises(InputError, match=r"`block` must name one of the 2 structures .*\(test, other\)"):
        read_crystal(path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_crystal_is_independent_of_site_order_and_cell_translations(read_text, data):
    sites, smiles = DISORDER_CASES[data.draw(st.sampled_from(["halogen on inversion center", "four parts below half"]))]
    translations = np.random.default_rng(data.draw(st.integers(0, 1000))).integers(-2, 3, (len(sites), 3)) * LARGE_EDGES
    moved = [replace(s, position_angstrom=s.position_angstrom + t) for s, t in zip(sites, translations, strict=True)]
    assert list_smiles(read_text(format_cif(data.draw(st.permutations(moved))))) == [smiles]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.integers(0, len(BENZENE_CIF)), length=st.integers(0, 9), text=st.text("0123456789.-?'_ \neC", max_size=3)
)
def test_corrupted_crystal_is_rejected_or_same_compound(read_text, start, length, text):
    try:
        crystal = read_text(BENZENE_CIF[:start] + text + BENZENE_CIF[start + length :])
    except InputError, ItemError:
        crystal = None
    assert crystal is None or list_smiles(crystal) == [BENZENE] * 4


@pytest.mark.parametrize(("name", "molecule_count", "density"), [("naphthalene", 2, 1.249), ("rubrene", 4, 1.296)])
def test_read_crystal_matches_published_structure(reference_data, name, molecule_count, density):
    crystal = read_crystal(reference_data / "crystals" / f"{name}.cif")
    assert (len(crystal), len(crystal.species)) == (molecule_count, 1)
    assert crystal.density_g_cm3 == pytest.approx(density, abs=0.001)
    pairs = find_neighbor_pairs(crystal)
    # Both stack along b, so each molecule is a neighbor of its own image.
    assert ((pairs.first == pairs.second) & (pairs.shift == (0, 1, 0)).all(axis=1)).sum() == molecule_count
