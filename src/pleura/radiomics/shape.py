"""A region's size and form, from the mesh that passes halfway between its voxels and their neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def shape(mask: Array, spacing: Array) -> dict[str, float]:
    padded = np.pad(mask, 1)
    return _plane(padded, spacing) if mask.ndim == 2 else _solid(padded, spacing)


def _plane(mask: Array, spacing: Array) -> dict[str, float]:
    # Marching squares: each 2 x 2 block, by which of its corners are inside, holds a known piece of outline.
    blocks = np.bincount((mask[:-1, :-1] + 2 * mask[:-1, 1:] + 4 * mask[1:, :-1] + 8 * mask[1:, 1:]).ravel())
    (down, across), cut = spacing, np.hypot(*spacing) / 2
    outline = (0, cut, cut, across, cut, down, 2 * cut, cut, cut, 2 * cut, down, cut, across, cut, cut, 0)
    eighths = (0, 1, 1, 4, 1, 4, 2, 7, 1, 2, 4, 7, 4, 7, 7, 8)
    perimeter = blocks @ outline[: len(blocks)]
    mesh_area = blocks @ eighths[: len(blocks)] * spacing.prod() / 8
    crossings = [np.argwhere(np.diff(mask, axis=axis)) + np.eye(2)[axis] / 2 for axis in (0, 1)]
    hull_area, diameter = _hull(np.concatenate(crossings) * spacing)
    area = mask.sum() * spacing.prod()
    major, minor = _axes(mask, spacing)
    return {
        "area": area,
        "mesh_area": mesh_area,
        "perimeter": perimeter,
        "perimeter_to_area_ratio": perimeter / mesh_area,
        "sphericity": 2 * np.sqrt(np.pi * mesh_area) / perimeter,
        "equivalent_diameter": 2 * np.sqrt(area / np.pi),
        "maximum_diameter": diameter,
        "major_axis_length": major,
        "minor_axis_length": minor,
        "elongation": minor / major if major else 1,
        "solidity": mesh_area / hull_area,
    }


def _solid(mask: Array, spacing: Array) -> dict[str, float]:
    from skimage.measure import marching_cubes, mesh_surface_area

    points, faces, _, _ = marching_cubes(mask, 0.5)
    points = points * spacing
    first, second, third = points[faces.T]
    mesh_volume = abs(np.sum(first * np.cross(second, third))) / 6
    surface = mesh_surface_area(points, faces)
    hull_volume, diameter = _hull(points)
    volume = mask.sum() * spacing.prod()
    major, minor, least = _axes(mask, spacing)
    return {
        "volume": volume,
        "mesh_volume": mesh_volume,
        "surface_area": surface,
        "surface_to_volume_ratio": surface / mesh_volume,
        "sphericity": np.cbrt(36 * np.pi * mesh_volume**2) / surface,
        "equivalent_diameter": np.cbrt(6 * volume / np.pi),
        "maximum_diameter": diameter,
        "major_axis_length": major,
        "minor_axis_length": minor,
        "least_axis_length": least,
        "elongation": minor / major if major else 1,
        "flatness": least / major if major else 1,
        "solidity": mesh_volume / hull_volume,
    }


def _hull(points: Array) -> tuple[float, float]:
    """The convex hull's area or volume, and its longest chord."""
    from scipy.spatial import ConvexHull, distance

    hull = ConvexHull(points)
    corners = points[hull.vertices]
    blocks = (corners[start : start + 512] for start in range(0, len(corners), 512))
    return hull.volume, max(distance.cdist(block, corners).max() for block in blocks)


def _axes(mask: Array, spacing: Array) -> Array:
    """The lengths of the ellipse or ellipsoid that has the voxels' covariance, longest first."""
    places = np.argwhere(mask) * spacing
    places -= places.mean(axis=0)
    variances = np.linalg.eigvalsh(places.T @ places / max(len(places) - 1, 1))
    return np.asarray(4 * np.sqrt(variances.clip(0))[::-1])
