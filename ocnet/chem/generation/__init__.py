"""The generator of conjugated molecules.

settings         `GenerationSettings`, which define an infinite sequence of molecules
candidates       the molecule at each index of that sequence
distinct         deduplication of the sequence
fused, rings     the `fused` family: ring fusion, and its cores and bridges
assembled        the `assembled` family: donor–acceptor molecules
iridium          the `iridium` family: octahedral complexes
fragments        side chains, substituents and aromatic fragments
building_blocks  parsing and sampling of the CSV lists in data/
templates        SMILES templates
"""

__all__ = ["building_blocks", "candidates", "distinct", "fragments", "settings", "templates"]
