"""What every request passes first: the check of who sent it, and the count of how it ended."""

import time
from collections.abc import Awaitable

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tdoffline.pipeline.access import carries, names_loopback
from tdoffline.pipeline.metrics import Metrics

# Probes and browsers send no token. These paths tell them nothing of the log.
OPEN_PATHS = ("/health", "/docs", "/openapi.json")

_NO_TOKEN = {"detail": "Send the token in the header Authorization: Bearer TOKEN."}
_FOREIGN_HOST = {"detail": "Without a token, this server answers only to localhost."}


class Gate:
    """Plain ASGI, since FastAPI's own middleware and dependencies cost more than an answer does."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._token = token.encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        def noting(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            await self._handler(scope)(scope, receive, noting)
        finally:
            # The route's path and not the request's, so that the labels are few.
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.record(route, status, time.perf_counter() - started)

    def _handler(self, scope: Scope) -> ASGIApp:
        headers = dict(scope["headers"])
        if self._token is None:
            scope["trusted"] = names_loopback(headers.get(b"host", b""))
            return self._app if scope["trusted"] else JSONResponse(_FOREIGN_HOST, 403)
        scope["trusted"] = carries(self._token, headers.get(b"authorization", b""))
        if scope["trusted"] or scope["path"] in OPEN_PATHS:
            return self._app
        return JSONResponse(_NO_TOKEN, 401, {"WWW-Authenticate": "Bearer"})
