from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecallRequest(_message.Message):
    __slots__ = ("user", "k", "scenario", "channels", "exclude", "filter", "caps", "city", "lat", "lon", "fields", "explain", "mark_exposed", "history")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    USER_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    CITY_FIELD_NUMBER: _ClassVar[int]
    LAT_FIELD_NUMBER: _ClassVar[int]
    LON_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    MARK_EXPOSED_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    user: str
    k: int
    scenario: str
    channels: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    filter: _struct_pb2.Struct
    caps: _containers.ScalarMap[str, int]
    city: str
    lat: float
    lon: float
    fields: _containers.RepeatedScalarFieldContainer[str]
    explain: bool
    mark_exposed: bool
    history: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, user: _Optional[str] = ..., k: _Optional[int] = ..., scenario: _Optional[str] = ..., channels: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., filter: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., caps: _Optional[_Mapping[str, int]] = ..., city: _Optional[str] = ..., lat: _Optional[float] = ..., lon: _Optional[float] = ..., fields: _Optional[_Iterable[str]] = ..., explain: _Optional[bool] = ..., mark_exposed: _Optional[bool] = ..., history: _Optional[_Iterable[str]] = ...) -> None: ...

class SimilarRequest(_message.Message):
    __slots__ = ("user", "k", "scenario", "channels", "exclude", "filter", "caps", "city", "lat", "lon", "fields", "explain", "mark_exposed", "item")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    USER_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    CITY_FIELD_NUMBER: _ClassVar[int]
    LAT_FIELD_NUMBER: _ClassVar[int]
    LON_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    MARK_EXPOSED_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    user: str
    k: int
    scenario: str
    channels: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    filter: _struct_pb2.Struct
    caps: _containers.ScalarMap[str, int]
    city: str
    lat: float
    lon: float
    fields: _containers.RepeatedScalarFieldContainer[str]
    explain: bool
    mark_exposed: bool
    item: str
    def __init__(self, user: _Optional[str] = ..., k: _Optional[int] = ..., scenario: _Optional[str] = ..., channels: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., filter: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., caps: _Optional[_Mapping[str, int]] = ..., city: _Optional[str] = ..., lat: _Optional[float] = ..., lon: _Optional[float] = ..., fields: _Optional[_Iterable[str]] = ..., explain: _Optional[bool] = ..., mark_exposed: _Optional[bool] = ..., item: _Optional[str] = ...) -> None: ...

class BatchRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[RecallRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[RecallRequest, _Mapping]]] = ...) -> None: ...

class Reason(_message.Message):
    __slots__ = ("channel", "rank", "score", "share", "because")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    BECAUSE_FIELD_NUMBER: _ClassVar[int]
    channel: str
    rank: int
    score: float
    share: float
    because: str
    def __init__(self, channel: _Optional[str] = ..., rank: _Optional[int] = ..., score: _Optional[float] = ..., share: _Optional[float] = ..., because: _Optional[str] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("id", "score", "channels", "fields", "explain")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    id: str
    score: float
    channels: _containers.RepeatedScalarFieldContainer[str]
    fields: _struct_pb2.Struct
    explain: _containers.RepeatedCompositeFieldContainer[Reason]
    def __init__(self, id: _Optional[str] = ..., score: _Optional[float] = ..., channels: _Optional[_Iterable[str]] = ..., fields: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., explain: _Optional[_Iterable[_Union[Reason, _Mapping]]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("items", "model", "request_id", "variant", "degraded")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    model: str
    request_id: str
    variant: str
    degraded: bool
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., model: _Optional[str] = ..., request_id: _Optional[str] = ..., variant: _Optional[str] = ..., degraded: _Optional[bool] = ...) -> None: ...

class BatchResult(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("type", "user", "item", "items", "ts", "id", "city", "request_id", "rejected", "query", "author", "title", "vector", "lat", "lon", "published", "expires", "hidden", "features")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    TS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    CITY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    FROM_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    LAT_FIELD_NUMBER: _ClassVar[int]
    LON_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    type: str
    user: str
    item: str
    items: _containers.RepeatedScalarFieldContainer[str]
    ts: float
    id: str
    city: str
    request_id: str
    rejected: _containers.RepeatedScalarFieldContainer[str]
    query: str
    author: str
    title: str
    vector: _containers.RepeatedScalarFieldContainer[float]
    lat: float
    lon: float
    published: float
    expires: float
    hidden: bool
    features: _struct_pb2.Struct
    def __init__(self, type: _Optional[str] = ..., user: _Optional[str] = ..., item: _Optional[str] = ..., items: _Optional[_Iterable[str]] = ..., ts: _Optional[float] = ..., id: _Optional[str] = ..., city: _Optional[str] = ..., request_id: _Optional[str] = ..., rejected: _Optional[_Iterable[str]] = ..., query: _Optional[str] = ..., author: _Optional[str] = ..., title: _Optional[str] = ..., vector: _Optional[_Iterable[float]] = ..., lat: _Optional[float] = ..., lon: _Optional[float] = ..., published: _Optional[float] = ..., expires: _Optional[float] = ..., hidden: _Optional[bool] = ..., features: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., **kwargs) -> None: ...

class Events(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Accepted(_message.Message):
    __slots__ = ("accepted",)
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    def __init__(self, accepted: _Optional[int] = ...) -> None: ...
