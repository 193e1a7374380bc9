"""Gradients through complex numbers and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, Library, in_numpy

Problem = tuple[Callable[[Any], Any], np.ndarray]


def phase_retrieval(library: Library, side: int) -> Problem:
    """How far a lens's far field is from a measured one, by the phases across the lens."""
    xp, random = library.np, np.random.default_rng(0)
    places = np.linspace(-1, 1, side)
    aperture = np.exp(-4 * (places**2 + places[:, None] ** 2))
    measured = abs(np.fft.fft2(aperture * np.exp(1j * random.normal(size=(side, side))), norm="ortho")) ** 2

    def misfit(phase: Any) -> Any:
        field = xp.fft.fft2(aperture * xp.exp(1j * phase), norm="ortho")
        return xp.sum((xp.abs(field) ** 2 - measured) ** 2)

    return misfit, random.normal(size=(side, side))


def circuit(library: Library, qubits: int) -> Problem:
    """The energy after four layers of rotations and controlled signs, by the angles."""
    xp, random = library.np, np.random.default_rng(0)
    bits = np.indices((2,) * qubits)
    signs = (-1.0) ** (bits[:-1] * bits[1:]).sum(0)
    energies, start = random.normal(size=signs.shape), np.full(signs.shape, 2 ** (-qubits / 2), complex)
    flip = np.array([[0.0, 1.0], [1.0, 0.0]])

    def energy(angles: Any) -> Any:
        state = start
        for layer in range(4):
            for qubit in range(qubits):
                gate = xp.cos(angles[layer, qubit]) * np.eye(2) - 1j * xp.sin(angles[layer, qubit]) * flip
                state = xp.moveaxis(xp.tensordot(gate, state, (1, qubit)), 0, qubit)
            state = signs * state
        return xp.sum(energies * xp.abs(state) ** 2)

    return energy, random.normal(size=(4, qubits))


def split_step(library: Library, points: int) -> Problem:
    """How much of a wave packet is in the right half after 500 steps of Schrödinger's equation, by the potential."""
    xp, places = library.np, np.linspace(-10, 10, points, endpoint=False)
    drift = np.exp(-0.005j * (2 * np.pi * np.fft.fftfreq(points, 20 / points)) ** 2)
    packet = np.exp(-((places + 4) ** 2) + 2j * places)
    fori_loop = getattr(library.transforms, "lax", library.transforms).fori_loop

    def share(potential: Any) -> Any:
        kick = xp.exp(-0.01j * potential)
        wave = fori_loop(0, 500, lambda _, wave: xp.fft.ifft(drift * xp.fft.fft(kick * wave)), packet)
        return xp.sum((places > 0) * xp.abs(wave) ** 2)

    return share, np.exp(-(places**2))


JOBS = {
    "phase-retrieval": Job((512, 64), in_numpy(phase_retrieval, "grad", "jit", "eager", "jax")),
    "circuit": Job((6, 14), in_numpy(circuit, "grad", "jit", "eager", "jax")),
    "split-step": Job((256,), in_numpy(split_step, "grad", "jit", "jax")),
}
