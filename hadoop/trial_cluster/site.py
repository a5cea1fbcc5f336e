"""The configuration files of Hadoop and ZooKeeper."""

import os
import pwd
import socket
from pathlib import Path
from xml.sax.saxutils import escape

from . import jvm, layout, secure_site
from .layout import MASTER_HOSTS, Node, Options

Properties = dict[str, object]

ZOOKEEPER = f"{MASTER_HOSTS[0]}:{layout.ZOOKEEPER_PORT}"
EXECUTOR = "io.github.yarnsysfs.nodemanager.SysfsContainerExecutor"
LINUX_EXECUTOR = "io.github.yarnsysfs.nodemanager.SysfsLinuxContainerExecutor"
STOCK_LINUX_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"

LOG4J = """\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
log4j.logger.org.apache.zookeeper=WARN
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
"""

SCHEDULER: Properties = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    "yarn.scheduler.capacity.node-locality-delay": -1,
    "yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments": 1,
}


def write(root: Path, options: Options, mark: str, node: Node | None) -> None:
    """Writes a node's configuration, or with no node that of the masters and clients."""
    conf = node.conf if node else root / "conf"
    conf.mkdir(parents=True)
    files = {
        "core-site.xml": _core(node.dir if node else root, options),
        "hdfs-site.xml": _hdfs(root, options),
        "mapred-site.xml": _mapreduce(root),
        "yarn-site.xml": _yarn(root, options),
        "capacity-scheduler.xml": dict(SCHEDULER),
    }
    if node:
        files["yarn-site.xml"] |= _node_manager(node, options, mark)
        # The shuffle services bind every address, so each node needs ports of its own.
        # In yarn-site.xml, MapReduce's port would lose to mapred-default.xml, which loads later.
        files["mapred-site.xml"]["mapreduce.shuffle.port"] = 13561 + node.number
        files["yarn-site.xml"]["spark.shuffle.service.port"] = 7336 + node.number
        if options.manifest is not None and os.geteuid() == 0 and not options.secure:
            # A hosted shuffle service reads the jobs' output through this inherited group.
            (node.dir / "local").mkdir()
            os.chown(node.dir / "local", -1, pwd.getpwnam(layout.SERVICE_USER).pw_gid)
            (node.dir / "local").chmod(0o2755)
    if options.secure:
        for key, setting in secure_site.properties(root, options, node).items():
            files[_file_of(key)][key] = setting
    if options.https:
        files |= secure_site.ssl_files(root)
    for key, value in options.properties.items():
        files[_file_of(key)][key] = node.fill(value) if node else value
    for name, properties in files.items():
        (conf / name).write_text(_xml(properties), encoding="utf-8")
    if not node:
        # The jars on Maven Central lack HDFS's web pages, and its servers insist on their folders.
        for app in ("hdfs", "datanode", "static"):
            (conf / "webapps" / app).mkdir(parents=True)
        # A 3.3 ResourceManager stays a standby while the file of its nodes.exclude-path is missing.
        (conf / "excluded").touch()
    (conf / "log4j.properties").write_text(LOG4J)
    # A node's first name is its address, which programs outside the JVM can resolve too.
    own = node.host if node else MASTER_HOSTS[0]
    (conf / "hosts").write_text(
        f"{own} {own}\n{own} {socket.gethostname()}\n127.0.0.1 127.0.0.1\n127.0.0.1 localhost\n"
    )


def write_zookeeper(root: Path) -> None:
    (root / "conf" / "zoo.cfg").write_text(
        f"dataDir={root / 'zookeeper'}\n"
        f"clientPortAddress={MASTER_HOSTS[0]}\n"
        f"clientPort={layout.ZOOKEEPER_PORT}\n"
        "maxSessionTimeout=120000\n"
        "admin.enableServer=false\n"
        "forceSync=no\n"
        "preAllocSize=1024\n"
    )


