"""The OpenAPI document, made from the routes, the types that decode requests and the installation's settings."""

from importlib.metadata import version
from typing import Any

import msgspec

from fyke_core.api import Problem
from fyke_core.events import REQUIRED
from fyke_core.settings import Settings
from fyke_serving.channels import CHANNELS
from fyke_serving.conditions import UNINDEXED
from fyke_serving.http.routes import Route
from fyke_serving.service.access import Role

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_GIVEN = {"not": {"type": "null"}}
_BODY_FAILURES = {
    400: "The request is wrong; `error` names the cause",
    408: "The body came too slowly",
    413: "The body is too large",
    503: "The store or Kafka can't be used, or the worker is overloaded",
}


def openapi(routes: dict[str, Route], settings: Settings) -> Schema:
    documented = {path: route for path, route in routes.items() if route.summary}
    kinds = [Problem, *(kind for route in documented.values() for kind in (route.takes, route.gives) if kind)]
    listed, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    _add_rules(components, settings)
    schemas, has_keys = dict(zip(kinds, listed, strict=True)), bool(settings.serve.given_keys)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Fyke",
            "version": version("fyke"),
            "description": "Request bodies may also be MessagePack (`application/msgpack`), with the same schemas.",
        },
        "paths": {
            path: {route.method.lower(): _operation(path, route, schemas, has_keys)}
            for path, route in documented.items()
        },
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _operation(path: str, route: Route, schemas: dict[Any, Schema], has_keys: bool) -> Schema:
    def content(kind: Any, formats: tuple[str, ...] = ("application/json", "application/msgpack")) -> Schema:
        return {media: {"schema": schemas[kind]} for media in formats} if kind else {"text/plain": {}}

    operation: Schema = {"operationId": route.metric or path.strip("/"), "summary": route.summary}
    failures = {403: "The key, or with no keys the page's origin, doesn't open this"}
    if route.takes:
        operation["requestBody"] = {"required": True, "content": content(route.takes, ("application/json",))}
        failures |= _BODY_FAILURES
    if path == "/readyz":
        failures[503] = "Not ready; `error` says why"
    if route.role and has_keys:
        operation["security"] = [{"bearer": []}, {"header": []}]
        key = "any key" if route.role is Role.MONITOR else f"`serve.{route.role}_key` or `serve.api_key`"
        failures[401] = f"The key is missing or wrong; this takes {key}"
    operation["responses"] = {"200": {"description": "Done", "content": content(route.gives)}} | {
        str(status): {"description": failures[status], "content": content(Problem)} for status in sorted(failures)
    }
    return operation


def _add_rules(schemas: dict[str, Schema], settings: Settings) -> None:
    """The checks made after decoding, as far as a schema can state them."""
    place = [_when(_has("lat"), _has("lon")), _when(_has("lon"), _has("lat"))]
    for request in (schemas["RecallRequest"], schemas["SimilarRequest"]):
        fields = request["properties"]
        fields["scenario"] = {"enum": [*settings.scenarios, None]}
        fields["channels"]["anyOf"][0]["items"] = {"enum": list(CHANNELS)}
        fields["filter"]["anyOf"][0]["propertyNames"]["not"] = {"enum": list(UNINDEXED)}
        request["allOf"] = [*place, _when(_is("mark_exposed", True), _has("user"))]
    needs = {kind: [name.replace("source", "from") for name in names] for kind, names in REQUIRED.items()}
    rules = {kind: _has(*names) for kind, names in needs.items()}
    rules["exposure"] = _has("user") | {"oneOf": [_has("item"), _has("items")]}
    event = schemas["WireEvent"]
    event["properties"]["type"] = {"enum": [*settings.actions, *REQUIRED]}
    event["allOf"] = [
        _when(_is("type", *settings.actions), _has("user", "item")),
        *(_when(_is("type", kind), rule) for kind, rule in rules.items()),
    ]


def _has(*names: str) -> Schema:
    return {"required": list(names), "properties": dict.fromkeys(names, _GIVEN)}


def _is(name: str, *values: object) -> Schema:
    return {"required": [name], "properties": {name: {"enum": list(values)}}}


def _when(condition: Schema, rule: Schema) -> Schema:
    return {"if": condition, "then": rule}
