"""ItemCF and an exposure filter as a tutorial would serve them: FastAPI, Pydantic, redis.asyncio and Python loops.

It does the same sums as Fyke's `itemcf`, over the same entries of the same table, on the same uvicorn.
`python -m benchmarks.textbook_server TABLE REDIS_URL PORT`
"""

import gc
import json
import sys
from collections import defaultdict
from heapq import nlargest
from operator import itemgetter
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis


class Request(BaseModel):
    user: str
    k: int
    channels: list[str]


class Item(BaseModel):
    id: str
    score: float
    channels: list[str]


class Result(BaseModel):
    items: list[Item]


def application(table: dict, redis: Redis) -> FastAPI:
    app, recency, reads = FastAPI(), table["recency"], table["reads"]
    neighbours = {item: [(sys.intern(other), score) for other, score in row] for item, row in table["rows"].items()}

    @app.post("/v1/recall")
    async def recall(request: Request) -> Result:
        pipeline = redis.pipeline(transaction=False)
        history, exposed = (
            await pipeline.lrange(f"history:{request.user}", 0, -1).smembers(f"seen:{request.user}").execute()
        )
        weights = [place**-recency for place in range(1, len(history) + 1)]
        total, scores = sum(weights), defaultdict(float)
        for seed, weight in zip(history, weights, strict=True):
            for item, similarity in neighbours[seed][: 1 + int(reads * weight / total)]:
                scores[item] += weight * similarity
        seen = exposed.union(history)
        best = nlargest(request.k, (pair for pair in scores.items() if pair[0] not in seen), key=itemgetter(1))
        return Result(items=[Item(id=item, score=score, channels=request.channels) for item, score in best])

    return app


def main() -> None:
    table, url, port = sys.argv[1:]
    app = application(json.loads(Path(table).read_text()), Redis.from_url(url, decode_responses=True))
    gc.freeze()
    uvicorn.run(app, port=int(port), loop="uvloop", http="httptools", access_log=False, log_level="warning")


if __name__ == "__main__":
    main()
