"""`doctor` gives the true cause for each certificate that is refused, many of which Java accepts."""

import contextlib
import http.server
import ssl
import threading

import pytest

from rigs import BIN
from rigs.certificates import NEW_KEY, issue, openssl
from rigs.operating import findings, silent_yarn

NAMED = "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:FALSE"
RSA = ["-newkey", "rsa:2048", "-nodes"]


class NodeManager(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = b'{"nodeInfo": {"id": "node:1"}}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving(cert, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.load_cert_chain(cert, key)
    with http.server.HTTPServer(("127.0.0.1", 0), NodeManager) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def certificate(directory, extensions=NAMED, new_key=NEW_KEY, signing=(), self_signed=False):
    """Returns the certificate, its key, and the certificate to trust."""
    cert, key, request, ca, ca_key = (directory / name for name in ["cert", "key", "csr", "ca", "ca-key"])
    openssl("req", "-x509", *RSA, "-subj", "/CN=authority", "-keyout", ca_key, "-out", ca)
    openssl("req", *new_key, "-subj", "/CN=127.0.0.1", "-keyout", key, "-out", request)
    (directory / "extensions").write_text(extensions)
    signer = ["-signkey", key] if self_signed else ["-CA", ca, "-CAkey", ca_key]
    more = ["-extfile", directory / "extensions"] if extensions else []
    openssl("x509", "-req", "-in", request, *signer, *more, *signing, "-out", cert)
    return cert, key, cert if self_signed else ca


def check(scratch, cert, key, trusted):
    with serving(cert, key) as port:
        site = {
            "yarn.http.policy": "HTTPS_ONLY",
            "yarn.nodemanager.webapp.https.address": f"127.0.0.1:{port}",
            "yarn.resourcemanager.webapp.https.address": "127.0.0.1:2",
        }
        config = scratch / "config.toml"
        config.write_text(f"hadoop_conf = '{silent_yarn(scratch, site)}'\n[yarn]\nca_file = '{trusted}'")
        return findings([BIN, "doctor", "--dir", scratch / "none", "--config", config])["yarn"][0]


@pytest.mark.parametrize("made", [{}, {"self_signed": True}, {"new_key": RSA}], ids=str)
def test_a_sound_certificate_is_accepted(scratch, made):
    assert check(scratch, *certificate(scratch, **made))["verdict"] == "ok"


@pytest.mark.parametrize(
    "made, cure",
    [
        ({"extensions": "basicConstraints=CA:FALSE"}, "only in its CN"),
        ({"extensions": "subjectAltName=DNS:other.example"}, "as its certificate names it"),
        (
            {"extensions": "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:TRUE", "self_signed": True},
            "CA:FALSE",
        ),
        ({"extensions": f"{NAMED}\nextendedKeyUsage=clientAuth"}, "serverAuth"),
        ({"signing": ["-days", "-1"]}, "clock"),
        ({"signing": ["-sha1"]}, "SHA-256"),
        ({"new_key": ["-newkey", "rsa:1024", "-nodes"]}, "2048 bits"),
        ({"extensions": ""}, "subjectAltName"),
    ],
    ids=str,
)
def test_a_refusal_has_its_own_cure(scratch, made, cure):
    found = check(scratch, *certificate(scratch, **made))
    assert found["verdict"] == "failed" and cure in found["fix"] and "ca_file" not in found["fix"], found


def test_only_an_unknown_authority_is_blamed_on_the_ca_file(scratch):
    cert, key, _ = certificate(scratch)
    assert "ca_file" in check(scratch, cert, key, issue(scratch / "other", "127.0.0.1").ca)["fix"]
