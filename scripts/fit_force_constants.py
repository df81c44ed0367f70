"""Fit the weights of the model Hessian to exact GFN2 Hessians.

python scripts/fit_force_constants.py
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from ocnet.chem.conformer import embed
from ocnet.chem.molecule import parse_smiles
from ocnet.quantum.engines.gfn2 import Gfn2Surface, SinglePoint
from ocnet.quantum.optimization.force_constants import WEIGHTS, compute_force_constant_features, compute_force_constants
from ocnet.quantum.optimization.internal_coordinates import InternalCoordinates
from ocnet.quantum.optimization.minimizer import relax_geometry

MOLECULES = [
    "c1ccc2cc3ccccc3cc2c1",
    "c1ccc(N(c2ccccc2)c2cccs2)cc1",
    "CCCCc1ccsc1-c1cccs1",
    "N#CC(C#N)=C1C(=Cc2ccco2)C(=O)c2cc(F)ccc21",
    "c1ccc(-n2c3ccccc3c3ccccc32)cc1",
    "Brc1ccc(-c2ncncn2)c2nsnc12",
    "CC1(C)c2ccccc2-c2cc(OC)ccc21",
    "C[Si](C)(C)C#Cc1ccc(Cl)c[n+]1[O-]",
    "CCN1C(=O)c2c[se]cc2C1=O",
    "O=C(O)C=Cc1ccc(N(C)C)cc1",
    "O=P(C)(c1ccccc1)c1ccc(I)cc1",
    "F[B-]1(F)n2cccc2C=C2C=CC=[N+]21",
    "O=S1(=O)c2ccccc2Nc2ccc(O)cc21",
    "Cc1cccc(C)c1B1c2ccccc2Oc2ccsc21",
    "Oc1ccccc1-c1ncc(O)o1",
    "COC(=O)c1ccccc1NC=O",
    "Cc1ccccc1-c1cccc2cccc(C)c12",
    "[Ir+3].[c-]1ccccc1-n1cccn1.[c-]1ccsc1-c1ccccn1.CC(=O)C=C(C)[O-]",
]
STEP_ANGSTROM = 0.004
MIN_CURVATURE_EV_ANGSTROM2 = 0.004  # Softer modes hold too little energy to matter.


def compute_exact_hessian(point: SinglePoint) -> np.ndarray:
    engine, positions = Gfn2Surface(point.geometry, accuracy=0.3), point.geometry.positions_angstrom

    def compute_gradients(sign: int) -> np.ndarray:
        steps = sign * STEP_ANGSTROM * np.eye(positions.size).reshape(-1, *positions.shape)
        return np.array([engine.solve(positions + step).gradient_ev_angstrom.ravel() for step in steps])

    hessian = (compute_gradients(1) - compute_gradients(-1)) / (2 * STEP_ANGSTROM)
    values, modes = np.linalg.eigh((hessian + hessian.T) / 2)
    return modes * (np.abs(values) + MIN_CURVATURE_EV_ANGSTROM2) @ modes.T


def fit_weights(cases: list[tuple[SinglePoint, np.ndarray]]) -> dict[str, list[float]]:
    """Minimize tr(H⁻¹A + A⁻¹H), which is smallest when the model A equals the exact H."""
    start = np.concatenate(list(WEIGHTS.values()))
    prepared = []
    for point, exact in cases:
        coordinates = InternalCoordinates.from_geometry(point.geometry)
        wilson = coordinates.evaluate(point.geometry.positions_angstrom)[1].toarray()
        rows = block_diag(*compute_force_constant_features(coordinates, point).values())
        prepared.append((wilson, rows, compute_force_constants(coordinates, point), exact, np.linalg.inv(exact)))

    def compute_loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = change @ change, 2 * change
        for wilson, rows, initial_constants, exact, exact_inverse in prepared:
            constants = initial_constants * np.exp(change @ rows)
            model = wilson.T * constants @ wilson + MIN_CURVATURE_EV_ANGSTROM2 * np.eye(len(exact))
            inverse = np.linalg.inv(model)
            total += np.vdot(exact_inverse, model) + np.vdot(inverse, exact) - 2 * len(exact)
            gradient += rows @ (
                constants * np.sum(wilson @ (exact_inverse - inverse @ exact @ inverse) * wilson, axis=1)
            )
        return total, gradient

    best = minimize(compute_loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxiter": 150})
    print(f"mismatch: {compute_loss(0 * start)[0]:.0f} before, {best.fun:.0f} after")
    weights = iter((start + best.x).round(2).tolist())
    return {kind: [next(weights) for _ in old] for kind, old in WEIGHTS.items()}


if __name__ == "__main__":
    minima = [relax_geometry(embed(parse_smiles(smiles))) for smiles in MOLECULES]
    print(fit_weights([(point, compute_exact_hessian(point)) for point in minima]))
