"""Fits a Weibull survival model by maximum likelihood with SciPy, and takes standard errors from the Hessian.

Run it with `python examples/maximum_likelihood.py`. The data is simulated, so the true values are known.
"""

import numpy as np
from scipy.optimize import minimize

import tapegrad as tg

TRUTH = {"log shape": 0.4, "intercept": 2.0, "treatment": 0.5, "age": -0.3}

# A trial of 2,000 patients. It ends at time 12, so some lifetimes are only known to be longer than that.
rng = np.random.default_rng(0)
design = np.column_stack([np.ones(2000), rng.integers(2, size=2000), rng.normal(size=2000)])
true_log_shape, *true_effects = TRUTH.values()
lifetimes = np.exp(design @ true_effects) * rng.weibull(np.exp(true_log_shape), size=2000)
times, died = np.minimum(lifetimes, 12), lifetimes < 12


def negative_log_likelihood(parameters: np.ndarray) -> float:
    """Plain NumPy: nothing here knows about derivatives."""
    log_shape, effects = parameters[0], parameters[1:]
    z = np.exp(log_shape) * (np.log(times) - design @ effects)
    log_hazard, cumulative_hazard = log_shape + z - np.log(times), np.exp(z)
    return np.sum(cumulative_hazard - died * log_hazard)


def main() -> None:
    objective, hessian = tg.jit(tg.value_and_grad(negative_log_likelihood)), tg.hessian(negative_log_likelihood)
    fit = minimize(objective, np.zeros(len(TRUTH)), jac=True, method="L-BFGS-B")
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(fit.x))))  # the inverse of the observed information

    print(f"{fit.message}, after {fit.nfev} evaluations")
    for (name, truth), estimate, error in zip(TRUTH.items(), fit.x, errors):
        print(f"{name:10} {estimate:7.4f} +/- {error:.4f}  (truth {truth})")


if __name__ == "__main__":
    main()
