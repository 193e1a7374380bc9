"""Hand tracking: how far measured points lie from the skin of a posed hand, and the Jacobian of that."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import tapegrad as tg
from evals import Call, floats

FINGERS = 5


class Hand(NamedTuple):
    parents: tuple[int, ...]  # of each bone; -1 for the root
    is_mirrored: bool
    relatives: Any  # each bone's place on its parent, as a 4 x 4 matrix
    inverse_absolutes: Any
    vertices: Any
    weights: Any  # of each bone on each vertex
    triangles: Any


def turn(angles: Any, first: int, second: int) -> Any:
    """For each angle, the 4 x 4 rotation that takes the first axis towards the second."""
    plane, quarter = np.zeros((2, 4, 4))
    plane[first, first] = plane[second, second] = quarter[second, first] = 1
    quarter[first, second] = -1
    return np.eye(4) - plane + np.cos(angles)[:, None, None] * plane + np.sin(angles)[:, None, None] * quarter


def bone_transforms(angles: Any, hand: Hand) -> Any:
    """After two bones of the wrist, a finger has four. Its first bends and spreads, and the next two only bend."""
    bends, spreads = tg.zeros((2, len(hand.parents)))
    fingers, firsts = angles.reshape(FINGERS, 4), 2 + 4 * np.arange(FINGERS)
    bends[firsts[:, None] + np.arange(3)] = fingers[:, [0, 2, 3]]
    spreads[firsts] = fingers[:, 1]
    absolutes: list[Any] = []
    for parent, relative in zip(hand.parents, hand.relatives @ turn(spreads, 0, 1) @ turn(bends, 1, 2)):
        absolutes.append(relative if parent < 0 else absolutes[parent] @ relative)
    return np.stack(absolutes) @ hand.inverse_absolutes


def rotation_matrix(rotation: Any) -> Any:
    square = np.sum(rotation**2)

    def by_angle() -> Any:
        angle = np.sqrt(square)
        crossing = np.cross(np.eye(3), rotation / angle)
        return np.eye(3) + np.sin(angle) * crossing + (1 - np.cos(angle)) * (crossing @ crossing)

    return tg.cond(square < 1e-8, lambda: np.eye(3), by_angle)


def skin(theta: Any, hand: Hand) -> Any:
    """Where the vertices are. Each is a weighted sum of the places to which the bones would take it."""
    transforms = bone_transforms(theta[6:], hand)[:, :3]
    rotation = rotation_matrix(theta[:3]) * np.array([-1 if hand.is_mirrored else 1, 1, 1])
    shares = (hand.weights[:, :, None] * hand.vertices[:, None, :]).reshape(len(hand.vertices), -1)
    return ((rotation @ transforms).swapaxes(0, 1).reshape(3, -1) @ shares.T).T + theta[3:6]


def errors(theta: Any, us: Any, hand: Hand, matches: Any, points: Any) -> Any:
    """A point matches a vertex or, if there are `us`, the place in a triangle that they give."""
    vertices = skin(theta, hand)
    if not us.size:
        return points - vertices[matches]
    a, b, c = (vertices[hand.triangles[matches, corner]] for corner in range(3))
    u, v = us[:, :1], us[:, 1:]
    return points - (u * a + v * b + (1 - u - v) * c)


def jacobian(theta: Any, us: Any, *rest: Any) -> Any:
    """A point's error depends only on its own two `us`. So those of all points share the first two columns."""
    shared = 2 if us.size else 0
    return tg.jacobian(lambda x: errors(x[shared:], us + x[:shared], *rest))(np.concatenate([np.zeros(shared), theta]))


def arguments(given: dict[str, Any]) -> tuple[Any, ...]:
    data, model = given["data"], given["data"]["model"]
    arrays = floats(model, "base_relatives", "inverse_base_absolutes", "base_positions", "weights")
    hand = Hand(tuple(model["parents"]), model["is_mirrored"], *arrays, np.array(model["triangles"]))
    return *floats(given, "theta", "us"), hand, np.array(data["correspondences"]), *floats(data, "points")


FUNCTIONS = {
    "objective": lambda given: Call(errors, arguments(given), np.ravel),
    "jacobian": lambda given: Call(jacobian, arguments(given), lambda x: x.reshape(-1, x.shape[-1])),
}
