"""A t-SNE map of a sample of each set of molecules, as in figure 2 of the paper."""

import base64
import gzip
import json
from dataclasses import dataclass

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from ocnet.arrays import Array
from ocnet.io.display.drawings import draw_molecule
from ocplatform.lake.sql import SqlSession
from ocplatform.report.charts import COLORS

_MAX_POINT_COUNT = 1500
_MIN_POINT_COUNT = 5
_MAX_HEAVY_ATOM_COUNT = 150  # With the point count, this bounds the size of the drawings.


@dataclass(frozen=True)
class MoleculeMap:
    """The data of the interactive map."""

    sets: list[tuple[str, str]]  # name and color
    points: list[tuple[float, float, str]]  # x and y, from 0 to 1, and color
    details: str  # each point's name, set, SMILES and drawing: JSON, gzipped, in base 64


def build_molecule_map(session: SqlSession) -> MoleculeMap | None:
    """Embed a sample of each set of molecules in `session`, or return None if there are too few."""
    # Ids are hashes, so the lowest ones are an unbiased and reproducible sample.
    sample = session.query(f"""
        WITH sets AS (
            SELECT coalesce(family, source) AS set, count(*) AS size,
                min_by(molecule_id, molecule_id, {_MAX_POINT_COUNT}) AS ids
            FROM molecules WHERE heavy_atoms <= {_MAX_HEAVY_ATOM_COUNT}
            GROUP BY ALL ORDER BY size DESC, set LIMIT {len(COLORS)}
        ), sampled AS (
            SELECT set, size, unnest(ids) AS molecule_id, generate_subscripts(ids, 1) AS index_in_set
            FROM sets ORDER BY index_in_set, set LIMIT {_MAX_POINT_COUNT}
        ), names AS (
            SELECT molecule_id, min(name) AS name FROM origins SEMI JOIN sampled USING (molecule_id) GROUP BY ALL
        )
        SELECT left(name, 80) AS name, set, smiles
        FROM sampled JOIN molecules USING (molecule_id) LEFT JOIN names USING (molecule_id)
        ORDER BY size DESC, set, smiles
    """)
    if len(sample) < _MIN_POINT_COUNT:
        return None
    colors = dict(zip(sample["set"].unique(maintain_order=True), COLORS, strict=False))
    positions = _embed_molecules(sample["smiles"].to_list())
    details = [row | {"drawing": draw_molecule(row["smiles"])} for row in sample.iter_rows(named=True)]
    return MoleculeMap(
        list(colors.items()),
        [(x, y, colors[name]) for (x, y), name in zip(positions.tolist(), sample["set"], strict=True)],
        base64.b64encode(gzip.compress(json.dumps(details).encode(), 6, mtime=0)).decode(),
    )


def _embed_molecules(smiles: list[str]) -> Array:
    """Map `smiles` to the unit square by t-SNE on the Tanimoto distances between Morgan fingerprints."""
    from openTSNE import TSNE  # Slow to import.

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    bits = np.array([morgan.GetFingerprintAsNumPy(Chem.MolFromSmiles(text)) for text in smiles], np.float32)
    intersections = bits @ bits.T
    counts = intersections.diagonal()
    distances = 1 - intersections / (counts[:, None] + counts - intersections)
    perplexity = min(30, (len(smiles) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="precomputed", initialization="random", n_iter=350, random_state=0)
    positions = np.asarray(tsne.fit(distances))
    return (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-9)
