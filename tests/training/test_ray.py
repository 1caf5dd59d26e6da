"""Training on a real Ray cluster of two nodes, beside training on one machine."""

import sys

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import fyke
from fyke.cli import app
from fyke.demo.world import World
from fyke_core.errors import BadInput, Unavailable
from fyke_core.log import Log
from fyke_core.options.embeddings import DeepWalkOptions
from fyke_core.options.train import TrainOptions
from fyke_core.settings import load_settings
from fyke_offline.build import Workshop
from fyke_offline.cluster import open_pool
from fyke_offline.dataset import load_dataset
from fyke_offline.embeddings.walks import item_graph, random_walks
from fyke_offline.holdout import from_the_end, split_off
from fyke_offline.parallel import LOCAL, Pool, silent
from fyke_offline.progress import Progress
from tests.neural import shop
from tests.services import Service, free_port
from tests.training import ray_nodes


class Ray(Service):
    def command(self):
        return [sys.executable, ray_nodes.__file__, str(self.port)]

    def is_ready(self):
        return (self.folder / "ready").exists()


@pytest.fixture(scope="module", autouse=True)
def _on_loopback():
    assert "ray" not in sys.modules, "it reads these variables when it is imported"
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ray_nodes.ENVIRONMENT.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def cluster():
    with Ray() as service:
        yield service


@pytest.fixture(scope="module")
def address(cluster):
    return f"127.0.0.1:{cluster.port}"


class Watched(Pool):
    """Notes the node that ran each shard, and each replica's node and weights after each epoch."""

    def __init__(self, pool):
        self.pool, self.nodes, self.epochs = pool, set(), []

    cores = property(lambda self: self.pool.cores)
    machines = property(lambda self: self.pool.machines)

    def map(self, work, edges):
        import ray

        for node, result in self.pool.map(lambda *span: (ray.get_runtime_context().get_node_id(), work(*span)), edges):
            self.nodes.add(node)
            yield result

    def together(self, work, progress):
        import ray

        def watched(rank, progress):
            model, losses = work.args[0], []
            with model.register_forward_hook(lambda _, __, loss: losses.append(loss.item())):
                work(rank, progress)
            weights = {name: values.numpy().copy() for name, values in model.state_dict().items()}
            return ray.get_runtime_context().get_node_id(), losses, weights

        self.epochs.append(self.pool.together(watched, progress))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """An engine with a generated log, less each user's last item; the training data; and those items."""
    with fyke.Engine(tmp_path_factory.mktemp("world"), train={"learn_blend": False}) as engine:
        whole = load_dataset(World(items=400, users=600, end=shop.NOW).rows(9000).lazy(), engine.settings)
        before, after = split_off(whole, from_the_end(whole) == 0)
        engine.load(before.collect())
        data = load_dataset(Log(engine.settings.data).scan(), engine.settings)
        yield engine, data, after.select("user", "item").unique().collect().rows()


def built(name, data, settings, pool, folder):
    return Workshop(folder, data, settings, Progress(), lambda name: None, pool).build([name])[name]


