"""Running the HTTP interface, and the watcher if there is one, on threads of their own."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tdoffline.core.errors import TdofflineError

_SECONDS_TO_FINISH = 5
_MOST_HEADER_BYTES = 1 << 16


class _Protocol(HttpToolsProtocol):
    """Uvicorn's fast parser keeps headers of any size, before anyone has checked a token."""

    _unparsed = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)


def bind(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TdofflineError(
            f"Could not listen on {host}, port {port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error
    # Headers and body go out in two writes, and the second would wait for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Running:
    """Answers requests on `listener` from when it is made until it is stopped."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = uvicorn.Config(
            app,
            http=_Protocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        self._server = uvicorn.Server(config)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self.alongside(lambda stopping: self._server.run([listener]))
        while not self._server.started:
            if self._stopping.wait(0.005):
                raise TdofflineError("The server failed to start.")

    def alongside(self, work: Callable[[threading.Event], None]) -> None:
        """Run `work` on a thread. The event tells it to stop, and its end stops the rest."""

        def run() -> None:
            try:
                work(self._stopping)
            finally:
                self._stopping.set()

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def wait(self) -> None:
        self._stopping.wait()

    def stop(self) -> None:
        """Finish the requests and the relearning that are under way."""
        self._server.should_exit = True
        self._stopping.set()
        for thread in self._threads:
            thread.join()
