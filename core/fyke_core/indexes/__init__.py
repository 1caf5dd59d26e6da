"""Nearest-neighbour search over a part's vectors. An index is flat arrays, mapped from disk and shared by workers."""

from pathlib import Path

import msgspec
import numpy as np

from fyke_core.errors import BadInput, Damaged
from fyke_core.indexes.exact import Index, unit_rows
from fyke_core.indexes.hnsw import Hnsw
from fyke_core.indexes.ivf import Ivf
from fyke_core.indexes.lsh import Lsh
from fyke_core.options.index import IndexOptions, Metric

__all__ = ["Index", "Metric", "build_index", "load_index", "unit_rows"]

_KINDS: dict[str, type[Index]] = {"exact": Index, "hnsw": Hnsw, "ivf": Ivf, "lsh": Lsh}
_DESCRIPTION = "index.json"


class _Description(msgspec.Struct):
    metric: Metric
    options: IndexOptions


def build_index(vectors: np.ndarray, metric: Metric, options: IndexOptions, folder: Path) -> None:
    """Write an index of `vectors` (rows by dimensions) into `folder`. For cosine, `vectors.npy` has unit rows."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    if vectors.ndim != 2 or not np.isfinite(vectors).all():
        raise BadInput("only a matrix of finite numbers can be indexed; if training diverged, lower its learning rate")
    if not len(vectors):
        options = IndexOptions(kind="exact")
    description = msgspec.convert({"metric": metric, "options": options}, _Description)
    if metric == "cosine":
        vectors = unit_rows(vectors)
    for name, array in {"vectors": vectors, **_KINDS[options.kind].build(vectors, metric, options)}.items():
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
    (folder / _DESCRIPTION).write_bytes(msgspec.json.encode(description))


def load_index(folder: Path) -> Index:
    """Map the index in `folder`. Nothing is copied, so this takes the same short time at any size."""
    try:
        description = msgspec.json.decode((folder / _DESCRIPTION).read_bytes(), type=_Description)
        return _KINDS[description.options.kind](folder, description.metric, description.options)
    except (OSError, ValueError, EOFError) as error:
        raise Damaged(f"the vector index in {folder} can't be read: {error}") from None
