"""The standard form of a structure, which defines molecular identity. Use it through `ocnet.chem.molecule`.

standard_form    the standardization pipeline and its validation
complexes        metal complexes
alkali           alkali metals, as counter-ions or in chelates
resonance        the choice among resonance forms
lewis            bond orders and formal charges by integer programming
bond_perception  a structure from coordinates alone
"""

__all__ = ["complexes"]
