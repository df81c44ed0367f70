import os
import pickle
from functools import cache

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import AllChem
from scipy.spatial.distance import pdist

from ocnet.errors import InputError, ItemError
from ocnet.io.table import read_table
from ocnet.units import ANGSTROM_PER_BOHR

WATER = "O 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"
FURAN = "c1ccoc1"
DICATION = "c1c[nH+]cc[nH+]1"


@cache
def build_conformer(smiles):
    structure = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(structure, randomSeed=1)
    AllChem.MMFFOptimizeMolecule(structure)
    return structure


def get_atoms(smiles):
    structure = build_conformer(smiles)
    return [atom.GetSymbol() for atom in structure.GetAtoms()], structure.GetConformer().GetPositions()


def format_atoms(symbols, positions, template="{symbol} {x:.6f} {y:.6f} {z:.6f}"):
    atoms = enumerate(zip(symbols, positions, strict=True), 1)
    return "".join(template.format(index=i, symbol=s, x=x, y=y, z=z) + "\n" for i, (s, (x, y, z)) in atoms)


def format_xyz(smiles, comment="", **options):
    symbols, positions = get_atoms(smiles)
    return f"{len(symbols)}\n{comment}\n{format_atoms(symbols, positions, **options)}"


def test_sdf_reader_keeps_fields_and_gives_geometry_only_in_3d(read_content):
    drawing = Chem.MolToMolBlock(Chem.MolFromSmiles(FURAN))
    fields = "> <gap>\n6.5\n\n> <gap>\n6.6\n\n"
    records = [
        drawing + fields,
        "junk\n",
        "\n" + Chem.MolToMolBlock(build_conformer(FURAN)),
        drawing.replace("2D", "3D"),
    ]
    batch = read_content("$$$$\n".join(records), "dyes.sdf")
    assert batch.columns.select("gap", "gap_2").rows() == [("6.5", "6.6"), *[(None, None)] * 3]
    results = [batch.entries[index].load() for index in (0, 2, 3)]
    assert [(molecule.smiles, len(geometry or ())) for molecule, geometry in results] == [(FURAN, n) for n in (0, 9, 0)]
    with pytest.raises(ItemError, match="SDF"):
        batch.entries[1].load()


def test_sdf_reader_rejects_bohr_and_oversized_counts(read_content):
    structure = Chem.Mol(build_conformer(FURAN))
    oversized = Chem.MolToV3KMolBlock(structure).replace("COUNTS 9", "COUNTS 900000000")
    structure.GetConformer().SetPositions(structure.GetConformer().GetPositions() / ANGSTROM_PER_BOHR)
    entries = read_content(f"{Chem.MolToMolBlock(structure)}$$$$\n{oversized}", "a.sdf").entries
    for entry, message in zip(entries, ["bohr", "declares over"], strict=True):
        for load in (entry.load, entry.load_geometry):
            with pytest.raises(ItemError, match=message):
                load()


def test_xyz_reader_isolates_bad_frames(read_content):
    frames = [f"4\n\n{WATER}", f"2\n\n{WATER}", "1\n\nXx 0 0 0\n", "1\n\nC 0 nan 0\n", f"3\nj=1.5 charge=1\n{WATER}"]
    batch = read_content("".join(frames), "frames.xyz")
    assert [bool(entry.read_error) for entry in batch.entries] == [True] * 4 + [False]
    assert batch.columns["j"][4] == "1.5"
    water = batch.entries[4].load_geometry()
    assert (water.atomic_numbers.tolist(), water.positions_angstrom[1, 0], water.charge) == ([8, 1, 1], 0.96, 1)


@pytest.mark.parametrize(
    "comment",
    [
        *("charge=2", "2 1", "2,1", "+2", "Charge: +2", "E = -3.1, charge 2", "chrg=2.0", "total_charge=2+"),
        *("Charge = 2 Multiplicity = 1", '{"charge": 2, "spin": 1}', "pyrazinium dication", f"smiles={DICATION}"),
    ],
)
def test_xyz_reader_reads_charge(read_content, comment):
    molecule, geometry = read_content(format_xyz(DICATION, comment), "a.xyz").entries[0].load()
    assert (molecule.smiles, geometry.charge) == (DICATION, 2)


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("0 3", "multiplicity 3"),
        ("mult=3", "multiplicity 3"),
        ("uhf: 2", "multiplicity 3"),
        ("charge=0 chrg=2", "different charges"),
        ("charge=0 charge=2", "different charges"),
        ("charge=0.5", "not a whole number"),
        ("formula=C4H4S", "but the structure is C4H4O"),
        ("smiles=c1ccsc1", "the SMILES is C4H4S"),
        ("smiles=C#CC(C)=O", "an isomer of the SMILES"),
        ('Lattice="9 0 0 9 0 0 0 0 9"', "lattice vectors"),
    ],
)
def test_xyz_reader_rejects_contradicting_comment(read_content, comment, message):
    with pytest.raises(ItemError, match=message):
        read_content(format_xyz(FURAN, comment), "a.xyz").entries[0].load()


