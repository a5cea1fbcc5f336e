"""A throwaway certificate authority, and one certificate for all of a cluster's addresses."""

import os
from pathlib import Path

from . import accounts, jvm, programs
from .layout import MASTER_HOSTS, NODE_HOSTS

# Java insists on a password. The file's mode is what protects the key.
PASSWORD = "trial-cluster"
NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "365"]


def authority(root: Path) -> Path:
    return root / "tls" / "ca.pem"


def store(root: Path, name: str) -> Path:
    """The `keystore` or the `truststore`."""
    return root / "tls" / f"{name}.p12"


def create(root: Path) -> None:
    ca = authority(root)
    ca.parent.mkdir()
    ca_key, key, cert = (ca.with_name(name) for name in ("ca.key", "key.pem", "cert.pem"))
    openssl = programs.find("openssl", "openssl")
    request = [openssl, "req", "-x509", *NEW_KEY]
    usage = ["-addext", "keyUsage=critical,keyCertSign"]
    programs.run(*request, *usage, "-subj", "/CN=trial cluster", "-keyout", ca_key, "-out", ca)

    names = "subjectAltName=" + ",".join(f"IP:{host}" for host in (*MASTER_HOSTS, *NODE_HOSTS))
    signed = ["-CA", ca, "-CAkey", ca_key, "-addext", names, "-addext", "basicConstraints=CA:FALSE"]
    programs.run(*request, *signed, "-subj", "/CN=server", "-keyout", key, "-out", cert)
    keystore = store(root, "keystore")
    pair = ["-in", cert, "-inkey", key]
    programs.run(openssl, "pkcs12", "-export", *pair, "-out", keystore, "-passout", f"pass:{PASSWORD}")
    os.chown(keystore, 0, accounts.GIDS[accounts.HADOOP_GROUP])
    keystore.chmod(0o640)

    keytool = [jvm.java_home() / "bin" / "keytool", "-importcert", "-noprompt", "-storetype", "pkcs12"]
    programs.run(*keytool, "-file", ca, "-keystore", store(root, "truststore"), "-storepass", PASSWORD)
