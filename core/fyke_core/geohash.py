"""Geohash cells, as their column and row on the grid."""

import math


def grid_size(precision: int) -> tuple[int, int]:
    """Columns and rows. Each character holds five bits, given in turn to longitude and latitude."""
    return 1 << (5 * precision + 1) // 2, 1 << 5 * precision // 2


def cell_of(lat: float, lon: float, precision: int) -> tuple[int, int]:
    columns, rows = grid_size(precision)
    return math.floor((lon + 180) / 360 * columns) % columns, min(math.floor((lat + 90) / 180 * rows), rows - 1)


def cells_around(lat: float, lon: float, precision: int) -> list[tuple[int, int]]:
    """A place's cell and the eight around it, across the date line and over the poles."""
    columns, rows = grid_size(precision)
    column, row = cell_of(lat, lon, precision)
    cells = []
    for near_row in (row - 1, row, row + 1):
        # Past a pole lies the same row, half a turn away.
        turn, near_row = (0, near_row) if 0 <= near_row < rows else (columns // 2, row)
        cells += [((column + step + turn) % columns, near_row) for step in (-1, 0, 1)]
    return list(dict.fromkeys(cells))
