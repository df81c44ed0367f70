"""A statistical model of a film's site energies, from which a much larger box is sampled.

Energies are Gaussian about each species' mean. With w half the spacing of the molecules, their covariance is

    C(r) = uncorrelated·δ + contact·exp(−r²/4w²) + dipolar·erf(r/2w)/r.

The last term is the field of the molecular dipoles. Its range far exceeds a box of a hundred molecules, which
therefore contains only about half of its variance; the remainder is added to σ.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from ocnet.arrays import Array, IntArray
from ocnet.film.pairs import find_close_points
from ocnet.film.state import Film
from ocnet.transport.site_energies.mesh import PeriodicMesh
from ocnet.transport.site_energies.polarization import compute_screening_factor
from ocnet.units import COULOMB_EV_ANGSTROM

# One of each ± pair of reciprocal lattice points, by increasing length.
_WAVE_INDICES = np.array(sorted(list(itertools.product(range(-4, 5), repeat=3))[: 9**3 // 2], key=np.linalg.norm))
_CONTACT_CUTOFF_WIDTHS = 4


@dataclass(frozen=True, eq=False)
class DisorderModel:
    """The parameters of C(r). The uncorrelated term is what the other two leave of σ²."""

    means_ev: Array  # (species,)
    sigma_ev: float  # of the bulk
    sigma_error_ev: float = 0.0
    contact_ev2: float = 0.0
    dipolar_ev2_angstrom: float = 0.0
    width_angstrom: float = 5.0

    @property
    def dipolar_ev2(self) -> float:
        """The variance of the dipolar term in the bulk."""
        return self.dipolar_ev2_angstrom / (self.width_angstrom * np.sqrt(np.pi))

    def sample_offsets_ev(self, centers_angstrom: Array, cell_angstrom: Array, rng: np.random.Generator) -> Array:
        """Draw from `rng` the deviation from the species' mean at each of `centers_angstrom` in `cell_angstrom`."""
        mesh = PeriodicMesh(cell_angstrom, self.width_angstrom)
        spectrum = self._compute_power_spectrum(mesh)
        lowest_modes = 1.0 * np.isclose(mesh.wavenumbers_squared, mesh.wavenumbers_squared.min())
        correlated_ev2 = min(self.contact_ev2 + self.dipolar_ev2, self.sigma_ev**2)
        # The variance of the wavelengths that exceed even this cell is assigned to its lowest modes.
        in_cell_ev2, unit_ev2 = (mesh.sample(terms, np.zeros((1, 3)))[0] for terms in (spectrum, lowest_modes))
        spectrum += lowest_modes * max(correlated_ev2 - in_cell_ev2, 0) / unit_ev2
        correlated_ev = mesh.sample(fft.rfftn(rng.standard_normal(mesh.shape)) * np.sqrt(spectrum), centers_angstrom)
        return correlated_ev + rng.normal(0, np.sqrt(self.sigma_ev**2 - correlated_ev2), len(correlated_ev))

    def compute_covariance_ev2(self, cell_angstrom: Array, separations_angstrom: Array) -> Array:
        """Return the contact and dipolar terms of C at `separations_angstrom`, in the periodic `cell_angstrom`."""
        mesh = PeriodicMesh(cell_angstrom, self.width_angstrom)
        return mesh.sample(self._compute_power_spectrum(mesh), separations_angstrom)

    def _compute_power_spectrum(self, mesh: PeriodicMesh) -> Array:
        k2, width = mesh.wavenumbers_squared, self.width_angstrom
        unsmoothed = self.contact_ev2 * (4 * np.pi * width**2) ** 1.5 + 4 * np.pi * self.dipolar_ev2_angstrom / k2
        return unsmoothed * np.exp(-k2 * width**2) / mesh.voxel_angstrom3


def compute_species_means(energies_ev: Array, species_index: IntArray) -> Array:
    """Return the mean of `energies_ev` for each value of `species_index`."""
    return np.bincount(species_index, energies_ev) / np.maximum(np.bincount(species_index), 1)


def fit_disorder_model(film: Film, energies_ev: Array, permittivity: float) -> DisorderModel:
    """Fit one C(r) for all species to the site energies `energies_ev` of `film`; `permittivity` screens the dipoles."""
    centers, cell = film.centers_angstrom, film.cell_angstrom
    means_ev = compute_species_means(energies_ev, film.species_index)
    offsets_ev = energies_ev - means_ev[film.species_index]
    degrees_of_freedom = max(len(film) - len(means_ev), 1)
    variance_ev2 = offsets_ev @ offsets_ev / degrees_of_freedom
    width = (film.volume_angstrom3 / len(film)) ** (1 / 3) / 2
    first, second, shift, _ = find_close_points(centers, cell, _CONTACT_CUTOFF_WIDTHS * width)
    first, second, shift = (indices[first < second] for indices in (first, second, shift))
    separations = centers[second] + shift @ cell - centers[first]
    base_model = DisorderModel(means_ev, 0.0, width_angstrom=width)
    # Each term at unit strength in this cell: at zero separation, then for each pair.
    contact_basis, dipolar_basis = (
        model.compute_covariance_ev2(cell, np.vstack([np.zeros(3), separations]))
        for model in (replace(base_model, contact_ev2=1), replace(base_model, dipolar_ev2_angstrom=1))
    )
    strengths = _estimate_dipolar_strengths(film) * compute_screening_factor(permittivity) ** 2
    dipolar = min(strengths.mean(), variance_ev2 / dipolar_basis[0])
    # Subtracting the sample mean biases each product by −variance/N.
    products = offsets_ev[first] * offsets_ev[second] + variance_ev2 / len(film)
    slope = np.linalg.lstsq(contact_basis[1:, None], products - dipolar * dipolar_basis[1:])[0][0]
    contact = float(np.clip(slope, 0, (variance_ev2 - dipolar * dipolar_basis[0]) / contact_basis[0]))

    model = replace(base_model, contact_ev2=contact, dipolar_ev2_angstrom=float(dipolar))
    long_range_ev2 = model.dipolar_ev2 - dipolar * dipolar_basis[0]
    sigma_ev = float(np.sqrt(variance_ev2 + long_range_ev2))
    covariances = model.compute_covariance_ev2(cell, centers[1:] - centers[0])
    # The same low modes determine the sample variance and the long-range term, so their errors add linearly.
    error_ev2 = np.sqrt((np.var(offsets_ev**2) + 2 * covariances @ covariances) / degrees_of_freedom)
    error_ev2 += long_range_ev2 / np.sqrt(len(strengths))
    return replace(model, sigma_ev=sigma_ev, sigma_error_ev=float(error_ev2 / (2 * sigma_ev)) if sigma_ev else 0.0)


def _estimate_dipolar_strengths(film: Film) -> Array:
    """Return one unscreened estimate in eV²·Å from each low mode of the longitudinal polarization."""
    dipoles = np.add.reduceat(film.charges_e[:, None] * film.positions_angstrom, film.atom_offsets[:-1])
    # A quarter as many modes as molecules reaches down to a wavelength of two molecular spacings.
    wave_vectors = 2 * np.pi * np.linalg.inv(film.cell_angstrom) @ _WAVE_INDICES[: max(len(film) // 4, 3)].T
    longitudinal = dipoles @ (wave_vectors / np.linalg.norm(wave_vectors, axis=0))
    amplitudes = (longitudinal * np.exp(1j * film.centers_angstrom @ wave_vectors)).sum(axis=0)
    return 4 * np.pi * COULOMB_EV_ANGSTROM**2 * abs(amplitudes) ** 2 / film.volume_angstrom3
