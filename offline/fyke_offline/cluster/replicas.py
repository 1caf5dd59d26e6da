"""A torch process group of this process and one more on each other node of a Ray cluster."""

import os
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch
from ray.exceptions import RayError
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch import distributed

from fyke_core.errors import Unavailable
from fyke_offline.parallel import Progress, silent

_PATIENCE = timedelta(minutes=10)  # with a machine that has gone silent
_CAUSE_SECONDS = 10  # for Ray to say why a replica left


class Replicas:
    """They last until `stack` closes."""

    def __init__(self, device: str, stack: ExitStack) -> None:
        here, gpus = ray.get_runtime_context().get_node_id(), int(device.startswith("cuda"))
        nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
        self._others = [_start(node, gpus) for node in nodes if node["Resources"].get("GPU" if gpus else "CPU")]
        self.count = len(self._others) + 1
        ray.get([other.__ray_ready__.remote() for other in self._others])  # or a failed start would be waited for
        group = uuid.uuid4().hex
        stack.callback(internal_kv._internal_kv_del, "", del_by_prefix=True, namespace=group)
        joining = [other.join.remote(group, rank, self.count) for rank, other in enumerate(self._others, 1)]
        self._board = _join(group, 0, self.count)
        stack.callback(distributed.destroy_process_group)
        ray.get(joining)

    def run[Result](self, work: Callable[[int, Progress], Result], progress: Progress) -> list[Result]:
        shared = ray.put(work)
        running = [other.run.remote(shared) for other in self._others]
        for other, run in zip(self._others, running, strict=True):
            other.leave_if_failed.remote([run])
        try:
            own = work(0, progress)
        except RuntimeError:  # torch says only that a connection broke
            ray.get(ray.wait(running, timeout=_CAUSE_SECONDS)[0] if running else [])
            raise
        return [own, *ray.get(running)]


def _start(node: dict[str, Any], gpus: int) -> Any:
    """It reserves no cores, since shards need them between one model and the next."""
    place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    remote = ray.remote(_Replica).options(num_cpus=0, num_gpus=gpus, scheduling_strategy=place)
    return remote.remote(max(int(node["Resources"].get("CPU", 1)), 1))


class _Replica:
    def __init__(self, cores: int) -> None:
        torch.set_num_threads(cores)

    def join(self, group: str, rank: int, count: int) -> None:
        self._board = _join(group, rank, count)

    def run[Result](self, work: Callable[[int, Progress], Result]) -> Result:
        return work(distributed.get_rank(), silent)

    def leave_if_failed(self, runs: list[ray.ObjectRef]) -> None:
        """Queued behind each run. The others wait for this replica until its connections close."""
        try:
            ray.get(runs)
        except RayError:
            os._exit(1)


class _Board(distributed.Store):
    """Where replicas post their addresses: Ray's own store. Torch's would need a listener, and queries DNS."""

    def __init__(self, group: str) -> None:
        super().__init__()
        self._group = group

    def set(self, key: str, value: str | bytes) -> None:
        internal_kv._internal_kv_put(key, value, namespace=self._group)

    def get(self, key: str) -> bytes:
        deadline = time.monotonic() + _PATIENCE.total_seconds()
        while (value := internal_kv._internal_kv_get(key, namespace=self._group)) is None:
            if time.monotonic() > deadline:
                raise Unavailable("a machine of the Ray cluster never joined the training")
            time.sleep(0.02)
        return value

    def wait(self, keys: list[str], timeout: timedelta = _PATIENCE) -> None:
        for key in keys:
            self.get(key)


def _join(group: str, rank: int, count: int) -> _Board:
    """On the network that Ray uses: Gloo would go by the host's name. The result must outlive the process group."""
    own, board = ray.util.get_node_ip_address(), _Board(group)
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    distributed.init_process_group("gloo", store=board, rank=rank, world_size=count, timeout=_PATIENCE)
    return board
