"""A daemon with keys, on loopback."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
import zmq

from bandwise.daemon import Client, launched, load_config
from bandwise.daemon import protocol as p
from bandwise.daemon.config import Network
from bandwise.daemon.connection import find
from bandwise.daemon.service.keys import make_keys

CONFIG = """
wavelengths_nm = [450, 550, 650]
simulator = {{ rows = 64, columns = 64, settle_ms = 2, exposure_ms = 1 }}
network = {{ keys = "keys", commands_port = {}, events_port = {} }}
"""


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def hears_anything(connection):
    """Sends a shutdown with the right token, and listens on both sockets."""
    request = p.Request(protocol=1, token=connection.token, id="a", command=p.Shutdown())
    with zmq.Context() as context, ExitStack() as stack:
        sockets = [stack.enter_context(context.socket(kind)) for kind in (zmq.DEALER, zmq.SUB)]
        sockets[1].subscribe(b"")
        for each in sockets:
            each.linger = 0
            if keys := connection.keys:
                each.curve_serverkey = keys.station.encode()
                each.curve_publickey = keys.public.encode()
                each.curve_secretkey = keys.secret.encode()
        sockets[0].connect(connection.commands)
        sockets[0].send(request.model_dump_json().encode(), zmq.NOBLOCK)
        sockets[1].connect(connection.events)
        return bool(zmq.select(sockets, [], [], p.HEARTBEAT_S + 0.1)[0])


def test_only_listed_keys_pass_and_they_last(bandwise, tmp_path):
    file, keys = tmp_path / "station.toml", tmp_path / "keys"
    file.write_text(CONFIG.format(*free_ports()))
    laptop, former = map(Path, bandwise("keys", file, "laptop", "former")["clients"])
    assert os.name == "nt" or not any(x.stat().st_mode & 0o077 for x in (keys, *keys.rglob("*")))
    config = load_config(file)
    with Client(laptop) as remote:
        with launched(config) as daemon, daemon.connect() as local:
            local.calibrate()
            assert [stop.status for stop in remote.acquire()] == ["complete"]
            (keys / "allowed" / "former.key").unlink()
            for stranger in (find(former).keys, None):
                assert not hears_anything(find(file).model_copy(update={"keys": stranger}))
            assert bandwise("status", "--station", file)["state"] == "idle"
            assert "key is not listed" in (config.folder / "logs" / "bandwise.log").read_text()
        with launched(config) as daemon, daemon.connect():
            with pytest.raises(ConnectionError, match="has restarted"):
                remote.acquire()
            assert bandwise("acquire", "--station", laptop)["status"] == "complete"
            assert hears_anything(find(file))


@pytest.mark.parametrize(
    ("changes", "name", "address", "message"),
    [
        ({"keys": None}, "b", "scope", "Add keys"),
        ({"events_port": 0}, "b", "scope", "events_port"),
        ({}, "../b", "scope", "Name a client"),
        ({}, "b", "scope:5555", "no port"),
        ({}, "a", "scope", "has a key already"),
    ],
)
def test_a_mistake_makes_no_key(tmp_path, changes, name, address, message):
    network = Network(keys=tmp_path, commands_port=5555, events_port=5556)
    make_keys(network, ["a"], "scope")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(ValueError, match=message):
        make_keys(network.model_copy(update=changes), [name], address)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
