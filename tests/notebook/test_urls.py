"""Data at URLs. The web server is the test's own, and S3 is moto's, in a network namespace."""

import base64
import os
import re
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support.cluster import Cluster
from support.visits import clicks, weights

import paddle_lite as pl
from paddle_lite.errors import DataError
from paddle_lite.job.entries import as_entry

fsspec = pytest.importorskip("fsspec")
pytest.importorskip("aiohttp")
SECRET = "s3cr3t,x"


class Files(BaseHTTPRequestHandler):
    """Serves `server.files` by their path and query. `server.fault` spoils its longer answers."""

    def do_GET(self):
        login = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()
        if self.path not in self.server.files or self.headers["Authorization"] != login:
            return self.send_error(403)
        data, fault = self.server.files[self.path], self.server.fault
        if (part := re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")) and fault != "no ranges":
            data = data[int(part[1]) : int(part[2]) + 1]
        # What is left ends with a whole line, so only its length shows the loss.
        cut = data[: data.rfind(b"\n", 0, len(data) // 2) + 1] if part and len(data) > 100 else data
        self.send_response(206 if part and fault != "no ranges" else 200)
        if fault != "no size":
            self.send_header("Content-Length", len(cut if fault == "short" else data))
        self.send_header("ETag", self.server.tag)
        self.end_headers()
        if self.command == "GET":
            self.server.tag += fault == "replaced" and len(data) > 100
            self.wfile.write(cut if fault in ("short", "dropped") else data)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(visits):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Files)
    server.files, server.fault, server.tag, server.urls = {}, None, 0, []
    for number, part in enumerate((visits[:1000], visits[1000:])):
        part.to_csv(f"{number}.csv", index=False)
        server.files[path := f"/data?part={number}&token={SECRET}"] = Path(f"{number}.csv").read_bytes()
        server.urls.append(f"http://ann:{SECRET}@127.0.0.1:{server.server_port}{path}")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("fault", [None, "no ranges"])
def test_urls_train_as_their_files_do_and_leave_no_credentials(server, capfd, monkeypatch, fault):
    server.fault = fault
    monkeypatch.setattr("paddle_lite.data.remote.REQUEST_BYTES", 10_000)
    Path("model.py").write_text(
        "from paddle_lite.config import *\nfrom support.visits import clicks\n"
        f"clicks()\nTestData(CsvData({server.urls[0]!r}))\n"
    )
    result = pl.train("model.py", train_data=server.urls, save_dir="out")
    assert weights(result) == weights(pl.train(clicks, train_data="?.csv"))
    np.testing.assert_array_equal(result.model.predict(server.urls[1]), result.model.predict("1.csv"))
    pl.train("model.py", train_data=server.urls, save_dir="out", resume=True, num_passes=3)
    log, saved = (
        capfd.readouterr().err,
        b"".join(x.read_bytes() for x in Path("out").rglob("*") if x.is_file()),
    )
    assert b"http://***@127.0.0.1" in saved and SECRET.encode() not in saved
    assert SECRET not in log and "Differs" not in log and "changed" not in log


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("short", "was cut short"),
        ("dropped", "cannot read .*ContentLengthError|cannot read .*ClientPayloadError"),
        ("no size", "has no known size"),
        ("replaced", "changed while it was being read"),
        ("forbidden", "cannot read .*403"),
    ],
)
def test_a_read_that_fails_is_an_error_without_credentials(server, fault, message):
    server.fault = fault
    with pytest.raises(DataError, match=message) as raised:
        pl.train(clicks, train_data=server.urls[0] + "x" * (fault == "forbidden"), save_dir="out")
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert not list(Path().glob("out/pass-*"))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://KEY:12/a+b@bucket/day=1/*.csv", "s3://***@bucket/day=1/*.csv"),
        ("https://token@host/a.csv?sig=a/b", "https://***@host/a.csv?***"),
        ("ftp://ann:p@ss@host/a.csv", "ftp://***@host/a.csv"),
        ("s3://bucket/ann@home/part-?.csv", "s3://bucket/ann@home/part-?.csv"),
        ("hdfs://node:8020/logs", "hdfs://node:8020/logs"),
    ],
)
def test_what_a_url_shows(url, shown):
    assert (as_entry(url), as_entry(url).address) == (shown, url)


def test_a_scheme_or_a_glob_that_leads_nowhere_is_named():
    for url, message in (
        ("nowhere://a/b", "Protocol not known"),
        ("memory://a/*.csv", "no data file matches"),
    ):
        with pytest.raises(DataError, match=message):
            pl.train(clicks, train_data=url)


def test_a_bucket(visits, tmp_path):
    # They are only looked for here. Nothing of AWS's runs outside the namespace.
    from importlib.util import find_spec

    if not all(map(find_spec, ("moto", "s3fs", "flask", "flask_cors"))):
        pytest.skip("moto's server or s3fs is missing")
    if subprocess.run(["sh", "-c", "unshare --map-root-user --net ip link set lo up"]).returncode:
        pytest.skip("network namespaces cannot be made here")
    visits.assign(site=visits.site.str[:2].clip(upper="s2")).to_parquet("logs", partition_cols=["site"])
    for number, part in enumerate((visits[:1000], visits[1000:])):
        part.to_csv(f"{number}.csv.gz", index=False)
    environment = {
        name: value for name, value in os.environ.items() if not re.match("(?i)AWS_|.*_proxy", name)
    }
    environment |= {
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]),
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-too",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:5555",
    }
    with Cluster() as processes:
        log = processes.isolated(
            sys.executable, "-P", Path(__file__).with_name("bucket.py"), env=environment
        ).ends()
    assert "Pass=1" in log and "s3cr3t" not in log