class TestOneConnection:
    @pytest.fixture(scope="class")
    @staticmethod
    def pool(address):
        with open_pool(TrainOptions(ray=address)) as pool:
            yield pool

    @pytest.mark.parametrize("name", ["itemcf", "swing", "usercf", "similar_authors"])
    def test_neighbour_tables_equal_one_machines(self, name, world, pool, tmp_path):
        (engine, data, _), watched = world, Watched(pool)
        alone = built(name, data, engine.settings, LOCAL, tmp_path / "alone")
        shared = built(name, data, engine.settings, watched, tmp_path / "shared")
        assert alone.meta["entries"] > 300
        assert shared.info.files == alone.info.files  # their checksums
        assert len(watched.nodes) == 2

    def test_walks_equal_one_machines(self, world, pool):
        graph, starts, watched = item_graph(world[1], DeepWalkOptions()), np.arange(400).repeat(3), Watched(pool)
        alone, shared = (random_walks(graph, starts, 10, 2, 0.5, 7, where) for where in (LOCAL, watched))
        assert len(alone.items) > 5 * len(starts)
        np.testing.assert_equal(tuple(shared), tuple(alone))
        assert len(watched.nodes) == 2

    @pytest.mark.parametrize("name", ["two_tower", "youtube_dnn", "mf", "deep_retrieval"])
    def test_replicas_take_different_batches_and_end_with_equal_weights(self, name, world, pool, tmp_path):
        watched, quick = Watched(pool), shop.QUICK | {"epochs": 2}
        built(name, world[1], load_settings(channels={name: quick}), watched, tmp_path)
        assert len(watched.epochs) >= 2
        for (node, losses, weights), (other_node, other_losses, other_weights) in watched.epochs:
            assert node != other_node
            assert len(losses) == len(other_losses) >= 16 and not {*losses} & {*other_losses}
            np.testing.assert_equal(weights, other_weights)

    def test_everything_listens_on_loopback(self, cluster, pool):
        assert pool.together(lambda rank, progress: rank, silent) == [0, 1]
        processes = [psutil.Process(), *psutil.Process(cluster.process.pid).children(recursive=True)]
        pids = {process.pid for process in processes}
        hosts = {socket.laddr.ip for socket in psutil.net_connections() if socket.pid in pids}
        assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}


def test_the_command_trains_towers_about_as_well_as_one_machine(world, address, monkeypatch):
    engine, _, wanted = world
    for key, value in {"DIMENSIONS": "32", "HISTORY": "16", "EPOCHS": "5", "WARM_START": "false"}.items():
        monkeypatch.setenv(f"FYKE_CHANNELS__TWO_TOWER__{key}", value)
    monkeypatch.setenv("FYKE_TRAIN__LEARN_BLEND", "false")

    def hit_rate(*flags):
        done = CliRunner().invoke(app, ["train", "--channels", "two_tower", "--data", engine.settings.data, *flags])
        assert done.exit_code == 0, done.exception
        with fyke.Engine(engine.settings.data) as fresh:
            return np.mean([item in shop.recalled(fresh, "two_tower", user, 20) for user, item in wanted])

    alone, shared = hit_rate(), hit_rate("--ray", address)
    assert alone > 0.6 and shared != alone and shared > 0.9 * alone  # a guess hits 0.05


def test_a_failed_replica_ends_the_training_with_its_cause(address):
    def work(rank, progress):
        from torch import distributed

        if rank:
            raise MemoryError("out of room")
        distributed.barrier()

    with pytest.raises(Unavailable, match="MemoryError: out of room"), open_pool(TrainOptions(ray=address)) as pool:
        pool.together(work, silent)


@pytest.mark.parametrize("flags", [(), ("--every", "5")])
def test_a_dead_address_is_named(flags, tmp_path, monkeypatch):
    monkeypatch.setattr("fyke_offline.cluster.pool.CONNECT_SECONDS", 0.5)
    dead = f"127.0.0.1:{free_port()}"
    error = CliRunner().invoke(app, ["train", "--data", str(tmp_path), "--ray", dead, *flags]).exception
    assert isinstance(error, Unavailable) and str(error) == f"no Ray cluster answers at {dead}"


def test_redis_on_rays_usual_port_is_not_taken_for_ray(redis_url, monkeypatch):
    monkeypatch.setattr("fyke_offline.cluster.pool.CONNECT_SECONDS", 0.5)
    with pytest.raises(Unavailable, match="no Ray cluster"), open_pool(TrainOptions(ray=redis_url.split("/")[2])):
        pass


@pytest.mark.parametrize("wrong", ["", "local", "127.0.0.1", "ray://127.0.0.1:10001"])
def test_an_address_of_another_form_is_refused(wrong):
    with pytest.raises(BadInput, match="HOST:PORT"), open_pool(TrainOptions(ray=wrong)):
        pass


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with fyke.Engine(tmp_path, train={"ray": "127.0.0.1:1"}) as engine, pytest.raises(BadInput, match=r"fyke\[ray\]"):
        engine.train()
