"""Gives SciPy's `curve_fit` the exact Jacobian of a damped oscillation, in place of finite differences.

Run it with `python examples/curve_fit.py`. The data is simulated, so the true values are known.
"""

import numpy as np
from scipy.optimize import curve_fit

import tapegrad as tg

TRUTH = {"amplitude": 2.5, "decay": 0.3, "frequency": 4.0, "phase": 0.6}


def model(t: np.ndarray, amplitude: float, decay: float, frequency: float, phase: float) -> np.ndarray:
    """Plain NumPy: nothing here knows about derivatives."""
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase)


@tg.jit  # without this line it runs eagerly: more slowly, to the same result
def jacobian(t: np.ndarray, *parameters: float) -> np.ndarray:
    """A row for each time, and a column for each parameter."""
    return np.column_stack(tg.jacobian(model, argnums=(1, 2, 3, 4))(t, *parameters))


def main() -> None:
    t = np.linspace(0, 10, 500)
    measured = model(t, *TRUTH.values()) + np.random.default_rng(0).normal(scale=0.1, size=len(t))
    estimates, covariance = curve_fit(model, t, measured, p0=[1, 0.5, 3.8, 0], jac=jacobian)

    for (name, truth), estimate, error in zip(TRUTH.items(), estimates, np.sqrt(np.diag(covariance))):
        print(f"{name:10} {estimate:7.4f} +/- {error:.4f}  (truth {truth})")


if __name__ == "__main__":
    main()
