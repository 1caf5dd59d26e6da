"""Beam search over the paths of Deep Retrieval, for training and serving alike."""

from collections.abc import Callable, Sequence

import numpy as np

Layer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From users [n, d] and the paths so far [n, width, nodes], to each next node's log-probability [n, width, K].

A path so far starts with the root, node 0, so that it is never empty.
"""


def beam_search(layers: Sequence[Layer], users: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each user's likeliest paths [n, width, depth] and their log-probabilities [n, width], best first."""
    each = np.arange(len(users))[:, None]
    paths, scores = np.zeros((len(users), 1, 1), np.int64), np.zeros((len(users), 1), np.float32)
    for layer in layers:
        longer = layer(users, paths) + scores[:, :, None]
        nodes, longer = longer.shape[2], longer.reshape(len(users), -1)
        best = np.argpartition(-longer, min(width, longer.shape[1]) - 1, axis=1)[:, :width]
        paths, scores = (
            np.concatenate((paths[each, best // nodes], best[:, :, None] % nodes), axis=2),
            longer[each, best],
        )
    order = np.argsort(-scores, axis=1)
    return paths[each, order, 1:], scores[each, order]


def path_codes(paths: np.ndarray, nodes: int) -> np.ndarray:
    """Each path [..., depth] as one integer."""
    return paths @ nodes ** np.arange(paths.shape[-1])


def paths_of(codes: np.ndarray, nodes: int, depth: int) -> np.ndarray:
    return codes[..., None] // nodes ** np.arange(depth) % nodes
