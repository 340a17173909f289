import socket

import pytest
from support.cluster import assert_same_model

from paddle_lite import train
from paddle_lite.cluster.addresses import server_addresses
from paddle_lite.errors import ConfigError


@pytest.mark.parametrize(
    ("entry", "host", "port"),
    [
        ("a", "a", 7),
        (" 10.0.0.1:80 ", "10.0.0.1", 80),
        ("::1", "::1", 7),
        ("::1:80", "::1:80", 7),
        ("[::1]", "::1", 7),
        ("[::1]:80", "::1", 80),
        ("[fe80::1%eth0]:80", "fe80::1%eth0", 80),
    ],
)
def test_an_entry_is_read_and_written_back(entry, host, port):
    (address,) = server_addresses(entry, 7)
    assert address == (host, port)
    assert server_addresses(str(address), 8) == [address]


@pytest.mark.parametrize(
    "entry", ["", "a:", ":80", "a:0", "a:65536", "a:b:80", "[::1", "[::1]:", "[::1]80", "[]"]
)
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ConfigError, match="--pservers takes host or host:port"):
        server_addresses(entry, 7)


def test_a_job_over_both_kinds_of_address(cluster, model):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address here")
    servers = cluster.servers(1, host="::1") + cluster.servers(1, host="localhost")
    assert [server.address.rpartition(":")[0] for server in servers] == ["[::1]", "127.0.0.1"]
    cluster.train_each(1, servers, [{"config": model, "save_dir": "out"}])
    assert_same_model("out/pass-00001", train(model, save_dir="local").checkpoint)