def _file_of(key: str) -> str:
    for prefix, name in (
        ("yarn.scheduler.capacity.", "capacity-scheduler.xml"),
        ("yarn.app.mapreduce.", "mapred-site.xml"),
        ("mapreduce.", "mapred-site.xml"),
        ("yarn.", "yarn-site.xml"),
        ("dfs.", "hdfs-site.xml"),
    ):
        if key.startswith(prefix):
            return name
    return "core-site.xml"


def _xml(properties: Properties) -> str:
    def text(value: object) -> str:
        return escape(str(value).lower() if isinstance(value, bool) else str(value))

    rows = "".join(
        f"  <property><name>{text(key)}</name><value>{text(value)}</value></property>\n"
        for key, value in properties.items()
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<configuration>\n{rows}</configuration>\n'


def _core(directory: Path, options: Options) -> Properties:
    return {
        "fs.defaultFS": options.filesystem,
        "hadoop.tmp.dir": directory / "tmp",
        "hadoop.zk.address": ZOOKEEPER,
        # Long, so that a busy machine does not cause a failover.
        "hadoop.zk.timeout-ms": 60000,
        "hadoop.registry.zk.quorum": ZOOKEEPER,
        "ipc.client.connect.retry.interval": 250,
        "hadoop.http.logs.enabled": False,
        "hadoop.http.authentication.signature.secret.file": directory / "http-secret",
    }


def _hdfs(root: Path, options: Options) -> Properties:
    host = MASTER_HOSTS[0]
    properties: Properties = {
        "dfs.replication": 1,
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.safemode.extension": 0,
        "dfs.namenode.handler.count": 4,
        "dfs.namenode.edits.noeditlogchannelflush": True,
        "dfs.datanode.data.dir": (root / "datanode").as_uri(),
        "dfs.datanode.hostname": host,
        "dfs.datanode.address": f"{host}:9866",
        "dfs.datanode.ipc.address": f"{host}:9867",
        "dfs.datanode.http.address": f"{host}:{layout.DATANODE_WEB_PORT}",
    }
    for name, host in options.name_nodes.items():
        suffix = f".trial.{name}" if options.hdfs_ha else ""
        properties |= {
            f"dfs.namenode.rpc-address{suffix}": f"{host}:{layout.NAMENODE_RPC_PORT}",
            f"dfs.namenode.http-address{suffix}": f"{host}:{layout.NAMENODE_WEB_PORT}",
            f"dfs.namenode.name.dir{suffix}": (root / name).as_uri(),
        }
    if options.hdfs_ha:
        properties |= {
            "dfs.nameservices": "trial",
            "dfs.ha.namenodes.trial": ",".join(options.name_nodes),
            "dfs.namenode.shared.edits.dir": (root / "shared-edits").as_uri(),
            "dfs.ha.fencing.methods": "shell(true)",
            "dfs.client.failover.proxy.provider.trial": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
        }
    return properties


def _mapreduce(root: Path) -> Properties:
    return {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": f"$HADOOP_CONF_DIR,{root}/lib/*",
        # There is no history server. Hadoop would read an empty value as its default.
        "mapreduce.jobhistory.address": "${env.NO_HISTORY_SERVER:-}",
        "mapreduce.client.completion.pollinterval": 500,
        "mapreduce.client.submit.file.replication": 1,
        "mapreduce.task.io.sort.mb": 16,
        "mapreduce.map.memory.mb": 512,
        "mapreduce.reduce.memory.mb": 512,
        "mapreduce.map.java.opts": "-Xmx256m",
        "mapreduce.reduce.java.opts": "-Xmx256m",
        "mapreduce.map.speculative": False,
        "mapreduce.reduce.speculative": False,
        "yarn.app.mapreduce.am.resource.mb": 768,
        "yarn.app.mapreduce.am.command-opts": "-Xmx384m",
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 250,
    }


def _yarn(root: Path, options: Options) -> Properties:
    rm = "yarn.resourcemanager"
    properties: Properties = {
        f"{rm}.nodemanagers.heartbeat-interval-ms": 250,
        f"{rm}.connect.retry-interval.ms": 250,
        f"{rm}.am.max-attempts": 20,
        f"{rm}.client.thread-count": 4,
        f"{rm}.scheduler.client.thread-count": 4,
        f"{rm}.resource-tracker.client.thread-count": 2,
        "yarn.scheduler.minimum-allocation-mb": 64,
        "yarn.application.classpath": f"$HADOOP_CONF_DIR,{root}/lib/*",
        "yarn.webapp.api-service.enable": layout.has_services(options.hadoop_version),
        "yarn.service.classpath": f"{root}/lib/*",
        "yarn.service.am-resource.memory": 768,
        "yarn.service.am.java.opts": "-Xmx384m",
        "yarn.service.readiness-check-interval.seconds": 1,
    }
    if not options.rm_ha:
        return properties | {f"{rm}.hostname": MASTER_HOSTS[0]}
    for name, host in options.resource_managers.items():
        properties[f"{rm}.hostname.{name}"] = host
        properties[f"{rm}.webapp.address.{name}"] = f"{host}:{layout.RM_WEB_PORT}"
    return properties | {
        f"{rm}.ha.enabled": True,
        f"{rm}.ha.rm-ids": ",".join(options.resource_managers),
        # Hadoop 3.5 no longer reads this from hadoop.zk.address.
        f"{rm}.zk-address": ZOOKEEPER,
        f"{rm}.cluster-id": "trial",
        f"{rm}.recovery.enabled": True,
        f"{rm}.store.class": ("org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore"),
        f"{rm}.work-preserving-recovery.scheduling-wait-ms": 2000,
        "yarn.client.failover-max-attempts": 3000,
    }


def _node_manager(node: Node, options: Options, mark: str) -> Properties:
    nm = "yarn.nodemanager"
    properties: Properties = {
        f"{nm}.hostname": node.host,
        f"{nm}.address": node.id,
        f"{nm}.webapp.address": f"{node.host}:{layout.NM_WEB_PORT}",
        f"{nm}.local-dirs": node.dir / "local",
        f"{nm}.log-dirs": node.container_logs,
        f"{nm}.resource.memory-mb": 8192,
        f"{nm}.resource.cpu-vcores": 8,
        f"{nm}.vmem-check-enabled": False,
        # Each look reads all of /proc.
        f"{nm}.container-monitor.interval-ms": 10000,
        f"{nm}.resource-monitor.interval-ms": 30000,
        f"{nm}.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        f"{nm}.container-manager.thread-count": 4,
        f"{nm}.recovery.enabled": True,
        f"{nm}.recovery.supervised": True,
        f"{nm}.recovery.dir": node.dir / "recovery",
        f"{nm}.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,LANG,TZ",
        f"{nm}.admin-env.JAVA_TOOL_OPTIONS": " ".join(jvm.options(node.conf)),
        f"{nm}.admin-env.{jvm.MARK}": f"{mark}-container",
    }
    if options.manifest is not None:
        properties[f"{nm}.aux-services.manifest.enabled"] = True
        relays = node.sysfs_dir / "services" / "relays.json"
        properties[f"{nm}.aux-services.manifest"] = relays.as_uri()
        if layout.release(options.hadoop_version) >= (3, 5):
            # This release misreads a manifest that is PUT to it, so it has to poll the file.
            properties[f"{nm}.aux-services.manifest.reload-ms"] = 1000
    if options.daemons:
        properties[f"{nm}.sysfs.dir"] = node.sysfs_dir
        properties[f"{nm}.sysfs.binary"] = node.dir.parent / "bin" / "yarn-sysfs"
        # Containers find the command as they would where it is installed.
        properties[f"{nm}.force.path"] = f"{node.dir.parent}/bin:/usr/bin:/bin"
    if options.secure:
        executor = LINUX_EXECUTOR if options.plugin else STOCK_LINUX_EXECUTOR
        properties[f"{nm}.container-executor.class"] = executor
    elif options.plugin:
        properties[f"{nm}.container-executor.class"] = EXECUTOR
    return properties
