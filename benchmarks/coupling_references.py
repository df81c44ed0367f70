"""Couplings against the reference values on the comment lines of an .xyz file, through `ocnet.couple`.

python benchmarks/coupling_references.py DATA/couplings/pw91_dimers.xyz --level dft
"""

import argparse

import numpy as np

from ocnet.workflows.couple import couple


def format_agreement(result_mev, reference_mev):
    """Format R² of |J|, and the error of log₁₀|J| where the reference exceeds 1 meV."""
    errors = np.log10(result_mev[reference_mev > 1] / reference_mev[reference_mev > 1])
    r2 = 1 - np.mean((result_mev - reference_mev) ** 2) / reference_mev.var() if len(reference_mev) > 1 else np.nan
    return f"R² {r2:.3f}, log10 error {abs(errors).mean():.3f} (bias {errors.mean():+.3f}) on {len(errors)} above 1 meV"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dimers")
    parser.add_argument("--level", default="fast")
    parser.add_argument("--functional", default="pw91")
    parser.add_argument("--basis", default="6-31g*")
    arguments = parser.parse_args()
    table = couple(arguments.dimers, arguments.level, arguments.functional, arguments.basis, workers=1)
    for orbital in ("homo", "lumo"):
        if f"ref_{orbital}_mev" in table.columns:
            result, reference = table[f"{orbital}_mev"].to_numpy(), table[f"ref_{orbital}_mev"].cast(float).to_numpy()
            errors_mev = abs(result - reference)
            within = np.sum(errors_mev <= np.maximum(0.03 * reference, 1))
            print(f"{orbital}: {format_agreement(result, reference)}; {within} of {len(result)} within 3% or 1 meV")
            print(f"  worst: {result[errors_mev.argmax()]:.2f} meV for {reference[errors_mev.argmax()]:.2f}")


if __name__ == "__main__":
    main()
