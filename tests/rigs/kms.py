"""Hadoop's key server, beside a trial cluster. Run this module to get its jars."""

import contextlib
import shutil
import socket

from rigs import ROOT, spark
from rigs.fake_yarn import write_site
from trial_cluster.kerberos import REALM

ADDRESS = ("127.0.0.1", 9600)
PROPERTIES = {"hadoop.security.key.provider.path": "kms://http@{}:{}/kms".format(*ADDRESS)}


def fetch():
    return spark.fetch(ROOT / "tests/kms/pom.xml", "kms")


@contextlib.contextmanager
def running(cluster):
    conf = cluster.dir / "kms"
    settings = {
        "hadoop.kms.http.host": ADDRESS[0],
        "hadoop.kms.key.provider.uri": f"jceks://file@{conf}/keys.jceks",
    }
    if cluster.options.secure:
        settings |= {
            "hadoop.kms.authentication.type": "kerberos",
            "hadoop.kms.authentication.kerberos.principal": f"HTTP/{ADDRESS[0]}@{REALM}",
            "hadoop.kms.authentication.kerberos.keytab": cluster.kdc.keytab("hdfs"),
        }
    write_site(conf, settings, "kms-site.xml")
    shutil.copy(cluster.dir / "conf/core-site.xml", conf)
    rights = ["MANAGEMENT", "GENERATE_EEK", "DECRYPT_EEK", "READ"]
    write_site(conf, {f"default.key.acl.{right}": "*" for right in rights}, "kms-acls.xml")
    java, *words = cluster.java("org.apache.hadoop.crypto.key.kms.server.KMSWebServer")
    words[words.index("-cp") + 1] = f"{conf}:{cluster.dir}/lib/*:{fetch()}/*"
    options = [f"-Dkms.config.dir={conf}", f"-Dlog4j.configuration=file:{cluster.dir}/conf/log4j.properties"]
    cluster.processes.start("kms", [java, *options, *words], cluster.environment(None))

    def listens():
        assert cluster.processes.get("kms"), cluster.processes.log("kms").read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(ADDRESS) == 0

    try:
        cluster.until(listens)
        yield
    finally:
        if cluster.processes.get("kms"):
            cluster.stop_process("kms")


if __name__ == "__main__":
    fetch()
