"""Object stores, against a real SeaweedFS that listens on loopback only."""

import contextlib
import itertools
import json
import pickle
import shutil
import socket
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest
from pyarrow import fs

from tdoffline import collect, learn, predict
from tdoffline.api.provenance import command_line
from tdoffline.core.errors import DataError, TdofflineError
from tdoffline.data.models import read_model
from tdoffline.data.output import Output
from tdoffline.data.sources import open_table
from tests.data.forms import FILES, FORMS, LOG, Q, q_of

KEY, SECRET = "dummykey", "dummy/secret+1"
TOOLS = Path(__file__).parents[2] / ".tools" / "seaweedfs" / "bin"
_folders = itertools.count()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def start_server(weed, folder):
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = itertools.product(["s3", "master", "volume", "filer"], ["port", "port.grpc"])
    ports = dict(zip(map(".".join, services), free_ports(8), strict=True))
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": folder,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
    }
    words = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "server.log").open("w") as log:
        return subprocess.Popen(words, cwd=folder, stdout=log, stderr=log), ports


def wait_for_bucket(process, endpoint):
    store = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    for _ in range(300):
        with contextlib.suppress(OSError):
            store.create_dir("logs")
            with store.open_output_stream("logs/ready") as stream:
                stream.write(b"1")
            return store
        assert process.poll() is None, "SeaweedFS stopped"
        time.sleep(0.2)
    pytest.fail("SeaweedFS did not start")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    weed = shutil.which("weed", path=TOOLS) or shutil.which("weed")
    if not weed:
        pytest.skip("no SeaweedFS: .ci/run installs it under .tools/")
    folder = tmp_path_factory.mktemp("seaweedfs")
    process, ports = start_server(weed, folder)
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("AWS_SESSION_TOKEN", raising=False)
            for name, value in settings.items():
                patch.setenv(name, value)
            yield wait_for_bucket(process, endpoint)
    finally:
        process.kill()
        process.wait()
        for name, port in ports.items():
            Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


@pytest.fixture
def prefix(server):
    return f"s3://logs/{next(_folders)}"


@pytest.fixture
def upload(server, prefix, tmp_path):
    def run(path):
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            key = f"{prefix.removeprefix('s3://')}/{file.relative_to(tmp_path)}"
            with server.open_output_stream(key, compression=None) as stream:
                stream.write(file.read_bytes())
        return f"{prefix}/{path.name}"

    return run


@pytest.mark.parametrize("form", ["pyarrow", "csv", "gz", "ipc", "xlsx", "folder", "hive"])
def test_files_and_prefixes(form, upload, tmp_path):
    assert q_of(upload(FORMS[form](LOG, tmp_path))) == Q


def test_patterns(upload, prefix, tmp_path):
    folder = upload(FORMS["folder"](LOG, tmp_path))
    names = [f"{folder}/", f"{folder}/part-?.parquet", f"{prefix}/**/*-1.*", f"{prefix}/sh*"]
    assert [learn(name).rows for name in names] == [4, 4, 2, 4]
    for name in [f"{prefix}/*.parquet", f"{prefix}/none", "s3://no-bucket/log.parquet"]:
        with pytest.raises(DataError, match="does not exist"):
            learn(name)


def test_the_stamp_is_the_same_however_a_file_was_found(upload, tmp_path, prefix):
    upload(FILES["parquet"](LOG, tmp_path))
    listed = open_table(prefix)
    assert open_table(listed.location).stamp == listed.stamp
    assert open_table(upload(FILES["parquet"](LOG[:1], tmp_path))).stamp != listed.stamp


def test_outputs_models_and_policies(prefix):
    log = collect(steps=2000, output=f"{prefix}/log.parquet")
    assert log.to_dict()["path"] == f"{prefix}/log.parquet"
    model = f"{prefix}/model.parquet"
    learn(log, gamma=0.5, output=model)
    learned = learn(prefix, output=model)
    assert read_model(model).table.equals(learned.table)
    assert learned.table.equals(learn(collect(steps=2000)).table)
    followed = learn(prefix, algo="expected-sarsa", policy=model)
    assert followed.table["q"].to_list() == pytest.approx(learned.table["q"].to_list(), abs=1e-4)
    with pytest.raises(TdofflineError, match="also an input"):
        learn(prefix, output=log.path, overwrite=True)
    with pytest.raises(TdofflineError, match="exists"):
        learn(LOG, output=log.path)
    with pytest.raises(TdofflineError, match="not a file"):
        learn(LOG, output=prefix, overwrite=True)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_predict_from_a_store_to_a_store(name, upload, prefix, tmp_path):
    model = learn(LOG, output=f"{prefix}/model.parquet")
    folder = upload(FORMS["hive"](LOG, tmp_path))
    found = predict(f"{prefix}/model.parquet", folder, output=f"{prefix}/{name}")
    local = predict(model, tmp_path / folder.rpartition("/")[2], output=tmp_path / name)
    assert (found.to_dict()["path"], found.rows, found.unknown) == (f"{prefix}/{name}", 4, 0)
    assert found.to_polars().equals(local.to_polars())
    with pytest.raises(TdofflineError, match="also an input"):
        predict(model, found.path, output=found.path, prefix="new_", overwrite=True)


