"""A real MIT KDC, and a web server that checks its tickets as Hadoop's filter does, with no JVM."""

import base64
import ctypes
import glob
import http.server
import json
import os
import secrets
import socket
import subprocess
import threading
import urllib.parse

from rigs import require, require_programs, run, wait_until
from trial_cluster.kerberos import ADDRESS, KDC_CONF, KRB5_CONF, REALM

KDC_ADDRESS = ("127.0.0.1", 8801)


class Kdc:
    def __init__(self, directory):
        require_programs("krb5kdc", "kadmin.local")
        self.dir, self.process = directory, None
        address = "{}:{}".format(*KDC_ADDRESS)
        self.config = directory / "krb5.conf"
        self.config.write_text(KRB5_CONF.replace(ADDRESS, address))
        (directory / "kdc.conf").write_text(KDC_CONF.format(address=address, realm=REALM, dir=directory))
        self.env = os.environ | {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": f"{directory}/kdc.conf"}
        run("kdb5_util", "create", "-s", "-P", secrets.token_hex(8), env=self.env)

    def admin(self, *words):
        run("kadmin.local", "-p", "root", *words, env=self.env)

    def new_key(self, principal, keytab):
        """Gives the principal a new key, and replaces the keytab with one that holds only that."""
        self.admin("ktadd", "-k", f"{keytab}.new", principal)
        os.replace(f"{keytab}.new", keytab)

    def start(self, clock=None):
        """`clock` sets the KDC's time off, as in "+1h"."""
        env = self.env
        if clock:
            libraries = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
            require(libraries, "faketime is not installed; run tests/setup")
            env = env | {"LD_PRELOAD": libraries[0], "FAKETIME": clock}
        with (self.dir / "kdc.log").open("a") as log:
            self.process = subprocess.Popen(["krb5kdc", "-n"], env=env, stdout=log, stderr=log)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(KDC_ADDRESS) == 0

        wait_until(listens)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def requests(self, kind="_REQ"):
        """How many it has logged: AS_REQ for logins, TGS_REQ for servers' tickets."""
        return (self.dir / "kdc.log").read_text().count(kind)


class Buffer(ctypes.Structure):
    _fields_ = [("length", ctypes.c_size_t), ("value", ctypes.c_char_p)]


def principal_of(token, keytab):
    """Whose ticket the token holds, or None if the keytab does not open it."""
    os.environ["KRB5RCACHETYPE"] = "none"
    library, pointer = ctypes.CDLL("libgssapi_krb5.so.2"), ctypes.byref
    library.krb5_gss_register_acceptor_identity(bytes(keytab))
    minor, context, name, text = ctypes.c_uint32(), ctypes.c_void_p(), ctypes.c_void_p(), Buffer()
    inputs = [pointer(minor), pointer(context), None, pointer(Buffer(len(token), token)), None]
    if library.gss_accept_sec_context(*inputs, pointer(name), None, pointer(Buffer()), None, None, None):
        return None
    library.gss_display_name(pointer(minor), name, pointer(text), None)
    return text.value[: text.length].decode()


class Gate:
    """Stands in front of the `route` of a fake_yarn server. Clear `cookies` to have them expire."""

    def __init__(self, route, keytab):
        self.route, self.keytab = route, keytab
        self.cookies, self.logins, self.secrets, self.queries = set(), [], [], []
        self.agents = set()
        gate = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                status, body, headers = gate.answer(urllib.parse.urlsplit(self.path), self.headers)
                body = json.dumps(body).encode()
                self.send_response(status)
                for header in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, url, headers):
        reply = {}
        self.agents.add(headers["User-Agent"])
        if headers["Cookie"] not in self.cookies:
            cleared = {"Set-Cookie": "hadoop.auth=; Path=/; HttpOnly"}
            if not headers["Authorization"]:
                return 401, {}, cleared | {"WWW-Authenticate": "Negotiate"}
            token, signature = headers["Authorization"].split()[1], secrets.token_hex(16)
            self.secrets += [token[-40:], signature]
            principal = principal_of(base64.b64decode(token), self.keytab)
            if not principal:
                return 403, {"message": f"Checksum failed for {headers['Authorization']}"}, cleared
            user = principal.split("@")[0].split("/")[0]
            cookie = f'hadoop.auth="u={user}&p={principal}&t=kerberos&e=1&s={signature}"'
            self.cookies.add(cookie)
            self.logins.append(principal)
            reply = {"Set-Cookie": f"{cookie}; Path=/; HttpOnly"}
        self.queries.append(url.query)
        return *self.route(url.path), reply

    def close(self):
        self._server.shutdown()
        self._server.server_close()
