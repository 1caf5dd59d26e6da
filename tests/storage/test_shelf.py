"""Publishing, pruning and following bundles, in a folder and in a bucket."""

import logging
import threading

import numpy as np
import pytest

from fyke_core import follower
from fyke_core.bundle import FORMAT, Manifest, PartWriter
from fyke_core.errors import BadInput, Damaged, Unavailable
from fyke_core.follower import Follower
from fyke_core.shelf import FETCHED_BUNDLES, Shelf
from tests.serving.server import eventually


class Killed(BaseException):
    pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Gives a shelf with the named host's own cache."""

    def shelf_on(data, name):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
        return Shelf(data)

    return shelf_on


def publish(shelf, number, version=None):
    """A bundle that holds one number."""
    with shelf.workshop() as folder:
        writer = PartWriter(folder / "part")
        writer.save(number=np.array([number]), other=np.zeros(3))
        manifest = Manifest(FORMAT, version or shelf.new_version(), {"part": writer.finish({}).info}, 0)
        shelf.publish(folder, manifest)
    return manifest.version


def number_in(bundle):
    return bundle and int(bundle.parts["part"].array("number")[0])


def before_call(owner, method, count, action):
    """Runs `action` before the method's call with this index."""
    real, calls = getattr(owner, method), iter(range(10_000))

    def call(*arguments):
        if next(calls) == count:
            action()
        return real(*arguments)

    setattr(owner, method, call)


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_another_host_follows_publishing_rollback_and_pruning(data, host):
    trainer, following = host(data, "trainer"), Follower(host(data, "server"), number_in)
    assert following.refresh() is None
    versions = []
    for number in range(1, 4):
        versions.append(publish(trainer, number))
        assert following.refresh() == number
    trainer.point_to(versions[0])
    trainer.prune(keep=1)
    assert (following.refresh(), trainer.versions()) == (1, versions[::2])
    assert not [name for name in trainer.storage.names() if versions[1] in name]
    with pytest.raises(BadInput, match="there is no bundle"):
        trainer.point_to(versions[1])


def test_a_publisher_killed_at_any_step_leaves_the_old_bundle_serving(data, host):
    first = publish(host(data, "trainer"), 1)
    for step in range(5):
        doomed, shelf = host(data, "trainer"), host(data, f"server-{step}")
        before_call(doomed.storage, "put", step, raising(Killed))
        with pytest.raises(Killed):
            publish(doomed, 2)
        assert (shelf.current(), Follower(shelf, number_in).refresh()) == (first, 1)
        assert {number_in(shelf.bundle(version)) for version in shelf.versions()} == ({1, 2} if step == 4 else {1})


def test_an_unfinished_upload_is_removed_only_once_it_is_old(data):
    shelf, names = Shelf(data), ["000001-20200101T000000-aaaa/part/a.npy", f"{Shelf(data).new_version()}/part/a.npy"]
    for name in names:
        shelf.storage.write(name, b"half")
    shelf.prune(keep=1)
    assert [name for name in shelf.storage.names() if name.endswith(".npy")] == names[1:]


@pytest.mark.parametrize("step", range(5))
def test_two_trainers_that_keep_one_bundle_leave_a_whole_one_serving(bucket, host, step):
    slow, quick = host(bucket, "slow"), host(bucket, "quick")

    def train_quickly():
        publish(quick, 2, "000009-later")
        quick.prune(keep=1)

    before_call(slow.storage, "put", step, train_quickly)
    publish(slow, 1)
    slow.prune(keep=1)
    shelf = host(bucket, "server")
    assert number_in(shelf.bundle(shelf.current())) == (2 if step == 4 else 1)


def test_a_damaged_bundle_is_refused_until_it_is_restored(data, host, monkeypatch, caplog):
    monkeypatch.setattr(follower, "FIRST_PAUSE", 0)
    trainer = host(data, "trainer")
    publish(trainer, 1)
    name = f"{publish(trainer, 2)}/part/number.npy"
    body = trainer.storage.read(name)
    trainer.storage.write(name, body[:-1] + b"\x01")
    following = Follower(host(data, "server"), number_in)
    assert [following.refresh() for _ in range(3)] == [1] * 3 and "fails its checksum" in following.refused
    assert len([record for record in caplog.records if record.levelno == logging.ERROR]) == 1
    trainer.storage.write(name, body)
    assert (following.refresh(), following.refused) == (2, None)


def test_a_failed_download_carries_on_after_a_pause(bucket, host, monkeypatch):
    trainer, shelf = host(bucket, "trainer"), host(bucket, "server")
    following, now = Follower(shelf, number_in), [0]
    monkeypatch.setattr(follower, "monotonic", lambda: now[0])
    publish(trainer, 1)
    following.refresh()
    version = publish(trainer, 2)
    before_call(shelf.storage, "fetch", 1, raising(Unavailable("connection reset")))
    assert (following.refresh(), following.refresh(), following.refused) == (1, 1, "connection reset")
    trainer.storage.remove([f"{version}/part/number.npy"])  # it came through, and isn't asked for again
    now[0] += follower.FIRST_PAUSE
    assert (following.refresh(), following.refused) == (2, None)


def test_a_host_downloads_a_bundle_once_mends_its_copy_and_keeps_few(bucket, host):
    trainer, first, second = host(bucket, "trainer"), host(bucket, "server"), host(bucket, "server")
    second.storage.fetch = raising(AssertionError("downloaded again"))
    for number in range(5):
        version = publish(trainer, number)
        assert number_in(first.bundle(version)) == number_in(second.bundle(version)) == number
    assert first.nearby.versions() == trainer.versions()[-FETCHED_BUNDLES:]
    (first.folder / version / "part" / "number.npy").write_bytes(b"rotten")
    assert number_in(first.bundle(version)) == 4


def test_a_request_waits_for_no_download_but_the_first(bucket, host, monkeypatch):
    monkeypatch.setattr(follower, "LOOK_SECONDS", 0)
    trainer, shelf, asked, answer = host(bucket, "trainer"), host(bucket, "server"), *(threading.Event() for _ in "ab")
    publish(trainer, 1)
    following = Follower(shelf, number_in)
    assert following.for_request() == 1
    publish(trainer, 2)
    before_call(shelf.storage, "fetch", 0, lambda: asked.set() or answer.wait(60))
    assert following.for_request() == 1 and asked.wait(60) and following.for_request() == 1
    answer.set()
    eventually(lambda: following.current == 2)


def test_a_manifest_cannot_place_files_outside_the_cache(bucket):
    with pytest.raises(Damaged, match="is outside"):
        Shelf(bucket).storage.fetch("1/../../x")
