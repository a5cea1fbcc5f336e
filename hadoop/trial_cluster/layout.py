"""What a cluster is made of, and where each part lives.

Every host is an address of the loopback range, so that all nodes share their
port numbers as those of a real cluster do. The stock service AM relies on that.
"""

from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
HADOOP_VERSION = "3.4.2"
# The release whose distributed shell, MapReduce examples and YARN services every cluster runs.
APPLICATIONS_VERSION = "3.4.2"

MASTER_HOSTS = ("127.0.0.1", "127.0.0.2")
NODE_HOSTS = ("127.0.0.11", "127.0.0.12")

ZOOKEEPER_PORT = 2181
NAMENODE_RPC_PORT = 8020
NAMENODE_WEB_PORT = 9870
DATANODE_WEB_PORT = 9864
RM_WEB_PORT = 8088
NM_RPC_PORT = 45454
NM_WEB_PORT = 8042
DAEMON_PORT = 8051
KDC_PORT = 8800
NAMENODE_HTTPS_PORT = 9871
DATANODE_HTTPS_PORT = 9865
RM_HTTPS_PORT = 8090
NM_HTTPS_PORT = 8044

# Runs the auxiliary services when root starts the cluster.
SERVICE_USER = "nobody"
MANIFEST_PATH = "/yarn-sysfs/aux-services.json"


def release(version: str) -> tuple[int, ...]:
    """A version in a form that can be compared."""
    return tuple(map(int, version.split(".")))


def has_services(version: str) -> bool:
    """Whether YARN services run. Their jars need the protobuf of 3.4.2, and the Jersey that 3.5 dropped."""
    return (3, 4, 2) <= release(version) < (3, 5)


@dataclass
class Options:
    """The choices made at `start`, kept in the cluster's directory."""

    hadoop_version: str = HADOOP_VERSION
    rm_ha: bool = False
    hdfs_ha: bool = False
    daemons: bool = True
    plugin: bool = True
    binary: str = "yarn-sysfs"
    # The text of an auxiliary-services manifest to keep in HDFS.
    manifest: str | None = None
    # In these three, {node}, {host} and {dir} stand for each node's own.
    properties: dict[str, str] = field(default_factory=dict)
    daemon_config: str = ""
    daemon_flags: list[str] = field(default_factory=list)
    # Kerberos, ACLs, LinuxContainerExecutor, and users of the cluster's own. The options below need it.
    secure: bool = False
    https: bool = False
    # In seconds, for the nodes' tickets and for every web server's cookies.
    ticket_life: int | None = None
    # The path of Hadoop's real container-executor. Without it a stand-in is built.
    container_executor: str | None = None

    def command(self, root: Path) -> str:
        """The yarn-sysfs that the cluster runs. Other users may not be able to reach `binary`."""
        return str(root / "bin" / "yarn-sysfs") if self.secure else self.binary

    @property
    def resource_managers(self) -> dict[str, str]:
        """Name to host."""
        return _masters("rm", self.rm_ha)

    @property
    def name_nodes(self) -> dict[str, str]:
        """Name to host."""
        return _masters("nn", self.hdfs_ha)

    @property
    def filesystem(self) -> str:
        if self.hdfs_ha:
            return "hdfs://trial"
        return f"hdfs://{MASTER_HOSTS[0]}:{NAMENODE_RPC_PORT}"


def _masters(prefix: str, pair: bool) -> dict[str, str]:
    hosts = MASTER_HOSTS if pair else MASTER_HOSTS[:1]
    return {f"{prefix}{n}": host for n, host in enumerate(hosts, 1)}


@dataclass(frozen=True)
class Node:
    """One NodeManager and the daemon beside it."""

    number: int
    host: str
    dir: Path
    https: bool = False

    @property
    def name(self) -> str:
        return self.dir.name

    @property
    def id(self) -> str:
        """As the ResourceManager spells it."""
        return f"{self.host}:{NM_RPC_PORT}"

    @property
    def url(self) -> str:
        return f"https://{self.host}:{NM_HTTPS_PORT}" if self.https else f"http://{self.host}:{NM_WEB_PORT}"

    @property
    def keytab(self) -> Path:
        """On a secure cluster, holds `yarn/HOST` and `HTTP/HOST`."""
        return self.dir.parent / "keytabs" / f"{self.name}.keytab"

    @property
    def cgroups(self) -> Path:
        """On a secure cluster, where the NodeManager finds its controllers."""
        return self.dir / "cgroups"

    @property
    def conf(self) -> Path:
        return self.dir / "conf"

    @property
    def container_logs(self) -> Path:
        return self.dir / "userlogs"

    @property
    def sysfs_dir(self) -> Path:
        """The daemon's `--dir`."""
        return self.dir / "sysfs"

    @property
    def node_manager(self) -> str:
        """The name of the NodeManager's process."""
        return f"nm{self.number}"

    @property
    def daemon(self) -> str:
        """The name of the daemon's process."""
        return f"daemon{self.number}"

    def fill(self, text: str) -> str:
        """Replaces {node}, {host} and {dir}, and leaves other braces alone."""
        for word, value in (("node", self.name), ("host", self.host), ("dir", self.dir)):
            text = text.replace(f"{{{word}}}", str(value))
        return text


def nodes_of(directory: Path, https: bool = False) -> list[Node]:
    return [Node(n, host, directory / f"node{n}", https) for n, host in enumerate(NODE_HOSTS, 1)]
