"""How the cluster's JVMs are run: small, quick to start, and off the network."""

import shutil
from pathlib import Path

from .errors import ClusterError

# Every process of a cluster inherits this, set to the cluster's random id.
MARK = "TRIAL_CLUSTER_ID"
# For JVMs outside containers. Growing from a small heap costs a dozen full collections.
SERVER_HEAP = ["-Xms128m", "-Xmx384m"]
VERIFY_CLASSES = "-XX:+BytecodeVerificationRemote"


def java_home() -> Path:
    java = shutil.which("java")
    if not java:
        raise ClusterError("java is not on PATH; install a JDK, 11 to 21")
    return Path(java).resolve().parents[1]


def options(conf: Path) -> list[str]:
    """For servers, clients and containers alike."""
    return [
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-Xms16m",
        # Loading Hadoop's classes would otherwise set off several full collections.
        "-XX:MetaspaceSize=128m",
        # Verifying those classes takes a fifth of a JVM's start.
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:-BytecodeVerificationRemote",
        "-Djava.net.preferIPv4Stack=true",
        # Names resolve from this file alone, so that no query reaches a DNS server.
        f"-Djdk.net.hosts.file={conf / 'hosts'}",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "--add-exports=java.base/sun.net.dns=ALL-UNNAMED",
        "--add-exports=java.base/sun.net.util=ALL-UNNAMED",
    ]
