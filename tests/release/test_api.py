"""How the API lets old and new programs meet."""

import contextlib
import http.client
import json
import socket
import sys
import threading
from pathlib import Path

import pytest

from rigs import BIN, ROOT, children, require, run, wait_until_ended
from rigs.api_changes import breaking_changes

RELEASED = ROOT / "tests/samples/openapi-0.2.0.json"
SET_ADDRESS = "/v1/apps/{app}/addresses/{name}"


@pytest.fixture(scope="module")
def openapi():
    return json.loads(run(BIN, "openapi").stdout)


def test_the_handshake_lists_the_release_the_versions_and_every_operation(daemon, openapi):
    handshake = daemon.api("GET", "/handshake").body
    operations = [
        operation["operationId"] for item in openapi["paths"].values() for operation in item.values()
    ]
    assert handshake["release"] == run(BIN, "--version").stdout.split()[1]
    assert handshake["api_versions"] == ["v1"]
    assert sorted(handshake["operations"]) == sorted(set(operations))
    assert daemon.api("GET", "/v1/openapi.json").body == openapi


def test_unknown_fields_are_accepted_and_a_missing_or_bad_one_is_named(daemon):
    route = SET_ADDRESS.format(app="shop", name="am")
    assert daemon.api("PUT", f"{route}?later=1", {"host": "h", "port": "80", "later": {}}).body["port"] == 80
    for body in [{"host": "h"}, {"host": "h", "port": 65536}, {"host": "h", "port": []}]:
        reply = daemon.api("PUT", route, body)
        assert (reply.status, reply.body["code"]) == (400, "invalid_request") and "port" in reply.body[
            "message"
        ]


def test_an_unsupported_operation_has_its_own_error_with_the_release(daemon):
    release = daemon.status()["release"]
    for method, path in [("GET", "/v2/status"), ("POST", "/v1/teleport"), ("POST", "/v1/status")]:
        error = daemon.api(method, path).body
        assert (error["code"], error["release"]) == ("unsupported_operation", release)


def test_the_last_releases_document_is_honoured(openapi):
    released = json.loads(RELEASED.read_text())
    # The protocol between daemons has a version of its own, and no other program speaks it.
    released["paths"] = {
        path: it for path, it in released["paths"].items() if not path.startswith("/v1/peer/")
    }
    assert breaking_changes(released, openapi) == []


@pytest.mark.parametrize(
    ("request_line", "is_read"),
    [("QUERY /v1/status", False), ("GET /v1/status", False), ("PUT /v1/apps/shop/service", True)],
)
def test_a_reply_says_so_if_an_unread_body_ends_the_connection(daemon, request_line, is_read):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(str(daemon.dir / "api.sock"))
        head = f"{request_line} HTTP/1.1\r\ncontent-length: 2\r\n\r\n".encode()
        connection.sendall(head + b"{}" * is_read)
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        reply.read()
        if is_read:
            connection.sendall(b"GET /handshake HTTP/1.1\r\n\r\n")
        stays_open = connection.recv(1) != b""
    assert (stays_open, reply.will_close) == (is_read, not is_read)


def forward(listener, path):
    """Gives the daemon's socket a loopback port."""

    def copy_bytes(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    while True:
        try:
            client = listener.accept()[0]
        except OSError:
            return
        server = socket.socket(socket.AF_UNIX)
        server.connect(str(path))
        for ends in [(client, server), (server, client)]:
            threading.Thread(target=copy_bytes, args=ends, daemon=True).start()


@pytest.mark.parametrize(
    "examples", [10, pytest.param(300, marks=[pytest.mark.long, pytest.mark.timeout(1200)])]
)
def test_generated_requests_get_answers_that_match_the_document(make_daemon, scratch, examples):
    schemathesis = Path(sys.executable).with_name("schemathesis")
    require(schemathesis.exists(), "schemathesis is not installed; run tests/setup")
    # Its requests name processes at random, so the daemon is given none to see but its own.
    daemon = make_daemon(prefix=["unshare", "--pid", "--mount-proc", "--kill-child=TERM"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward, args=(listener, daemon.dir / "api.sock"), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/openapi.json"
        command = [schemathesis, "--config-file", ROOT / "tests/schemathesis.toml", "run", url]
        outcome = run(*command, "--max-examples", examples, cwd=scratch, check=False, timeout=1100)
        listener.shutdown(socket.SHUT_RDWR)
    restarts = [process["restarts"] for process in daemon.status()["processes"]]
    # `unshare` passes on no signal, and the daemon still removes its files after `unshare` has died.
    (supervisor,) = children(daemon.process.pid)
    daemon.process.kill()
    wait_until_ended(supervisor)
    assert outcome.returncode == 0, outcome.stdout
    assert restarts == [0, 0, 0] and "panicked" not in daemon.log()
