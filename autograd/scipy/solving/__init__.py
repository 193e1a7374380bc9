"""What the solvers of differential and algebraic equations share, and the latter themselves."""
