"""Geometry optimization.

- `minimizer`: L-BFGS in internal coordinates.
- `saddle_points`: detection of and escape from saddle points.
- `internal_coordinates`: redundant internal coordinates and their Wilson matrix.
- `force_constants`: the model Hessian.
- `harmonic_model`: transformations between internal and Cartesian coordinates.
- `corrected_surface`: GFN2, corrected to match the gradient of another method.
- `dft_refinement`: DFT minima, with corrected GFN2 as the surrogate surface.
"""

__all__ = ["force_constants", "internal_coordinates", "minimizer"]
