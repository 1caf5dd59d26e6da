"""A Ray cluster in place of this machine's threads."""

import logging
import pkgutil
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import grpc
import ray
from numba.core.registry import CPUDispatcher
from ray._private.grpc_utils import init_grpc_channel  # follows Ray's own TLS settings
from ray.exceptions import AuthenticationError, RayError

from fyke_core.errors import BadInput, Unavailable
from fyke_offline.parallel import Pool, Progress

if TYPE_CHECKING:
    from fyke_offline.cluster.replicas import Replicas

CONNECT_SECONDS = 5


@contextmanager
def connected(address: str, device: str) -> Iterator[RayPool]:
    _check_answers(address)
    with ExitStack() as stack:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except AuthenticationError as error:
            raise BadInput(f"the Ray cluster at {address} refused this process: {error}") from None
        except (ConnectionError, RuntimeError) as error:
            raise Unavailable(f"can't join the Ray cluster at {address}: {error.__cause__ or error}") from None
        stack.callback(ray.shutdown)
        # A kernel travels by name. Sent as code, it would miss the disk cache and compile again in every worker.
        ray.util.register_serializer(
            CPUDispatcher,
            serializer=lambda kernel: f"{kernel.__module__}:{kernel.__name__}",
            deserializer=pkgutil.resolve_name,
        )
        try:
            yield RayPool(device, stack)
        except RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise Unavailable(f"training failed on the Ray cluster at {address}: {cause}") from error


def _check_answers(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", address):
        raise BadInput("`--ray` takes the HOST:PORT of a Ray cluster's head, as `ray start --address` does")
    with init_grpc_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            grpc.channel_ready_future(channel).result(CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise Unavailable(f"no Ray cluster answers at {address}") from None


@ray.remote(scheduling_strategy="SPREAD")  # by default, tasks stay beside their inputs
def _shard(work: Callable[[int, int], Any], begin: int, end: int) -> Any:
    return work(begin, end)


class RayPool(Pool):
    def __init__(self, device: str, stack: ExitStack) -> None:
        self._device, self._stack = device, stack

    @property
    def cores(self) -> int:
        return int(ray.cluster_resources().get("CPU", 1))

    @property
    def machines(self) -> int:
        return self._replicas.count

    def map[Result](self, work: Callable[[int, int], Result], edges: list[int]) -> Iterator[Result]:
        shared = ray.put(work)  # its arrays go to each node once, where all workers map them
        shards = deque(_shard.remote(shared, begin, end) for begin, end in pairwise(edges))
        while shards:
            yield ray.get(shards.popleft())

    def together[Result](self, work: Callable[[int, Progress], Result], progress: Progress) -> list[Result]:
        return self._replicas.run(work, progress)

    @cached_property
    def _replicas(self) -> Replicas:
        from fyke_offline.cluster.replicas import Replicas  # loads torch

        return Replicas(self._device, self._stack)
