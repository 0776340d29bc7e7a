"""The pairing of tracks with boxes that has the greatest total gain."""

import numpy as np


def best_pairs(rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the given pairs that use each row and column at most once. One without a positive gain is never made."""
    options: dict[int, list[tuple[int, float]]] = {}
    for row, column, gain in zip(*(each[gains > 0].tolist() for each in (rows, columns, gains)), strict=True):
        options.setdefault(row, [(~row, 0.0)]).append((column, -gain))  # column ~row stands for staying unpaired
    owners = _cheapest(options)
    pairs = np.array([(row, column) for column, row in owners.items() if column >= 0], np.intp).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def _cheapest(options: dict[int, list[tuple[int, float]]]) -> dict[int, int]:
    """The row of each column, by shortest augmenting paths (Jonker and Volgenant, 1987) over each row's few options."""
    owners: dict[int, int] = {}
    held: dict[int, tuple[int, float]] = {}  # each row's column, and its cost
    prices: dict[int, float] = {}
    for start in options:
        frontier: dict[int, float] = {}
        settled: dict[int, float] = {}
        reached_by: dict[int, tuple[int, float]] = {}
        row, offset = start, 0.0
        while True:
            for column, cost in options[row]:
                distance = offset + cost + prices.get(column, 0.0)
                if column not in settled and distance < frontier.get(column, np.inf):
                    frontier[column], reached_by[column] = distance, (row, cost)
            column = min(frontier, key=frontier.__getitem__)
            shortest = frontier.pop(column)
            if column not in owners:
                break
            settled[column], row = shortest, owners[column]
            offset = shortest - held[row][1] - prices.get(column, 0.0)
        for passed, distance in settled.items():
            prices[passed] = prices.get(passed, 0.0) + shortest - distance
        while True:  # each row on the path moves to the column that it reached
            row, cost = reached_by[column]
            owners[column], previous, held[row] = row, held.get(row), (column, cost)
            if previous is None:
                break
            column = previous[0]
    return owners