def test_xyz_reader_keeps_commas_in_values(read_content):
    batch = read_content(f"3\nhomo=-6,12 gap=2,345.5, a=1;b=2\n{WATER}", "a.xyz")
    assert batch.columns.to_dicts() == [{"homo": "-6,12", "gap": "2,345.5", "a": "1", "b": "2"}]


def format_gaussian(route="#p opt=modredundant", scale=1, **options):
    symbols, positions = get_atoms(FURAN)
    return f"%mem=1GB\n{route}\n\n0 1\n\n0 1\n{format_atoms(symbols, positions / scale, **options)}\nB 1 2 F\n"


def format_mol2(smiles, types, charge=0):
    symbols, positions = get_atoms(smiles)
    template = f"{{index}} A{{index}} {{x:.5f}} {{y:.5f}} {{z:.5f}} {{symbol}} 1 MOL {charge / len(symbols):.4f}"
    atoms = format_atoms([types[symbol] for symbol in symbols], positions, template)
    return f"# comment\n@<TRIPOS>MOLECULE\nname\n{len(symbols)} 0\nSMALL\nUSER_CHARGES\n\n@<TRIPOS>ATOM\n{atoms}"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.xyz", format_xyz(FURAN, template="{symbol}{index} {x:.6f} {y:.6f} {z:.6f}")),
        ("qm9.xyz", format_xyz(FURAN, template="{symbol}\t{x:.6f}*^0\t{y}\t{z}\t0.1") + "1.5 2.5 3.5 4.5\nC1=COC=C1\n"),
        (
            "a.extxyz",
            format_xyz(FURAN, "Properties=forces:R:3:pos:R:3:species:S:1", template="1 2 3 {x} {y} {z} {symbol}"),
        ),
        ("a.gjf", format_gaussian() + "\n--Link1--\n# td geom=check\n\ntitle\n\n0 1\n"),
        ("frozen.com", format_gaussian(template="{symbol}(Fragment=1) -1 {x} {y} {z}")),
        ("bohr.gjf", format_gaussian("# hf units=(au)", ANGSTROM_PER_BOHR)),
        ("tripos.mol2", format_mol2(FURAN, {"C": "C.ar", "O": "O.2", "H": "H"})),
        ("gaff.mol2", format_mol2(FURAN, {"C": "cd", "O": "os", "H": "ha"})),
        ("a.pdb", Chem.MolToPDBBlock(build_conformer(FURAN))),
    ],
    ids=lambda value: value.partition("\n")[0][:12],
)
def test_structure_formats_give_same_geometry(read_content, name, content):
    (entry,) = read_content(content, name).entries
    assert entry.load()[0].smiles == FURAN
    np.testing.assert_allclose(entry.load_geometry().positions_angstrom, get_atoms(FURAN)[1], atol=1e-3)


def test_structure_formats_keep_charge(read_content):
    contents = {
        "a.gjf": f"# hf\n\ntitle\n\n2 1\n{format_atoms(*get_atoms(DICATION))}",
        "a.mol2": format_mol2(DICATION, {"C": "C.ar", "N": "N.ar", "H": "H"}, charge=2),
        "a.pdb": Chem.MolToPDBBlock(build_conformer(DICATION)),
    }
    for name, content in contents.items():
        assert read_content(content, name).entries[0].load()[0].smiles == DICATION


def test_gaussian_reader_reads_z_matrix(read_content):
    content = "# hf\n\nwater\n\n0 1\nO\nH 1 r\nH 1 r 2 a\n\nr=0.96\na 90.0\n"
    geometry = read_content(content, "a.gjf").entries[0].load_geometry()
    assert pdist(geometry.positions_angstrom) == pytest.approx([0.96, 0.96, 0.96 * 2**0.5])


def test_pdb_reader_reads_models_and_bond_orders(read_content):
    models = [Chem.MolToPDBBlock(Chem.RemoveHs(build_conformer(smiles))) for smiles in (FURAN, "C=CC#N")]
    assert [entry.load()[0].smiles for entry in read_content("".join(models), "a.pdb").entries] == [FURAN, "C=CC#N"]


