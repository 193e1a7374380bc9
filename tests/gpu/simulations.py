"""Small loops, as people write them. Each takes a batch of examples of the shape beside it."""

import tapegrad as tg


def pendulum(angle, steps=30):
    def step(state, _):
        speed = state[1] - 0.1 * tg.sin(state[0])
        return (state[0] + 0.1 * speed, speed), None

    return tg.scan(step, (angle, angle * 0), None, length=steps)[0][0]


def lorenz(state):
    def step(s, _):
        s = s + 0.01 * tg.stack([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])
        return s, s

    return tg.scan(step, state, None, length=30)[1]


def kicked(x):
    """The time is the same for all examples."""

    def step(i, state):
        x, time = state
        return tg.cond(i % 3 == 0, lambda: x + tg.cos(time), lambda: x * 0.9), time + 0.1

    return tg.fori_loop(0, 30, step, (x, tg.zeros((), device=x.device)))[0]


def recurrence(rows):
    weight = tg.sin(tg.arange(16.0, device=rows.device)).reshape(4, 4)
    return tg.scan(lambda h, row: (tg.tanh(h @ weight + row),) * 2, rows[0], rows, reverse=True)[1].sum()


def square_root(a):
    return tg.while_loop(lambda x: abs(x * x - a) > 1e-9, lambda x: (x + a / x) / 2, a + 100)


SIMULATIONS = {
    "pendulum": (tg.vmap(pendulum), ()),
    "gradients of a pendulum": (tg.vmap(tg.grad(pendulum)), ()),
    "Lorenz": (tg.vmap(lorenz), (3,)),
    "branch on the time": (tg.vmap(kicked), ()),
    "gradients of a recurrence": (tg.vmap(tg.grad(recurrence)), (30, 4)),
    "Newton": (tg.vmap(square_root), ()),
}
