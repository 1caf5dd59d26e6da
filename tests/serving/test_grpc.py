import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from fyke_core import api
from fyke_core.events import WireEvent
from fyke_serving.rpc import fyke_pb2 as pb
from tests.serving.server import ids

REPLIES = {"Recall": pb.Result, "Similar": pb.Result, "RecallBatch": pb.BatchResult, "Ingest": pb.Accepted}


def call(server, method, request, key=None):
    body = request if isinstance(request, bytes) else request.SerializeToString()
    with grpc.insecure_channel(server.grpc_address) as channel:
        metadata = [("authorization", f"Bearer {key}")] if key else []
        return REPLIES[method].FromString(channel.unary_unary(f"/fyke.v1.Fyke/{method}")(body, 60, metadata))


def failure(*arguments):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments)
    return raised.value.code().name, raised.value.details()


def test_recall_gives_the_engines_answer(server, engine):
    options = {
        "user": "u7",
        "k": 8,
        "history": ["i1"],
        "filter": {"minutes": {"lt": 30, "not": [3, 4]}},
        "caps": {"author": 2},
        "fields": ["title", "minutes"],
        "explain": True,
    }
    expected, answer = engine.recall(**options), call(server, "Recall", pb.RecallRequest(**options))
    assert (len(answer.items), answer.model) == (8, expected.model)
    for given, item in zip(answer.items, expected.items, strict=True):
        assert (given.id, given.score, tuple(given.channels)) == (item.id, item.score, item.channels)
        assert dict(given.fields) == item.fields
        assert [(why.channel, why.because or None) for why in given.explain] == [
            (why.channel, why.because) for why in item.explain
        ]


def test_similar_and_batch_give_the_engines_answers(server, engine):
    assert ids(call(server, "Similar", pb.SimilarRequest(item="i1", k=10))) == ids(engine.similar("i1"))
    requests = [{"user": "u1"}, {"user": "u2", "k": 3}]
    answers = call(server, "RecallBatch", pb.BatchRequest(requests=requests)).results
    assert list(map(ids, answers)) == list(map(ids, engine.recall_batch(requests)))


def test_ingest(server, engine):
    events = [
        {"type": "item", "item": "rpc-item", "hidden": False, "features": {"rpc": "7", "tags": ["a"]}},
        {"type": "click", "user": "rpc-guest", "item": "i1", "ts": 1_700_000_000.5},
        {"type": "merge_user", "user": "rpc-user", "from": "rpc-guest"},
    ]
    assert call(server, "Ingest", pb.Events(events=events)).accepted == 3
    assert [(entry.item, entry.ts) for entry in engine.user("rpc-user").history] == [("i1", 1_700_000_000.5)]
    assert ids(call(server, "Recall", pb.RecallRequest(filter={"rpc": 7, "tags": "a"}))) == ["rpc-item"]


def test_bad_requests_are_invalid_arguments(server):
    for method, request, cause in [
        ("Recall", pb.RecallRequest(k=0), "$.k"),
        ("Recall", b"\xff\xff", "bad request"),
        ("Similar", pb.SimilarRequest(), "`item`"),
        ("Ingest", pb.Events(events=[{"type": "click", "user": "a"}]), "event 0: field `item`"),
    ]:
        code, details = failure(server, method, request)
        assert code == "INVALID_ARGUMENT"
        assert cause in details


def test_the_keys_are_those_of_http(keyed_server, keys):
    assert failure(keyed_server, "Recall", b"")[0] == "UNAUTHENTICATED"
    assert failure(keyed_server, "Recall", b"", keys["events"])[0] == "PERMISSION_DENIED"
    assert failure(keyed_server, "Ingest", b"", keys["recall"])[0] == "PERMISSION_DENIED"
    assert len(call(keyed_server, "Recall", b"", keys["recall"]).items) == 100


def test_health_and_reflection(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service="fyke.v1.Fyke"))
        assert answer.status == answer.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert "fyke.v1.Fyke" in reflected.get_services()
        assert {method.name for method in reflected.FindFileContainingSymbol("fyke.v1.Fyke").service[0].method} == {
            *REPLIES
        }


def test_messages_have_the_fields_of_the_api():
    for name, message in pb.DESCRIPTOR.message_types_by_name.items():
        if name != "Events":
            kind = WireEvent if name == "Event" else getattr(api, name)
            assert set(message.fields_by_name) == set(kind.__struct_encode_fields__), name


def test_the_generated_module_matches_the_proto_file(tmp_path):
    command = ["-I.", f"--descriptor_set_out={tmp_path / 'set'}", pb.DESCRIPTOR.name]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *command], cwd=Path(pb.__file__).parents[2], check=True)
    compiled = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file[0]
    for outer in compiled.message_type:
        for field in (field for message in (outer, *outer.nested_type) for field in message.field):
            field.ClearField("json_name")  # generated modules leave the default ones out
    assert compiled == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