@given(offset=st.tuples(*[st.floats(0, 15)] * 3), skew=st.floats(-6, 6))
def test_periodic_frame_is_unwrapped(tmp_path_factory, offset, skew):
    symbols, monomer = get_atoms(FURAN)
    dimer = np.vstack([monomer, monomer + np.array([0.5, 0.3, 3.6])]) + offset
    lattice = np.array([[16, 0, 0], [skew, 16, 0], [1, 2, 16]])
    wrapped = dimer @ np.linalg.inv(lattice) % 1 @ lattice
    path = tmp_path_factory.mktemp("periodic") / "a.xyz"
    path.write_text(f'18\nLattice="{" ".join(map(str, lattice.flat))}"\n{format_atoms(symbols * 2, wrapped)}')
    geometry = read_table(path).read_all().entries[0].load_geometry()
    np.testing.assert_allclose(pdist(geometry.positions_angstrom), pdist(dimer), atol=1e-4)


def test_periodic_frame_keeps_lattice_translate_and_rejects_chain(read_content):
    symbols, monomer = get_atoms(FURAN)
    dimer = np.vstack([monomer, monomer + np.array([0, 0, 4])])
    chain = "C 0 0 0\nC 1.23 0.66 0\nH 0 -1.09 0\nH 1.23 1.75 0\n"
    frames = (
        f'18\nLattice="9 0 0 0 9 0 0 0 4"\n{format_atoms(symbols * 2, dimer)}4\nLattice="2.46 0 0 0 9 0 0 0 9"\n{chain}'
    )
    stack, polymer = read_content(frames, "a.xyz").entries
    np.testing.assert_allclose(stack.load_geometry().positions_angstrom, dimer, atol=1e-5)
    with pytest.raises(ItemError, match="polymer"):
        polymer.load()


@given(
    name=st.sampled_from(["a.xyz", "a.sdf", "a.gjf", "a.mol2", "a.pdb"]),
    start=st.integers(0, 900),
    length=st.integers(0, 60),
    insertion=st.text('0123456789 \n.-="C', max_size=4),
)
def test_damaged_structure_file_raises_only_declared_errors(tmp_path_factory, name, start, length, insertion):
    content = {
        "a.xyz": format_xyz(FURAN, 'charge=0 Lattice="9 0 0 0 9 0 0 0 9"'),
        "a.sdf": Chem.MolToMolBlock(build_conformer(FURAN)),
        "a.gjf": format_gaussian(),
        "a.mol2": format_mol2(FURAN, {"C": "C.2", "O": "O.3", "H": "H"}),
        "a.pdb": Chem.MolToPDBBlock(build_conformer(FURAN)),
    }[name]
    start %= len(content)
    path = tmp_path_factory.mktemp("damaged") / name
    path.write_text(content[:start] + insertion + content[start + length :])
    try:
        geometry = read_table(path).read_all().entries[0].load_geometry()
    except (InputError, ItemError) as error:
        assert str(error)
    else:
        assert np.isfinite(geometry.positions_angstrom).all()


def test_lmdb_reader_builds_only_bounded_plain_data(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    positions = np.asfortranarray([[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]], dtype=np.float32)
    record = {
        "atoms": np.array(["O", "H", "H"]),
        "coordinates": [positions],
        "target": np.float64(2.5),
        "features": np.array([1, 2]),
        "smi": "O",
    }
    nested = [0]
    for _ in range(9):
        nested = [nested] * 30
    with lmdb.open(str(tmp_path / "set.lmdb"), subdir=False) as store, store.begin(write=True) as transaction:
        for protocol in (2, 4, 5):
            transaction.put(str(protocol).encode(), pickle.dumps(record, protocol))
        transaction.put(b"10", pickle.dumps(DirectoryCreator()))
        transaction.put(b"11", pickle.dumps(record | {"target": nested}))
    batch = read_table(tmp_path / "set.lmdb").read_all()
    assert batch.columns.select("target", "features_1").rows() == [("2.5", "2")] * 3 + [(None, None)] * 2
    for entry in batch.entries[:3]:
        np.testing.assert_array_equal(entry.load_geometry().positions_angstrom, positions)
        assert entry.load()[0].smiles == "O"
    assert "only plain data" in batch.entries[3].read_error
    assert "over 1,000,000 values" in batch.entries[4].read_error
    assert not (tmp_path / "executed").exists()
