"""CURVE keys: a station's secret, the allow-list of its clients, and the gate that applies it."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from bandwise.daemon.config import Network
from bandwise.daemon.connection import Connection, Keys, write_private

SECRET = "station.secret"
ALLOWED = "allowed"
log = logging.getLogger(__name__)


def make_keys(network: Network, clients: list[str], address: str) -> list[Path]:
    """Give the station a secret if it has none, and each client a connection file and a listing."""
    if not (folder := network.keys):
        raise ValueError('Add keys = "keys" to the configuration\'s [network] table first.')
    if clients and not (network.commands_port and network.events_port):
        raise ValueError("Set network.commands_port and network.events_port, for clients to find.")
    if not re.fullmatch(r"[\w.-]+", address, re.ASCII):
        raise ValueError(f"{address!r} is not a host name or an IPv4 address. Give it no port.")
    for name in clients:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise ValueError(f"Name a client with letters, digits and hyphens, not {name!r}.")
        if (listing := folder / ALLOWED / f"{name}.key").exists():
            raise ValueError(f"{name} has a key already. To replace it, delete {listing}.")
    for each in (folder, folder / ALLOWED):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / SECRET).exists():
        write_private(folder / SECRET, zmq.curve_keypair()[1].decode())
    secret = _secret(folder)
    files = []
    for name in dict.fromkeys(clients):
        keys = _client_keys(secret)
        connection = Connection(
            commands=f"tcp://{address}:{network.commands_port}",
            events=f"tcp://{address}:{network.events_port}",
            keys=keys,
        )
        files.append(folder / f"{name}.json")
        write_private(files[-1], connection.model_dump_json(indent=2, exclude_defaults=True))
        write_private(folder / ALLOWED / f"{name}.key", keys.public)
    return files


class Gate:
    """Answers ZeroMQ's question, at each handshake, whether a key may pass (ZAP, RFC 27).

    Without an answerer any key passes, so the gate must outlive the sockets that it guards.
    """

    def __init__(self, socket: zmq.Socket[bytes], folder: Path) -> None:
        self.socket = socket
        self._folder = folder
        self._secret = _secret(folder)
        self.local = _client_keys(self._secret)
        """For clients on the station itself, while this daemon runs."""
        socket.linger = 0
        socket.bind("inproc://zeromq.zap.01")

    def guard(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_server = True
        socket.curve_secretkey = self._secret
        socket.zap_domain = b"bandwise"

    def serve_one(self) -> None:
        version, request, _, address, _, _, key = self.socket.recv_multipart()
        if not (admitted := z85.encode(key) in self._allowed()):
            log.warning("Refused a client at %s: its key is not listed.", address.decode())
        self.socket.send_multipart([version, request, b"200" if admitted else b"400", *[b""] * 3])

    def _allowed(self) -> set[bytes]:
        """Read each time, so that a key is added or withdrawn without a restart."""
        keys = {self.local.public.encode()}
        for path in (self._folder / ALLOWED).glob("*.key"):
            with suppress(OSError):
                keys.add(path.read_bytes().strip())
        return keys


def _client_keys(station_secret: bytes) -> Keys:
    public, secret = zmq.curve_keypair()
    return Keys(station=zmq.curve_public(station_secret), public=public, secret=secret)


def _secret(folder: Path) -> bytes:
    try:
        secret = (folder / SECRET).read_bytes().strip()
        zmq.curve_public(secret)
    except FileNotFoundError:
        raise ValueError(f"{folder} has no keys. Make them with `bandwise keys`.") from None
    except (ValueError, zmq.ZMQError):
        raise ValueError(f"{folder / SECRET} is damaged. Delete it and make new keys.") from None
    return secret
