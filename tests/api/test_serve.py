import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import tdoffline
from tdoffline.pipeline import server as server_module
from tdoffline.pipeline.messages import MOST_BYTES, MOST_STATES
from tdoffline.pipeline.service import Service
from tdoffline.pipeline.watch import Watcher


def log(action=0):
    """Action n pays n in each of ten states. So a model's values tell which files it has seen."""
    rows = pl.DataFrame({"state": range(10), "action": action, "reward": float(action)})
    return rows.with_columns(next_state="state", terminated=True)


def land(folder, action):
    log(action).write_parquet(folder / ".landing")
    (folder / ".landing").rename(folder / f"day-{action}.parquet")


def client(server, **options):
    return httpx.Client(base_url=server.url, trust_env=False, **options)


def until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("TDOFFLINE_TOKEN", raising=False)


@pytest.fixture
def model():
    return tdoffline.learn([log(1), log(3)], algo="sarsa")


@pytest.fixture
def web(model):
    with tdoffline.serve(model, port=0, seed=5) as server, client(server) as web:
        yield web


def test_answers_are_those_of_predict(web, model):
    states = [0, "1", 2.0, 99, None] * 8
    answers = [web.post("/predict", json={"state": state}).json() for state in states[:7]]
    answers += web.post("/predict/batch", json={"states": states[7:]}).json()["answers"]
    expected = model.predict(states, seed=5).with_columns(known=pl.col("value").is_not_null())
    assert pl.DataFrame(answers).drop("model").equals(expected)
    assert set(expected["action"]) == {1, 3, None}

    described = web.get("/model").json()
    assert (described["model"], described["states"]) == (answers[0]["model"], 10)
    assert web.get("/health").json()["status"] == "ok"
    assert "openapi.json" in web.get("/docs").text
    assert web.get("/nowhere").status_code == 404
    families = text_string_to_metric_families(web.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert samples["tdoffline_requests_total", "/predict", "200"] == 7
    assert samples["tdoffline_requests_total", "other", "404"] == 1
    assert samples["tdoffline_unknown_states_total",] == 16


def test_a_single_state_needs_no_polars(web, monkeypatch):
    monkeypatch.setattr(pl.Series, "__init__", None)
    monkeypatch.setattr(pl.Series, "_from_pyseries", None)
    assert web.post("/predict", json={"state": 3}).json()["value"] == 2


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/predict", b"{", 422),
        ("/predict", b"\xff", 422),
        ("/predict", b"[" * 5000, 422),
        ("/predict", b'{"state": [1, 2]}', 422),
        ("/predict", b'{"state": 1, "model": "other.parquet"}', 422),
        ("/predict", b'{"state": NaN}', 200),
        ("/predict", b'{"state": 1e999}', 200),
        ("/predict/batch", json.dumps({"states": [1] * (MOST_STATES + 1)}).encode(), 422),
        ("/predict", b" " * (MOST_BYTES + 1), 413),
        ("/predict", [b" " * MOST_BYTES, b'{"state": 1}'], 413),
    ],
    ids=range(10),
)
def test_odd_bodies(web, path, body, status):
    assert web.post(path, content=body).status_code == status


