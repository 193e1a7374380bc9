"""Initial value problems.

`initial_value` has `odeint` and `solve_ivp`. They hand a problem to `marching`, whose loop takes the steps of a method
from `runge_kutta` or `rosenbrock`, and keeps a polynomial for each (`pieces`). A derivative is that of these steps,
with their lengths held fixed. `twin` sees to it that they are short enough for that too, and `switches` that the
right-hand side has no jump or kink that they would miss.
"""
