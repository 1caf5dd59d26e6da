"""Who may call what."""

import hashlib
import ipaddress
from enum import StrEnum
from functools import lru_cache
from urllib.parse import urlsplit

from fyke_core.errors import BadInput, FykeError
from fyke_core.options.serve import ServeOptions


class Role(StrEnum):
    RECALL = "recall"
    EVENTS = "events"
    CONSOLE = "console"
    MONITOR = "monitor"  # figures with no user's data in them; any key will do


class Unauthenticated(FykeError):
    """The caller gave no key that the server knows."""


class Forbidden(FykeError):
    """The caller's key, or origin, doesn't open this."""


class Access:
    """Once any key is set, every role needs one. With none, the listener is on loopback and trusts its callers."""

    def __init__(self, options: ServeOptions) -> None:
        self.has_keys = bool(options.given_keys)
        if not self.has_keys and not is_loopback(options.host):
            raise BadInput(f"listening on `{options.host}` needs an API key: set FYKE_SERVE__API_KEY")
        # Looked up by digest, so that the time a comparison takes tells nothing about a key.
        self._roles: dict[bytes, set[Role]] = {}
        for key, roles in (
            (options.api_key, list(Role)),
            (options.recall_key, [Role.RECALL]),
            (options.events_key, [Role.EVENTS]),
            (options.console_key, [Role.CONSOLE]),
        ):
            if key:
                self._roles.setdefault(hashlib.sha256(key.encode()).digest(), {Role.MONITOR}).update(roles)

    def check_key(self, role: Role, authorization: bytes, api_key: bytes) -> None:
        """Takes the values of the `Authorization` and `X-API-Key` headers."""
        if not self.has_keys:
            return
        scheme, _, token = authorization.partition(b" ")
        key = api_key or (token.strip() if scheme.lower() == b"bearer" else b"")
        roles = self._roles.get(hashlib.sha256(key).digest())
        if roles is None:
            raise Unauthenticated("the API key is missing or wrong; send it as `Authorization: Bearer KEY`")
        if role not in roles:
            raise Forbidden(f"this key doesn't open {role}; use `serve.{role}_key` or `serve.api_key`")

    def check_origin(self, host: bytes, origin: bytes) -> None:
        """With no key, keeps out the pages that a browser on this machine has open."""
        if self.has_keys:
            return
        if host and not _names_loopback(host):  # a page's own domain, pointed at 127.0.0.1
            raise Forbidden("with no API key set, the Host header must be localhost or a loopback address")
        if origin and origin != b"http://" + host:
            raise Forbidden("with no API key set, pages from other origins are refused")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host_header.decode()).hostname or "")
    except ValueError:
        return False
