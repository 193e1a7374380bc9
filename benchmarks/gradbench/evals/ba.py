"""Bundle adjustment: the errors of points as cameras see them, and their Jacobian in compressed rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tapegrad as tg
from evals import Call, floats

CAMERA, POINT = 11, 3  # how many parameters each has
ROW = CAMERA + POINT + 1  # the entries of a row of the Jacobian; the last is the weight's


class Scene(NamedTuple):
    cameras: Any
    points: Any
    weights: Any
    features: Any
    camera_indices: Any
    point_indices: Any


def scene(given: dict[str, Any]) -> Scene:
    """The eval sends one of each, to be repeated. Nothing below makes use of their being alike."""
    n, m, p = given["n"], given["m"], given["p"]
    camera, point, weight, feature = floats(given, "cam", "x", "w", "feat")
    order = np.arange(p, dtype=np.int32)
    repeated = np.tile(camera, (n, 1)), np.tile(point, (m, 1)), np.full(p, weight), np.tile(feature, (p, 1))
    return Scene(*repeated, order % n, order % m)


def rotate(rotation: Any, x: Any) -> Any:
    """Rodrigues' formula, or its linear part where there is no angle to divide by."""
    square = np.sum(rotation**2)

    def by_angle() -> Any:
        angle = np.sqrt(square)
        axis, cosine = rotation / angle, np.cos(angle)
        return x * cosine + np.cross(axis, x) * np.sin(angle) + axis * (np.sum(axis * x) * (1 - cosine))

    return tg.cond(square != 0, by_angle, lambda: x + np.cross(rotation, x))


def reprojection_error(camera: Any, point: Any, weight: Any, feature: Any) -> Any:
    seen = rotate(camera[:3], point - camera[3:6])
    flat = seen[:2] / seen[2]
    radius = np.sum(flat**2)
    return weight * (flat * (1 + camera[9] * radius + camera[10] * radius**2) * camera[6] + camera[7:9] - feature)


def weight_errors(weights: Any) -> Any:
    return 1 - weights**2


def for_each_observation(function: Callable[..., Any], scene: Scene) -> Any:
    def observe(_: None, observation: Any) -> Any:
        weight, feature, camera, point = observation
        return None, function(scene.cameras[camera], scene.points[point], weight, feature)

    return tg.scan(observe, None, scene[2:])[1]


def objective(scene: Scene) -> Any:
    return for_each_observation(reprojection_error, scene), weight_errors(scene.weights)


def jacobian(scene: Scene) -> Any:
    """Where each row starts, and the column and value of each entry. The weights' own errors have the last rows."""

    def two_rows(*arguments: Any) -> Any:
        by_camera, by_point, by_weight = tg.jacobian(reprojection_error, (0, 1, 2))(*arguments)
        return np.concatenate([by_camera, by_point, by_weight[:, None]], axis=1)

    count, first_point = len(scene.weights), scene.cameras.size
    own = first_point + scene.points.size + tg.arange(count, dtype=np.int32)
    columns = [
        CAMERA * scene.camera_indices[:, None] + np.arange(CAMERA, dtype=np.int32),
        first_point + POINT * scene.point_indices[:, None] + np.arange(POINT, dtype=np.int32),
        own[:, None],
    ]
    rows = tg.arange(3 * count + 1, dtype=np.int32)
    slopes = tg.grad(lambda weights: np.sum(weight_errors(weights)))(scene.weights)
    return {
        "rows": rows + (ROW - 1) * np.minimum(rows, 2 * count),
        "cols": np.concatenate([np.concatenate(columns * 2, axis=1), own], axis=None),
        "vals": np.concatenate([for_each_observation(two_rows, scene), slopes], axis=None),
    }


def first_errors(errors: Any) -> Any:
    reprojection, weight = errors
    return {
        "reproj_error": {"elements": reprojection[0], "repeated": len(reprojection)},
        "w_err": {"element": weight[0], "repeated": len(weight)},
    }


def first_and_last_entries(matrix: dict[str, Any]) -> Any:
    return {name: np.append(x[: 2 * ROW], x[-1]) for name, x in matrix.items()}


FUNCTIONS = {
    "objective": lambda given: Call(objective, (scene(given),), first_errors),
    "jacobian": lambda given: Call(jacobian, (scene(given),), first_and_last_entries),
}
