"""The command line of `hadoop/cluster`."""

import argparse
import codecs
import os
import shutil
import signal
import sys
from pathlib import Path

from . import accounts, jars, layout, namespace, tools
from .cluster import Cluster
from .errors import ClusterError
from .layout import Options

DEFAULT_DIR = layout.REPOSITORY / "target" / "cluster"
WARNING = """\
Without --secure the cluster has no authentication: any local user can run commands as you.
Its servers listen on loopback, but stock ApplicationMasters, and shuffle services if you add
them, bind every address. Use a machine of your own, or a network namespace (see CONTRIBUTING.md)."""


def main() -> int:
    arguments, rest = _split(sys.argv[1:])
    args = _parser().parse_args(arguments)
    # Hadoop distrusts a manifest in a directory that a group may write to.
    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _dispatch(args, rest)
    except (ClusterError, OSError) as error:
        print(f"cluster: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Keeps the arguments of another program away from our parser."""
    at = 0
    while words[at:] and words[at].startswith(("--dir", "--user")):
        at += 1 if "=" in words[at] else 2
    if words[at:] and words[at] in (*tools.DESCRIPTIONS, "node1", "node2", "exec"):
        return words[: at + 1], words[at + 1 :]
    return words, []


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Runs a small, real Hadoop cluster on loopback, "
        "with a yarn-sysfs daemon beside each of its two NodeManagers.",
        epilog=WARNING,
    )
    parser.add_argument(
        "--dir",
        type=Path,
        default=os.environ.get("TRIAL_CLUSTER_DIR") or DEFAULT_DIR,
        help="where the cluster lives (default: $TRIAL_CLUSTER_DIR, or target/cluster)",
    )
    parser.add_argument(
        "--user",
        choices=accounts.UIDS,
        default=os.environ.get("TRIAL_CLUSTER_USER") or None,
        help="on a secure cluster, who runs a client (default: $TRIAL_CLUSTER_USER, or alice)",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    fetch = commands.add_parser("fetch", help="only get Hadoop and build our jar")
    start = commands.add_parser("start", help="start a new cluster, or one stopped process")
    stop = commands.add_parser("stop", help="stop the cluster and its containers, or one process")
    for command in (fetch, start):
        command.add_argument(
            "--hadoop-version",
            default=layout.HADOOP_VERSION,
            metavar="VERSION",
            help="3.3.6, 3.4.x or 3.5.0 (default: %(default)s)",
        )
    for command in (start, stop):
        command.add_argument("process", nargs="?", help="a name that `status` lists")
    add = start.add_argument
    add("--rm-ha", action="store_true", help="two ResourceManagers")
    add("--hdfs-ha", action="store_true", help="two NameNodes")
    add("--secure", action="store_true", help="Kerberos, ACLs and LinuxContainerExecutor")
    add("--https", action="store_true", help="with --secure: the web interfaces speak only HTTPS")
    add("--ticket-life", type=_seconds, metavar="SECONDS", help="with --secure: of the nodes' tickets")
    add(
        "--container-executor",
        default=os.environ.get("CONTAINER_EXECUTOR"),
        metavar="PATH",
        help="with --secure: Hadoop's real program (default: $CONTAINER_EXECUTOR, or a stand-in)",
    )
    add("--no-plugin", action="store_true", help="keep Hadoop's own executor")
    add("--no-daemons", action="store_true", help="Hadoop alone; implies --no-plugin")
    add("--binary", metavar="PATH", help="yarn-sysfs (default: the newest under target/)")
    add("--manifest", metavar="FILE", help="auxiliary services for the daemons; copied to HDFS")
    add(
        "-D",
        dest="properties",
        type=_property,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a site property; {node}, {host} and {dir} stand for each node's own",
    )
    add("--daemon-config", metavar="FILE", help="TOML for both daemons; the same words apply")
    add("--daemon-flag", action="append", default=[], metavar="FLAG", help="as --daemon-flag=--x")
    commands.add_parser("status", help="list the processes and their addresses")
    failover = commands.add_parser("failover", help="make the standby active")
    failover.add_argument("pair", choices=["rm", "hdfs"])
    commands.add_parser("classpath", help="print the classpath of a client")
    commands.add_parser("exec", help="run any command; on a secure cluster, as --user with a ticket")
    for node in ("node1", "node2"):
        commands.add_parser(node, help=f"run a yarn-sysfs command on {node}, such as `status`")
    for tool, description in tools.DESCRIPTIONS.items():
        commands.add_parser(tool, help=f"run {description}")
    return parser


def _property(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key.strip() or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value


def _seconds(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 120")
    return int(text)


def _dispatch(args: argparse.Namespace, rest: list[str]) -> None:
    if args.command == "fetch":
        print(jars.hadoop_jars(args.hadoop_version), jars.plugin_jar(), sep="\n")
        return
    if args.command == "start" and not args.process:
        cluster = Cluster.create(args.dir, _options(args))
        print(f"Starting in {cluster.dir}\n{WARNING}", file=sys.stderr)
        if cluster.options.secure:
            namespace.create()
        cluster.start()
        _print_status(cluster)
        return
    cluster = Cluster(args.dir)
    if cluster.options.secure:
        _join_namespace(cluster, args.command)
    match args.command:
        case "start":
            cluster.start_process(args.process)
        case "stop" if args.process:
            cluster.stop_process(args.process)
        case "stop":
            cluster.stop()
        case "status":
            _print_status(cluster)
        case "failover" if args.pair == "rm":
            cluster.fail_over_rm()
            print(f"{cluster.active_rm()} is active")
        case "failover":
            cluster.fail_over_hdfs()
            print(f"{cluster.active_namenode()} is active")
        case "classpath":
            print(f"{cluster.dir}/conf:{cluster.dir}/lib/*")
        case "node1" | "node2":
            (node,) = (node for node in cluster.nodes if node.name == args.command)
            os.environ["YARN_SYSFS_DIR"] = str(node.sysfs_dir)
            _exec([*(cluster.logged_in(args.user) if args.user else []), cluster.binary, *rest])
        case "exec" if not rest:
            raise ClusterError("exec needs a command, such as `exec klist`")
        case "exec":
            _exec([*cluster.logged_in(args.user), *rest])
        case tool:
            _require_running(cluster)
            _exec(tools.command(cluster, tool, *rest, user=args.user))


def _exec(command: list[str]) -> None:
    os.execvp(command[0], command)


def _join_namespace(cluster: Cluster, command: str) -> None:
    """The cluster's users, its Kerberos settings and its daemons' mounts exist only there."""
    if command != "stop":
        _require_running(cluster)
    if running := list(cluster.processes.running().values()):
        namespace.join(running[0].pid)


def _options(args: argparse.Namespace) -> Options:
    daemons = not args.no_daemons
    return Options(
        hadoop_version=args.hadoop_version,
        rm_ha=args.rm_ha,
        hdfs_ha=args.hdfs_ha,
        daemons=daemons,
        plugin=daemons and not args.no_plugin,
        binary=_binary(args.binary) if daemons else Options.binary,
        manifest=_read_text(args.manifest) if args.manifest else None,
        properties=dict(args.properties),
        daemon_config=_read_text(args.daemon_config) if args.daemon_config else "",
        daemon_flags=args.daemon_flag,
        secure=args.secure,
        https=args.https,
        ticket_life=args.ticket_life,
        container_executor=args.container_executor,
    )


def _binary(given: str | None) -> str:
    built = sorted(layout.REPOSITORY.glob("target/*/yarn-sysfs"), key=os.path.getmtime)
    wanted = given or (str(built[-1]) if built else "yarn-sysfs")
    if found := shutil.which(wanted):
        return os.path.abspath(found)
    raise ClusterError(f"cannot run {wanted}; build it with `cargo build`, or pass --binary")


def _read_text(path: str) -> str:
    content = Path(path).read_bytes()
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ClusterError(f"{path} is not text: {error}") from None


def _require_running(cluster: Cluster) -> None:
    if not cluster.processes.running():
        raise ClusterError(f"the cluster in {cluster.dir} is stopped")


def _print_status(cluster: Cluster) -> None:
    _require_running(cluster)
    options = cluster.options
    places = {name: cluster.url(name) for name in options.resource_managers | options.name_nodes}
    for node in cluster.nodes:
        places |= {node.node_manager: node.url, node.daemon: str(node.sysfs_dir)}
    for name, process in cluster.processes.running().items():
        state = cluster.state(name) or "starting"
        print(f"{name:10} {process.pid:8} {state:9} {places.get(name, '')}".rstrip())