def test_the_cache_follows_a_prefix(server, prefix, tmp_path):
    def check(rows):
        found = learn(prefix, cache=tmp_path)
        assert found.rows == rows
        assert found.table["q"].to_list() == pytest.approx(learn(prefix).table["q"].to_list())

    for day in (1, 2):
        collect(steps=500, seed=day, output=f"{prefix}/day={day}/log.parquet")
        check(500 * day)
    collect(steps=300, output=f"{prefix}/day=1/log.parquet", overwrite=True)
    check(800)
    server.delete_file(f"{prefix.removeprefix('s3://')}/day=2/log.parquet")
    check(300)


def test_a_failed_write_leaves_the_earlier_object(prefix):
    name = f"{prefix}/table.csv"
    Output.claim(name, overwrite=False).write_table(pl.DataFrame({"a": [1], "b": [2]}))
    with pytest.raises(SystemExit), Output.claim(name, overwrite=True).writing() as path:
        path.write_text("half")
        raise SystemExit
    assert open_table(prefix).whole().frame.rows() == [("1", "2")]


def test_credentials_in_an_address_work_and_are_never_shown(
    upload, prefix, tmp_path, cli, monkeypatch
):
    def signed(name, secret=SECRET):
        return name.replace("://", f"://{KEY}:{secret}@") + "?region=us-east-1"

    log, model = upload(FILES["parquet"](LOG, tmp_path)), f"{prefix}/model.parquet"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    table = open_table(signed(log))
    assert len(open_table(pickle.loads(pickle.dumps(table.location))).whole().frame) == 4
    said = [
        cli("learn", signed(log), "-o", signed(model), "--json").output,
        cli("learn", signed(log), "--algo", "expected-sarsa", "--policy", signed(model)).output,
        cli("learn", signed(model), status=1).output,
        cli("learn", signed(f"{prefix}/none"), status=1).output,
        cli("learn", signed(log), "-o", signed(log), status=1).output,
        cli("learn", signed(log), "-o", signed(f"{prefix}/m.csv"), status=2).output,
        cli("learn", signed(log), "-o", model, status=1).output,
        cli("learn", signed(log, "dummy-wrong"), status=1).output,
        cli("learn", log, status=1).output,
        json.dumps([open_table(signed(model)).metadata, table.location, repr(table)]),
    ]
    assert [text for text in said if "dummy" in text or "s3://logs/" not in text] == []
    assert "Check the address, the credentials" in said[-2]


def test_a_recorded_command_keeps_the_settings_but_no_token():
    given = "abfs://name:dummy@box/log.parquet?scheme=http&sig=dummy"
    assert command_line("learn", [given]) == "tdoffline learn 'abfs://box/log.parquet?scheme=http'"


def test_every_command_writes_to_a_store_and_no_file_holds_a_credential(prefix, cli, tmp_path):
    signed = prefix.replace("://", f"://{KEY}:{SECRET}@")
    log, model = f"{signed}/in/log.parquet", f"{signed}/model.parquet"
    cli("collect", "--steps", 3000, "-o", log)
    cli("learn", f"{signed}/in", "--cache", "cache", "-o", model)
    cli("predict", model, log, "-o", f"{signed}/scored.parquet")
    cli("compact", log, "-o", f"{signed}/compact.parquet")
    cli("report", model, log, "-o", f"{signed}/report.html")
    assert len(open_table(f"{prefix}/scored.parquet").whole().frame) == 3000
    assert learn(f"{prefix}/compact.parquet").rows == 3000
    (tmp_path / "in").mkdir()
    fs.copy_files(prefix, str(tmp_path))
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 5
    assert [path.name for path in written if b"dummy" in path.read_bytes()] == []
