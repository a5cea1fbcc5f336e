"""Real Hadoop servers that speak only HTTPS, and one that asks for Kerberos."""

import json
import shutil
import ssl
import struct
import subprocess
import urllib.request

import pytest

from rigs import certificates, content_of, wait_until
from rigs.cluster import TIMEOUT
from rigs.fake_yarn import write_site

pytestmark = pytest.mark.hadoop

HOST = "127.0.0.21"
SERVER = "org.apache.hadoop.yarn.server"
CLASSES = {"rm": f"{SERVER}.resourcemanager.ResourceManager", "nm": f"{SERVER}.nodemanager.NodeManager"}


class SecureYarn:
    """One more ResourceManager and NodeManager, from the shared cluster's jars."""

    def __init__(self, cluster, directory):
        self.cluster, self.dir, self.conf, self.running = cluster, directory, directory / "conf", {}
        self.tls = certificates.issue(directory / "tls", HOST)
        store = directory / "tls" / "store.p12"
        pair = ["-in", self.tls.cert, "-inkey", self.tls.key]
        certificates.openssl("pkcs12", "-export", *pair, "-out", store, "-passout", "pass:secret")
        keystore = {"location": store, "password": "secret", "type": "pkcs12"}
        write_site(self.conf, {f"ssl.server.keystore.{k}": v for k, v in keystore.items()}, "ssl-server.xml")
        write_site(self.conf, {"hadoop.tmp.dir": directory / "tmp"}, "core-site.xml")
        site = {
            "yarn.http.policy": "HTTPS_ONLY",
            "yarn.resourcemanager.hostname": HOST,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 250,
            "yarn.resourcemanager.connect.retry-interval.ms": 250,
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.webapp.https.address": f"{HOST}:8044",
            "yarn.nodemanager.log-dirs": directory / "logs",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            # The first check runs all the same, and leaves no usable directory on a disk that is 90% full.
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        }
        write_site(self.conf, site)
        for name in ("capacity-scheduler.xml", "log4j.properties"):
            shutil.copy(cluster.dir / "conf" / name, self.conf)
        (self.conf / "hosts").write_text((cluster.dir / "conf/hosts").read_text() + f"{HOST} {HOST}\n")

    def start(self, name):
        command = [
            word.replace(f"{self.cluster.dir}/conf", str(self.conf))
            for word in self.cluster.java(CLASSES[name])
        ]
        with (self.dir / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.dir)

    def stop(self, name):
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def until(self, probe):
        def checked():
            for name, process in self.running.items():
                assert process.poll() is None, (self.dir / f"{name}.log").read_text()[-4000:]
            return probe()

        return wait_until(checked, TIMEOUT)

    def rm(self, path, body):
        trust = ssl.create_default_context(cafile=self.tls.ca)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        url = f"https://{HOST}:8090/ws/v1/cluster{path}?user.name=amy"
        with urllib.request.build_opener(*handlers).open(
            urllib.request.Request(url, json.dumps(body).encode(), headers)
        ) as reply:
            return json.loads(reply.read() or "null")

    def demand_kerberos(self):
        """A server only reads its keytab, so the challenge needs no KDC."""

        def counted(data):
            return struct.pack(">H", len(data)) + data

        principal = struct.pack(">H", 2) + b"".join(map(counted, [b"TEST", b"HTTP", HOST.encode()]))
        entry = principal + struct.pack(">IIBH", 1, 0, 1, 17) + counted(bytes(16))
        (self.dir / "keytab").write_bytes(b"\x05\x02" + struct.pack(">I", len(entry)) + entry)
        core = {
            "hadoop.tmp.dir": self.dir / "tmp",
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": f"HTTP/{HOST}@TEST",
            "hadoop.http.authentication.kerberos.keytab": self.dir / "keytab",
        }
        write_site(self.conf, core, "core-site.xml")


@pytest.fixture
def secure(cluster, scratch):
    yarn = SecureYarn(cluster, scratch)
    yield yarn
    for name in list(yarn.running):
        yarn.stop(name)


def errors(daemon):
    return [source["error"] or "" for source in daemon.status()["yarn"]["sources"]]


def test_https_and_a_kerberos_challenge(secure, make_daemon):
    for name in CLASSES:
        secure.start(name)
    flags = ["--hadoop-conf", secure.conf]
    daemon = make_daemon(f'[yarn]\npoll_interval = 0.2\nca_file = "{secure.tls.ca}"', flags)
    secure.until(lambda: all(source["ok"] for source in daemon.status()["yarn"]["sources"]))

    untrusting = make_daemon("", flags)
    secure.until(lambda: all("certificate" in error for error in errors(untrusting)))

    app = secure.rm("/apps/new-application", {})["application-id"]
    # With no plug-in, the container finds its view on the host. It ends with its NodeManager.
    script, seen = secure.dir / "script", secure.dir / "seen"
    script.write_text(f"""
        app=application_$(echo "$CONTAINER_ID" | awk -F_ '{{print $(NF-3) "_" $(NF-2)}}')
        until cat "{daemon.dir}/fs/apps/$app/sysfs/node.json" >{seen}; do sleep 0.1; done &
        tail -f /dev/null --pid={secure.running["nm"].pid}
        kill 0
    """)
    command = f"/bin/bash {script}"
    launch = {
        "resource": {"memory": 128, "vCores": 1},
        "am-container-spec": {"commands": {"command": command}},
    }
    secure.rm("/apps", {"application-id": app, "max-app-attempts": 1} | launch)
    secure.until(lambda: "running" in (content_of(seen) or ""))
    assert [each["user"] for each in daemon.status()["apps"]] == ["amy"]

    secure.stop("nm")
    secure.demand_kerberos()
    secure.start("nm")
    secure.until(lambda: "Kerberos" in errors(daemon)[0])
    assert errors(daemon)[0].startswith(f"https://{HOST}:8044/")
    assert errors(daemon)[0].endswith("neither the site files nor the config name a principal")
    assert daemon.view(app).exists()
