"""Structural formulas as SVG or PNG."""

import re
from collections.abc import Sequence

from rdkit import Chem
from rdkit.Chem.Draw import rdMolDraw2D

from ocnet.io.display.layout import build_depiction

WIDTH_PX, HEIGHT_PX = 280, 200

_ELEMENT_COLORS = {16: (0.72, 0.56, 0.0), 9: (0.0, 0.6, 0.55), 5: (0.8, 0.35, 0.55)}
_POSITIVE_COLOR, _NEGATIVE_COLOR = (0.95, 0.55, 0.1, 0.6), (0.15, 0.5, 0.9, 0.6)
_MAX_DISC_RADIUS = 0.75
_MIN_DRAWN_FRACTION = 0.02
_REDUNDANT_ATTRIBUTES = re.compile(r" class='[^']*'|(?:fill-rule|stroke-linecap|stroke-linejoin):\w+;?|\w+-opacity:1;?")


def draw_molecule(smiles: object, atom_weights: Sequence[float] = ()) -> str:
    """Return `smiles` as an SVG document, or an empty string if it is invalid.

    Args:
        smiles: A SMILES or a material's name.
        atom_weights: One value for each atom of the SMILES, drawn as a disc of proportional area: orange if it is
            positive, and blue if negative.
    """
    if (structure := build_depiction(smiles)) is None:
        return ""
    drawer = rdMolDraw2D.MolDraw2DSVG(WIDTH_PX, HEIGHT_PX, -1, -1, True)  # Text is smaller than glyph outlines.
    drawer.drawOptions().clearBackground = False
    _draw_structure(drawer, structure, atom_weights)
    return _REDUNDANT_ATTRIBUTES.sub("", drawer.GetDrawingText())


def draw_molecule_png(smiles: object) -> bytes:
    """Return `smiles` as a PNG image of `WIDTH_PX` by `HEIGHT_PX`, or no bytes if it is invalid."""
    if (structure := build_depiction(smiles)) is None:
        return b""
    drawer = rdMolDraw2D.MolDraw2DCairo(WIDTH_PX, HEIGHT_PX)
    drawer.drawOptions().includeMetadata = False
    _draw_structure(drawer, structure, ())
    return drawer.GetDrawingText()


def _draw_structure(drawer: rdMolDraw2D.MolDraw2D, structure: Chem.Mol, atom_weights: Sequence[float]) -> None:
    options = drawer.drawOptions()
    options.singleColourBonds = True
    options.bondLineWidth = 1.3
    options.fixedBondLength = 26
    options.atomHighlightsAreCircles = True
    options.updateAtomPalette(_ELEMENT_COLORS)
    max_weight = max(map(abs, atom_weights), default=0)
    fractions = {
        index: weight / max_weight
        for index, weight in enumerate(atom_weights[: structure.GetNumAtoms()])
        if abs(weight) > _MIN_DRAWN_FRACTION * max_weight
    }
    drawer.DrawMolecule(
        structure,
        highlightAtoms=list(fractions),
        highlightBonds=[],
        highlightAtomColors={i: _POSITIVE_COLOR if value > 0 else _NEGATIVE_COLOR for i, value in fractions.items()},
        highlightAtomRadii={i: _MAX_DISC_RADIUS * abs(value) ** 0.5 for i, value in fractions.items()},
    )
    drawer.FinishDrawing()
