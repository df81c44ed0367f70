"""`generate` and `label`, together with `ingest`."""

import numpy as np
import pytest

from ocnet.chem.conformer import embed
from ocnet.chem.generation.candidates import generate_candidates
from ocnet.chem.molecule import parse_smiles
from ocnet.quantum.labels import LabelSettings, label
from ocplatform.cluster.serial_pool import SerialPool
from ocplatform.lake.tables.molecules import decode_geometry
from ocplatform.stages import generate
from ocplatform.stages.generate import GenerateStage
from ocplatform.stages.ingest import IngestStage
from ocplatform.stages.label import LabelStage
from ocplatform.stages.trial import try_step

SMALL_MOLECULES = {"min_heavy_atoms": 6, "max_heavy_atoms": 12, "iridium_share": 0}


class ReversingPool(SerialPool):
    def map(self, function, items, *arguments):
        return super().map(function, lambda: reversed(list(items())), *arguments)


def test_generate_extends_set_to_first_distinct_molecules(lake, tmp_path, monkeypatch):
    stage = GenerateStage(count=150, **SMALL_MOLECULES)
    sequence = [molecule.smiles for molecule in generate_candidates(stage.settings, 0, 600)]
    expected = list(dict.fromkeys(sequence))[:150]
    assert expected != sequence[:150], "the test needs duplicates"
    (tmp_path / "known.smi").write_text(expected[3])
    try_step(IngestStage(path=tmp_path / "known.smi"), lake)

    assert try_step(GenerateStage(count=40, **SMALL_MOLECULES), lake).new_row_counts["molecules"] == 39
    monkeypatch.setattr(generate, "_MAX_LOCAL_DRAW_COUNT", 0)
    monkeypatch.setattr(generate, "_BLOCK_SIZE", 30)
    try_step(stage, lake, pool=ReversingPool())
    stored = lake.query(
        "FROM molecules JOIN origins USING (molecule_id) WHERE origins.source = 'generated' ORDER BY position"
    )
    assert stored["smiles"].to_list() == expected
    assert stored["molecule_id"].to_list() == [parse_smiles(smiles).id for smiles in expected]
    assert lake.query("FROM molecules").height == 150
    assert not try_step(stage, lake).new_row_counts


def test_label_starts_from_ingested_geometry(lake, tmp_path):
    molecule = parse_smiles("c1ccsc1")
    stretched = 1.03 * embed(molecule).positions_angstrom
    symbols = [atom.GetSymbol() for atom in molecule.graph.GetAtoms()]
    atoms = "".join(f"{symbol} {x} {y} {z}\n" for symbol, (x, y, z) in zip(symbols, stretched, strict=True))
    (tmp_path / "thiophene.xyz").write_text(f"{len(symbols)}\n\n{atoms}")
    (tmp_path / "furan.smi").write_text("c1ccoc1")
    for path in (tmp_path / "thiophene.xyz", tmp_path / "furan.smi"):
        try_step(IngestStage(path=path), lake, name=path.stem)
    try_step(LabelStage(level="fast"), lake)

    start = decode_geometry(lake.query("FROM structures WHERE method = 'input'").row(0, named=True))
    assert np.sort(start.positions_angstrom, axis=0) == pytest.approx(np.sort(stretched, axis=0), abs=1e-5)
    labels = "labels JOIN structures USING (structure_id, molecule_id) JOIN molecules USING (molecule_id)"
    settings = LabelSettings("fast")
    assert dict(lake.query(f"SELECT smiles, gap_ev FROM {labels}").rows()) == {
        "c1ccsc1": pytest.approx(label(molecule, settings, start).properties["gap_ev"]),
        "c1ccoc1": pytest.approx(label(parse_smiles("c1ccoc1"), settings).properties["gap_ev"]),
    }
