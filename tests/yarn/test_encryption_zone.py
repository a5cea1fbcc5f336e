"""A manifest in an HDFS encryption zone, with Hadoop's own key server."""

import json

import pytest

from rigs import kms, run
from rigs.aux_services import program
from trial_cluster import layout

pytestmark = [pytest.mark.long, pytest.mark.cluster(rm_ha=False, hdfs_ha=False, properties=kms.PROPERTIES)]


@pytest.mark.parametrize("kind", ["plain", pytest.param("secure", marks=pytest.mark.cluster(secure=True))])
def test_a_manifest_and_its_files_are_read_through_the_key_server(cluster, scratch, kind):
    node, zone = cluster.nodes[0], layout.MANIFEST_PATH.rpartition("/")[0]
    superuser = "hdfs" if kind == "secure" else None

    def as_superuser(main, *arguments):
        return run(
            *cluster.logged_in(superuser), *cluster.java(f"org.apache.hadoop.{main}", *arguments)
        ).stdout

    def services():
        return cluster.status(node)["aux_services"]

    def put(version):
        files = [{"src_file": "note", "type": "STATIC"}]
        entry = program(
            "a", version, 'grep -q secret "$AUX_SERVICE_FILES/note"', configuration={"files": files}
        )
        (scratch / "note").write_text("secret")
        (scratch / "aux-services.json").write_text(json.dumps({"services": [entry]}))
        cluster.tool(
            "fs", "-put", "-f", scratch / "note", scratch / "aux-services.json", zone, user=superuser
        )

    with kms.running(cluster):
        as_superuser("crypto.key.KeyShell", "create", "key")
        cluster.tool("fs", "-rm", layout.MANIFEST_PATH, user=superuser)
        as_superuser("hdfs.tools.CryptoAdmin", "-createZone", "-keyName", "key", "-path", zone)
        put("1")
        cluster.until(lambda: [it["state"] for it in services()["services"]] == ["running"])
        assert "cipherSuite" in as_superuser(
            "hdfs.tools.CryptoAdmin", "-getFileEncryptionInfo", "-path", layout.MANIFEST_PATH
        )

    before = services()["services"]
    cluster.tool("fs", "-touch", layout.MANIFEST_PATH, user=superuser)
    error = cluster.until(lambda: services()["manifest"]["error"])
    assert "KMS" in error and "delegation" not in error and services()["services"] == before
