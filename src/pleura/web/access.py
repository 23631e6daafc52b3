"""Who may ask the server, and how many at once."""

import socket
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.errors import PleuraError
from pleura.web.faults import log_fault
from pleura.web.receiving import RETRY

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cache-control", b"no-store"),  # a browser's cache would keep images after the server has stopped
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    """The address that the server binds to."""
    token: str | None = None
    names: tuple[str, ...] = ()
    """Further names under which clients reach it."""

    def __post_init__(self) -> None:
        if self.token is None and (self.names or not is_loopback(self.host)):
            reached = ", ".join(self.names) or self.host
            raise PleuraError(f"Other machines could reach {reached}, so it needs a token. Add --token.")
        if self.token is not None and not (len(self.token) >= SHORTEST_TOKEN and self.token.isascii()):
            raise PleuraError(f"PLEURA_TOKEN needs {SHORTEST_TOKEN} ASCII characters or more.")

    @property
    def binds_everywhere(self) -> bool:
        return bool((address := _address(self.host)) and address.is_unspecified)

    def is_own(self, host: str) -> bool:
        """Whether a Host header names this server. Any port will do, as a tunnel changes it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if is_loopback(name) or name in map(str.lower, (self.host, *self.names)):
            return True
        if self.binds_everywhere and _address(name):  # only a name can be pointed here by a foreign site
            return True
        return not is_loopback(self.host) and name == socket.gethostname().lower()

    def refusal(self, headers: Headers, *, private: bool) -> JSONResponse | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self.is_own(host):
            return _refused(403, "The Host header names another server. --allow-host adds a name.")
        foreign = origin is not None and origin not in (f"http://{host}", f"https://{host}")
        if foreign or (private and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return _refused(403, "Requests from other sites are refused.")
        if private and self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(given.encode(), self.token.encode()):
                return _refused(401, "This server needs its token.", {"WWW-Authenticate": "Bearer"})
        return None


class Gate:
    """Middleware in front of every route."""

    def __init__(self, app: ASGIApp, access: Access, most_requests: int) -> None:
        self._app, self._access, self._free = app, access, most_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = False

        async def with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, message["headers"] = True, [*message.get("headers", ()), *HEADERS]
            await send(message)

        private = scope["path"].startswith("/api/")
        counted = private and scope["path"] != "/api/health"
        refusal = self._access.refusal(Headers(scope=scope), private=private)
        if not refusal and counted and not self._free:
            refusal = _refused(503, "The server is busy. Try again shortly.", RETRY)
        if refusal:
            return await refusal(scope, receive, with_headers)
        self._free -= counted
        try:
            await self._app(scope, receive, with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            reason = log_fault(error)
            if not started:
                await _refused(500, reason)(scope, receive, with_headers)
        finally:
            self._free += counted
        return None


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _refused(status: int, reason: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": reason}, status, headers)
