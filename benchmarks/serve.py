"""`serve` beside an empty FastAPI route, on loopback, with every answer checked.

Each of a few connections sends its next request when it has an answer. The client is bare sockets,
so that the server is what is measured.
"""

import argparse
import contextlib
import json
import selectors
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import rival, show, tdoffline

STATES, CONNECTIONS, BATCH, ROUNDS = 500, 8, 100, 3
ROWS_PER_FILE, SECONDS_PER_FILE, MOST_FILES = 200_000, 1.0, 30


def land(folder, day):
    """On day d, action d pays 1000 d + state and ends. So an answer tells which model gave it."""
    state = pl.int_range(ROWS_PER_FILE) % STATES
    rows = pl.select(
        state=state, action=day, reward=1000.0 * day + state, next_state=state, terminated=True
    )
    rows.write_parquet(folder / ".landing")
    (folder / ".landing").rename(folder / f"day-{day}.parquet")


@contextlib.contextmanager
def landing(folder):
    stopping = threading.Event()

    def keep_landing():
        for day in range(1, MOST_FILES):
            land(folder, day)
            if stopping.wait(SECONDS_PER_FILE):
                return

    thread = threading.Thread(target=keep_landing)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@contextlib.contextmanager
def started(command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["port"]
        finally:
            process.terminate()


def request(states):
    path, body = ("", {"state": states[0]}) if len(states) == 1 else ("/batch", {"states": states})
    text = json.dumps(body)
    return (
        f"POST /predict{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(text)}\r\n\r\n{text}"
    ).encode()


def load(port, count, size=1):
    """Requests per second, the 99th percentile in seconds, and each (states, answer)."""
    asked = [[(first + at) % STATES for at in range(size)] for first in range(STATES)]
    requests, latencies, exchanges = list(map(request, asked)), [], []
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        begun, waiting, unsent = time.perf_counter(), {}, iter(range(count))

        def send(connection):
            if (number := next(unsent, None)) is not None:
                waiting[connection] = number % STATES, time.perf_counter(), bytearray()
                connection.sendall(requests[number % STATES])

        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ)
            send(connection)
        while len(exchanges) < count:
            ready = selector.select(timeout=10)
            assert ready, "The server stopped answering."
            for key, _ in ready:
                number, sent, received = waiting[key.fileobj]
                chunk = key.fileobj.recv(1 << 16)
                assert chunk, "The server closed a connection."
                received += chunk
                head, _, body = received.partition(b"\r\n\r\n")
                if body and b"content-length: %d\r" % len(body) in head + b"\r":
                    assert head.startswith(b"HTTP/1.1 200"), received
                    latencies.append(time.perf_counter() - sent)
                    exchanges.append((asked[number], body))
                    send(key.fileobj)
        return count / (time.perf_counter() - begun), np.quantile(latencies, 0.99), exchanges


def models_in(exchanges):
    """Checks that each answer is whole and of the model that it names."""
    days = {}
    for states, body in exchanges:
        reply = json.loads(body)
        for state, answer in zip(states, reply.get("answers", [reply]), strict=True):
            day = days.setdefault(reply["model"], answer["action"])
            assert (answer["action"], answer["value"]) == (day, 1000 * day + state), reply
    return len(days)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    count = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        land(folder, 0)
        ours = tdoffline("serve", "--watch", folder, "--interval=0.25", "--port=0", "--json")
        with started(rival("empty_route")) as empty, started(ours) as port:
            turns = [(load(empty, count), load(port, count)) for _ in range(ROUNDS)]
            theirs, quiet = (
                sorted(r, key=lambda run: run[0])[ROUNDS // 2] for r in zip(*turns, strict=True)
            )
            runs = {"Empty FastAPI route": theirs, "serve, one state": quiet}
            with landing(folder):
                runs["serve, one state, a file landing each second"] = load(port, 3 * count)
                runs[f"serve, {BATCH} states, the same"] = load(port, count // 2, BATCH)
    table = [
        [
            title,
            f"{rate:,.0f}",
            f"{1000 * p99:.2f}",
            f"{theirs[0] / rate:.2f}x",
            models_in(exchanges) if title.startswith("serve") else "",
        ]
        for title, (rate, p99, exchanges) in runs.items()
    ]
    show([f"{CONNECTIONS} connections", "Requests/s", "p99, ms", "Cost", "Models seen"], table)


if __name__ == "__main__":
    main()
