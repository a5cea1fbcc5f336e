"""The TCP listener: tokens, their rotation, TLS, and the files that set it up."""

import http.client
import json
import shutil
import ssl

import pytest

from rigs import BIN, certificates, run
from rigs.fake_yarn import write_site

LISTEN = ["--listen", "127.0.0.1:8051"]


@pytest.fixture
def keys(scratch):
    run(BIN, "token", "create", scratch / "cluster.token")
    return scratch / "cluster.token"


def token(keys, *flags):
    return run(BIN, "token", "print", keys, *flags).stdout.strip()


def authority(keys):
    return run(BIN, "token", "ca", keys).stdout


def call(bearer, method="GET", path="/v1/status", body=None, ca=None):
    """`ca` is PEM. Without it the call is in plain HTTP."""
    if ca:
        trust = ssl.create_default_context(cadata=ca)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection("127.0.0.1", 8051, timeout=30, context=trust)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", 8051, timeout=30)
    connection.request(method, path, body, {"Authorization": f"Bearer {bearer}"} if bearer else {})
    with connection.getresponse() as reply:
        return reply.status, json.loads(reply.read())


def test_every_route_needs_a_good_token(make_daemon, keys, scratch):
    daemon = make_daemon(f'[cluster]\ntoken_file = "{keys}"', LISTEN)
    run(BIN, "token", "create", scratch / "other")
    good, ca = token(keys), authority(keys)
    for bearer, expected in [
        (None, "Authorization: Bearer"),
        ("word", "malformed"),
        (token(scratch / "other"), "not made with a key"),
        (token(keys, "--valid-for", "0"), "expired"),
        (good.replace("ys1", "ys2", 1), "version"),
    ]:
        for path in ("/v1/status", "/handshake", "/no/such/route"):
            status, body = call(bearer, path=path, ca=ca)
            assert (status, body["code"]) == (401, "unauthenticated")
            assert expected in body["message"]

    assert call(good, "PUT", "/v1/apps/web/service", b"{}", ca)[0] == 200
    assert (daemon.view("web") / "service.json").read_text() == "{}"
    daemon.kill("agent")
    assert call(good, ca=ca)[0] == 200
    assert good.split(".")[2] not in daemon.log()


def test_keys_rotate_under_a_running_daemon(make_daemon, keys):
    daemon = make_daemon(f'[cluster]\ntoken_file = "{keys}"', LISTEN)
    old = token(keys, "--read-only")
    keys.write_text(json.dumps(json.loads(keys.read_text()) | {"later": "kept"}))
    run(BIN, "token", "rotate", keys)
    both = token(keys, "--read-only")
    assert (call(old)[0], call(both)[1]["cluster"]["key_ids"]) == (200, [1, 2])
    run(BIN, "token", "retire", keys)
    assert (call(old)[0], call(both)[1]["cluster"]["key_ids"]) == (401, [2])
    assert json.loads(keys.read_text())["later"] == "kept"

    whole = keys.read_text()
    keys.write_text(whole[:40])
    assert call(both)[0] == 200
    assert str(keys) in daemon.status()["cluster"]["key_error"]
    keys.write_bytes(whole.replace("\n", "\r\n").replace('"id": 2', '"id": "2"').encode("utf-16"))
    assert call(both)[1]["cluster"]["key_error"] is None
    assert "it exists" in run(BIN, "token", "create", keys, check=False).stderr


def test_plain_http_serves_monitoring_and_refuses_a_full_token(make_daemon, keys):
    make_daemon(f'[cluster]\ntoken_file = "{keys}"', LISTEN)
    assert call(token(keys, "--read-only"))[0] == 200
    status, body = call(token(keys))
    assert status == 403 and "in the clear" in body["message"]


def test_the_authority_of_any_key_in_force_checks_the_daemon_with_curl(make_daemon, keys, scratch):
    make_daemon(f'[cluster]\ntoken_file = "{keys}"', LISTEN)

    def is_trusted(ca):
        (scratch / "ca.pem").write_text(ca)
        header = f"Authorization: Bearer {token(keys, '--read-only')}"
        url = "https://127.0.0.1:8051/v1/metrics"
        return (
            run("curl", "-sf", "--cacert", scratch / "ca.pem", "-H", header, url, check=False).returncode == 0
        )

    first = authority(keys)
    assert is_trusted(first) and authority(keys) == first
    run(BIN, "token", "rotate", keys)
    second = authority(keys).removeprefix(first)
    assert is_trusted(first) and is_trusted(second)
    run(BIN, "token", "retire", keys)
    assert is_trusted(second) and not is_trusted(first)


def test_tls(make_daemon, keys, scratch):
    tls = certificates.issue(scratch / "tls", "127.0.0.1")
    make_daemon(
        f'[cluster]\ntoken_file = "{keys}"\ntls = {{cert_file = "{tls.cert}", key_file = "{tls.key}"}}',
        LISTEN,
    )
    assert call(token(keys), ca=tls.ca.read_text())[1]["cluster"]["tls"]
    assert call(None, ca=tls.ca.read_text())[0] == 401
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        call(token(keys))


def test_a_bad_set_up_is_refused_with_its_cause(make_daemon, keys, scratch):
    tls = certificates.issue(scratch / "tls", "127.0.0.1")
    shutil.copy(keys, scratch / "open")
    (scratch / "open").chmod(0o644)
    conf = write_site(scratch / "conf", {"yarn.nodemanager.webapp.address": "127.0.0.1:port"})
    with_keys = f'[cluster]\ntoken_file = "{keys}"\n[cluster.tls]\ncert_file = "{tls.cert}"\n'
    for config, flags, expected in [
        ("", LISTEN, "needs [cluster] token_file"),
        (f'cluster.token_file = "{scratch}/open"', LISTEN, f"{scratch}/open: other users have access"),
        (f'{with_keys}key_file = "{tls.cert}"', LISTEN, f"{tls.cert} holds no unencrypted PEM private key"),
        (f'{with_keys}key_file = "{scratch}/tls/ca.key"', LISTEN, "cannot use the key"),
        ("yarn.poll_interval = 0", [], "yarn.poll_interval: it must be from 50ms to 1h"),
        ("", ["--hadoop-conf", conf], f"{conf}/yarn-site.xml:2: yarn.nodemanager.webapp.address is"),
        ("", ["--hadoop-conf", scratch / "tls"], "holds none of core-site.xml"),
    ]:
        daemon = make_daemon(config, flags, start=False).spawn()
        assert daemon.process.wait(60) != 0
        assert expected in daemon.log()
