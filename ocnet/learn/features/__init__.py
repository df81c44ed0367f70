"""Network inputs. Featurization runs in worker processes, so nothing here imports torch.

- `spec`: the versioned list of input columns.
- `graph_descriptors`, `huckel_descriptors`: atom types and descriptors from the molecular graph.
- `molecules`, `dimers`: the sample of one molecule or one pair.
- `entries`: the samples of one row of a user's table.
- `conditions`: the solvent and the user's feature columns.
- `fingerprints`: count fingerprints of packed samples.
"""

__all__ = ["conditions", "dimers", "entries", "graph_descriptors", "molecules", "spec"]
