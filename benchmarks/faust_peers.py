"""Plain Faust agents to compare with: `python -m benchmarks.faust_peers no-op|textbook KAFKA REDIS TOPIC COUNT`.

Each reads COUNT records, prints the processor seconds that it and Redis spent on them, and exits.
"""

import asyncio
import os
import sys
import time

import faust
import msgpack
import uvloop
from redis.asyncio import Redis


async def main(kind: str, kafka: str, redis_url: str, topic: str, count: str) -> None:
    is_textbook, redis = kind == "textbook", Redis.from_url(redis_url)
    options = {"web_enabled": False, "topic_disable_leader": True, "cython_optimizations": not is_textbook}
    app = faust.App(f"{topic}.{kind}", broker=f"kafka://{kafka}", value_serializer="raw", **options)

    async def cpu_seconds() -> float:
        used = await redis.info("cpu")
        return time.process_time() + used["used_cpu_sys"] + used["used_cpu_user"]

    async def write(event: dict) -> None:
        user, item, pipeline = event["user"], event["item"], redis.pipeline(transaction=False)
        if event["type"] == "exposure":
            pipeline.sadd(f"seen:{user}", item).expire(f"seen:{user}", 30 * 86400)
        else:
            pipeline.lpush(f"last:{user}", item).ltrim(f"last:{user}", 0, 199).zincrby("trending", 1, item)
        await pipeline.execute()

    @app.agent(app.topic(topic))
    async def agent(stream) -> None:
        left, start = int(count), None
        async for value in stream:
            start = start or await cpu_seconds()
            if is_textbook:
                await write(msgpack.unpackb(value))
            if not (left := left - 1):
                print("seconds:", await cpu_seconds() - start, flush=True)
                os._exit(0)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    # The no-op agent is Faust at its fastest; the textbook one is Faust as it comes.
    (asyncio.run if sys.argv[1] == "textbook" else uvloop.run)(main(*sys.argv[1:]))
