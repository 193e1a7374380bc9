"""A pole on a cart, which an agent keeps upright by pushing the cart to the left or to the right."""

import math

import numpy as np

GRAVITY, FORCE, TICK = 9.8, 10.0, 0.02
CART_MASS, POLE_MASS, HALF_LENGTH = 1.0, 0.1, 0.5


class CartPole:
    """The state is the cart's place and speed, and the pole's angle and rate of turn. Each step earns 1."""

    n_observations, n_actions = 4, 2

    def __init__(self, max_steps=200, seed=0):
        self.max_steps = max_steps
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.state = self.rng.uniform(-0.05, 0.05, 4)
        self.steps = 0
        return self.state

    def step(self, action):
        """The next state, the reward, whether the pole fell or the cart left the track, and whether time ran out."""
        x, speed, angle, turn = self.state
        sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
        push = ((FORCE if action == 1 else -FORCE) + POLE_MASS * HALF_LENGTH * turn**2 * sin) / mass
        turn_change = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cos**2 / mass))
        speed_change = push - POLE_MASS * HALF_LENGTH * turn_change * cos / mass
        self.state = self.state + TICK * np.array([speed, speed_change, turn, turn_change])
        self.steps += 1
        failed = bool(abs(x) > 2.4 or abs(angle) > math.radians(12))
        return self.state, 1.0, failed, self.steps >= self.max_steps
