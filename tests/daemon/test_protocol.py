"""The wire, as a program without our client sees it."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zmq

from bandwise.daemon import Client, Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.connection import find
from bandwise.daemon.testing import QUICK
from bandwise.drivers import read_field

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "protocol.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def connection(tmp_path_factory, model_file):
    config = Config(
        folder=tmp_path_factory.mktemp("station"), model=model_file, simulator=QUICK, viewer=False
    )
    with launched(config) as daemon, daemon.connect() as client:
        client.calibrate()
        yield find(config.folder)


@pytest.fixture
def ask(connection):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = 10_000, 0
        socket.connect(connection.commands)

        def ask(command, **changes):
            request = {"protocol": 1, "token": connection.token, "id": "a", "command": command}
            socket.send(
                command if isinstance(command, bytes) else json.dumps(request | changes).encode()
            )
            return json.loads(socket.recv_multipart()[0])

        yield ask


def test_the_published_schema_is_current():
    assert (DOCS / "protocol.schema.json").read_text(encoding="utf-8") == p.schema()


def test_every_message_is_documented():
    commands = [kind.model_fields["name"].default for kind in p.AnyCommand.__args__]
    assert [name for name in (*p.EVENTS, *commands) if f"\n| `{name}` |" not in PAGE] == []


def test_an_unknown_event_is_still_read():
    event = p.read_event([b"news", b'{"type": "news", "seq": 7, "more": 1}'])
    assert (event.type, event.seq) == ("news", 7)


def test_the_documented_subscriber_and_commander(connection, tmp_path):
    file = tmp_path / "connection.json"
    file.write_text(connection.model_dump_json())
    scripts = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    subscribe, command = ([sys.executable, "-c", script, file] for script in scripts)
    with subprocess.Popen(subscribe, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert subscriber.stdout.readline() == "listening\n"
            ending, path = subprocess.check_output(command, text=True).splitlines()
            printed = subscriber.communicate(timeout=20)[0].splitlines()
        finally:
            subscriber.kill()
    labels = read_field(path).read_map().labels
    assert ending.strip() == "complete"
    assert printed == [f"cancer {np.sum(labels == 0)}", f"normal {np.sum(labels == 1)}"]


@pytest.mark.parametrize(
    ("command", "changes", "kind", "message"),
    [
        ({"name": "acquire"}, {"token": "wrong"}, "unauthorised", "token"),
        ({"name": "status"}, {"token": ""}, "unauthorised", "token"),
        ({"name": "status"}, {"protocol": 2}, "malformed", "protocol 1"),
        (b"status", {}, "malformed", "JSON"),
        pytest.param(b" " * (5 << 20), {}, "malformed", "at most 4 MB", id="oversized"),
        pytest.param(b"[" * 100_000, {}, "malformed", "JSON", id="nested"),
        (b"", {}, "malformed", "JSON"),
        ({"name": "aquire"}, {}, "malformed", "'acquire'"),
        ({"name": "acquire", "feilds": 2}, {}, "malformed", "feilds: unknown key"),
        ({"name": "acquire", "fields": 0}, {}, "malformed", "fields"),
        ({"name": "acquire", "positions_um": [[0, 0], [1, 1]]}, {}, "malformed", "each field"),
        ({"name": "job", "job": "none"}, {}, "refused", "no such job"),
    ],
)
def test_a_bad_request_is_answered_and_does_nothing(ask, command, changes, kind, message):
    error = ask(command, **changes)["error"]
    assert error["kind"] == kind
    assert message in error["message"]
    assert ask({"name": "status"})["status"]["job"] is None


def bad_request(rng, token, number):
    """A request that would change something, spoilt in one way."""
    command = rng.choice(
        [
            {"name": "acquire", "fields": 1, "bands": "all", "specimen": "S"},
            {"name": "move", "position_um": [1, 2], "focus_um": 3},
            {"name": "inject", "fault": "kill", "band": 0},
            {"name": "use-model", "model": None},
            {"name": "calibrate"},
            {"name": "shutdown"},
        ]
    )
    request = {"protocol": 1, "token": token, "id": f"bad-{number}", "command": command}
    whole, part = json.dumps(request).encode(), rng.choice([request, command])
    junk = [
        [],
        {},
        [[None]],
        -1e300,
        10**30,
        float("nan"),
        float("inf"),
        "a\0",
        "\ud800",
        "é" * 999,
    ]
    match rng.randrange(8):
        case 0:
            return [rng.randbytes(rng.randrange(200))]
        case 1:
            return [whole[: rng.randrange(len(whole))]]
        case 2:
            return [whole, *[b""] * rng.randint(1, 3)]
        case 3:
            del request[rng.choice(list(request))]
        case 4:
            request["token"] = token[: rng.randrange(len(token))] + rng.choice(["", "é"])
        case 5:
            part[f"key{number}"] = rng.choice(junk)
        case _:
            part[rng.choice(list(part))] = rng.choice(junk)
    return [json.dumps(request).encode()]


def test_10_000_bad_commands_change_nothing(connection):
    rng, folder = random.Random(0), Path(connection.folder)
    with Client(connection) as client, zmq.Context.instance().socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = 10_000, 0
        socket.connect(connection.commands)
        before = client.status(), {path: path.stat().st_size for path in folder.rglob("*")}
        for number in range(10_000):
            socket.send_multipart(frames := bad_request(rng, connection.token, number))
            assert socket.recv_json()["error"]["kind"] in ("malformed", "unauthorised"), frames
        assert (
            client.status(),
            {path: path.stat().st_size for path in folder.rglob("*")},
        ) == before
        assert [stop.status for stop in client.acquire()] == ["complete"]


def test_an_id_runs_one_command_once(ask):
    move = {"name": "move", "position_um": [0, 0]}
    job = ask(move, id="once")["job"]["job"]
    while not ask({"name": "job", "job": job})["job"]["done"]:
        pass
    assert ask(move, id="once")["job"]["job"] == job
    assert "Use a new one" in ask({"name": "acquire"}, id="once")["error"]["message"]
    assert ask({"name": "status"})["status"]["job"] is None