def test_headers_have_a_limit_too(web):
    with socket.create_connection(("127.0.0.1", web.base_url.port), timeout=30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nLong: ".ljust(65_537, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert web.get("/health", headers={"Long": "a" * 8000}).status_code == 200


def test_without_a_token_only_loopback_names_are_answered(web):
    def status(host):
        connection = http.client.HTTPConnection("127.0.0.1", web.base_url.port)
        connection.request("GET", "/health", headers={"Host": host})
        with connection.getresponse() as response:
            connection.close()
            return response.status

    assert {status(host) for host in ("localhost", "LOCALHOST:1", "[::1]:80", "127.0.0.1")} == {200}
    assert {status(h) for h in ("example.test", "localhost.example.test:80", "", "[::1")} == {403}


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token(source, model, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("sesame\n")
    monkeypatch.setenv("TDOFFLINE_TOKEN", "sesame" if source == "variable" else "other")
    options = {"token_file": tmp_path / "token"} if source == "file" else {}
    with tdoffline.serve(model, port=0, **options) as server, client(server) as web:

        def status(path, value):
            return web.get(path, headers={"Authorization": value}).status_code

        assert status("/model", "Bearer sesame") == status("/health", "") == 200
        for wrong in ("", "sesame", "Bearer sesam", "Bearer other", "Basic sesame", b"Bearer \xe9"):
            assert status("/model", wrong) == status("/metrics", wrong) == 401
        assert web.post("/predict", json={"state": 1}).status_code == 401
        assert web.get("/openapi.json").json()["paths"]["/predict"]["post"]["security"]
        assert "sesame" not in repr(server) + str(server.to_dict())


def test_refusals_to_start(cli, model, monkeypatch):
    monkeypatch.setattr(server_module, "bind", lambda *_: pytest.fail("It tried to listen."))
    model.save("m.parquet")
    for arguments, message in [
        *((["m.parquet", f"--host={h}"], "needs a token") for h in ("0.0.0.0", "::", "", "a.test")),
        (["m.parquet", "--token="], "empty"),
        (["m.parquet", "--port=70000"], "--port"),
        (["m.parquet", "--gamma=0.5"], "Add --watch"),
        (["--watch=nowhere"], "folder"),
        (["--watch=.", "--algo=nonsense"], "nonsense"),
        (["--watch=.", "--gamma=2"], "gamma"),
        (["--watch=.", "--improve", "--algo=sarsa"], "not an option of improve"),
        (["--watch=.", "--min-count=3"], "not an option of learn"),
        ([], "Give a MODEL"),
    ]:
        assert message in cli("serve", *arguments, status=2).output


def test_a_port_in_use(cli, web, model):
    model.save("m.parquet")
    assert "--port" in cli("serve", "m.parquet", "--port", web.base_url.port, status=1).output


def test_models_swap_under_load_without_a_failed_or_mixed_answer(tmp_path):
    land(tmp_path, 0)
    seen = {}
    with tdoffline.serve(watch=tmp_path, port=0, interval=0.02) as server:

        def ask():
            with client(server) as web:
                for _ in range(20_000):
                    body = web.post("/predict/batch", json={"states": [*range(10)] * 20}).json()
                    (answer,) = {(a["action"], a["value"]) for a in body["answers"]}
                    assert seen.setdefault(body["model"], answer) == answer
                    if answer == (4, 4):
                        return

        with ThreadPoolExecutor(3) as pool:
            asking = [pool.submit(ask) for _ in range(3)]
            for action in range(1, 5):
                until(lambda: len(seen) == action)  # noqa: B023
                land(tmp_path, action)
            for future in asking:
                future.result()
    assert sorted(seen.values()) == [(n, n) for n in range(5)]


def test_a_half_written_file_shows_in_the_health_and_the_last_model_serves(tmp_path):
    options = {"watch": tmp_path, "port": 0, "interval": 0.02, "token": "t"}
    with (
        tdoffline.serve(**options) as server,
        client(server, headers={"Authorization": "Bearer t"}) as web,
    ):

        def value_once(status):
            until(lambda: web.get("/health").json()["status"] == status)
            return web.post("/predict", json={"state": 0}).json().get("value")

        assert value_once("waiting") is None
        assert web.get("/health").status_code == web.get("/model").status_code == 503
        land(tmp_path, 1)
        assert value_once("ok") == 1
        whole = log(2).write_parquet(tmp_path / ".whole") or (tmp_path / ".whole").read_bytes()
        (tmp_path / "day-2.parquet").write_bytes(whole[:-20])
        assert value_once("degraded") == 1
        assert "day-2.parquet" in web.get("/health").json()["problem"]
        assert web.get("/health", headers={"Authorization": ""}).json()["problem"] is None
        (tmp_path / "day-2.parquet").write_bytes(whole)
        assert value_once("ok") == 2
        (tmp_path / "day-2.parquet").unlink()
        until(lambda: value_once("ok") == 1)


def test_relearning_reads_only_new_files_and_only_logs(tmp_path, caplog):
    caplog.set_level("INFO", "tdoffline")
    land(tmp_path, 1)
    with tdoffline.serve(watch=tmp_path, port=0, interval=0.02) as server, client(server) as web:
        tdoffline.learn(tmp_path, output=tmp_path / "model.parquet")
        tdoffline.predict(tmp_path / "model.parquet", log(5), output=tmp_path / "answers.csv")
        land(tmp_path, 2)
        until(lambda: web.get("/model").json()["rows"] > 10)
        assert web.get("/model").json()["rows"] == 20
    assert "Reading 1 of 2 files" in caplog.text


def test_relearning_by_improve_takes_over_from_the_given_model(model, tmp_path):
    tdoffline.collect("max-bias", episodes=300, output=tmp_path / "log.parquet")
    options = {"method": "spibb", "min_count": 20}
    expected = tdoffline.improve(tmp_path, **options).predict(0, most_likely=True)
    options |= {"improve": True, "port": 0, "interval": 0.02, "most_likely": True}
    with tdoffline.serve(model, watch=tmp_path, **options) as server, client(server) as web:
        until(lambda: web.get("/health").json()["model"] != server.model)
        answer = web.post("/predict", json={"state": 0}).json()
    assert (answer["action"], answer["probability"], answer["value"]) == expected


def test_files_that_are_still_changing_are_not_learned_from(tmp_path):
    service, meanwhile = Service(None), []

    def relearn(files):
        model = tdoffline.learn(files)
        for action in meanwhile:
            log(action).write_csv(tmp_path / "a.csv")
        return model

    def value_after_a_look():
        watcher.look()
        return service.answer(service.served, [0])[0]["value"]

    log(1).write_csv(tmp_path / "a.csv")
    watcher = Watcher(tmp_path, relearn, service)
    log(2).write_csv(tmp_path / "b.csv")
    assert [value_after_a_look(), value_after_a_look()] == [1, 2]
    log(30).write_csv(tmp_path / "a.csv")
    meanwhile.append(400)
    assert [value_after_a_look(), value_after_a_look()] == [2, 2]
    meanwhile.clear()
    assert [value_after_a_look(), value_after_a_look(), service.swaps] == [2, 400, 3]


def test_the_command_passes_schemathesis_and_stops_on_sigterm(tmp_path):
    (tmp_path / "logs").mkdir()
    rows = log(1).rename({"state": "x", "next_state": "next_x"}).with_columns(y=0.5, next_y=0.5)
    rows.write_csv(tmp_path / "logs" / "day.csv")
    options = ["--watch=logs", "--column=state=x,y", "--bins=y=0,1", "--gamma=0.5", "--port=0"]
    command = [sys.executable, "-m", "tdoffline", "serve", *options, "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert httpx.get(f"{url}/model", trust_env=False).json()["gamma"] == 0.5
            body = {"state": {"y": 0.7, "x": 3}}
            assert httpx.post(f"{url}/predict", json=body, trust_env=False).json()["action"] == 1
            checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
            program = Path(sys.executable).with_name("schemathesis")
            fuzzing = [program, "run", f"{url}/openapi.json", "-c", checks, "-n", "30", "--seed=1"]
            report = subprocess.run(fuzzing, cwd=tmp_path, capture_output=True, text=True)
            assert report.returncode == 0, report.stdout
        finally:
            process.terminate()
        assert process.stdout.read() == b""
    assert process.returncode == 128 + signal.SIGTERM
