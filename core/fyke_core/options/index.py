"""Settings of a channel's vector index. They are fixed when the index is built."""

from typing import Annotated, Literal

import msgspec

from fyke_core.options.base import Count, Options, Positive

Metric = Literal["cosine", "inner_product", "euclidean"]


class IndexOptions(Options, frozen=True):
    kind: Literal["hnsw", "exact", "ivf", "lsh"] = "hnsw"
    links: Annotated[int, msgspec.Meta(ge=2, le=256)] = 16  # hnsw: M
    build_beam: Count = 100  # hnsw: ef_construction
    beam: Count = 80  # hnsw: ef is this plus the number of items asked for
    regions: Count | None = None  # ivf; by default twice the square root of the number of items
    probes: Count = 32  # ivf: regions searched
    tables: Count = 24  # lsh: tables ORed
    hashes: Annotated[int, msgspec.Meta(ge=1, le=64)] | None = None  # lsh: hashes ANDed; by default set by size
    width: Positive = 2.5  # lsh, Euclidean: of a bucket, in standard deviations of the projected vectors
