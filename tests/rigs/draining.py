"""Jobs, and YARN's own ways of taking a node out, for the tests of drains on the real cluster."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest

import rigs

FULL = (8192, 8)
SMALLEST_CONTAINER = (64, 1)
PREEMPTED = "exitCode: -102"
LABEL = "yarn-sysfs-drain"
PROPERTIES = {
    "yarn.node-labels.enabled": "true",
    "yarn.node-labels.fs-store.root-dir": "file://${hadoop.tmp.dir}/labels",
    "yarn.resourcemanager.nodes.exclude-path": "${env.HADOOP_CONF_DIR}/excluded",
    "yarn.resourcemanager.decommissioning-nodes-watcher.poll-interval-secs": "1",
    # The jobs here are shell scripts, which never register.
    "yarn.am.liveness-monitor.expiry-interval-ms": "7200000",
}
LABELLED = pytest.mark.cluster(hdfs_ha=False, manifest=None, properties=PROPERTIES)


class Job:
    """An application of one container, which runs until it is ended."""

    def __init__(self, cluster, script="", memory=256):
        self.cluster = cluster
        self.app, self.container = cluster.submit_script(
            f"{script}\necho ready; sleep 86400 & wait", memory=memory
        )
        cluster.until(lambda: "ready" in cluster.output(self.container))
        self.pid = cluster.until(lambda: cluster.pid_of(self.container))
        self.node = next(
            node for node in cluster.nodes if any(node.container_logs.glob(f"*/{self.container}"))
        )

    def is_alive(self):
        return rigs.is_alive(self.pid)

    def finish(self):
        self.cluster.kill(self.app)
        self.cluster.until(lambda: not self.is_alive())


class ReportingMaster:
    """Drives tests/java/ReportingMaster.java."""

    def __init__(self, cluster):
        source = rigs.ROOT / "tests" / "java" / "ReportingMaster.java"
        script = f'exec java -Xmx192m -cp "$HADOOP_CONF_DIR:{cluster.dir}/lib/*" {source}'
        self.cluster = cluster
        self.app, self.container = cluster.submit_script(script, memory=512)
        cluster.until(lambda: "registered" in cluster.output(self.container))
        self.node = cluster.containers(self.app)[self.container]

    def heard(self, event):
        """The words after `event`, for each time that it was printed."""
        return [
            line.split()
            for line in re.findall(rf"^{event} (.*)\n", self.cluster.output(self.container), re.M)
        ]

    def ask(self):
        """Returns once the request for one more worker has been made."""
        asking = Path(os.readlink(f"/proc/{self.cluster.pid_of(self.container)}/cwd"), "ask")
        asking.touch()
        self.cluster.until(lambda: not asking.exists())

    def wait_for_worker(self, number):
        """The container and the node of that worker, counting from 1."""
        self.cluster.until(lambda: len(self.heard("started")) >= number)
        container, node_id = self.heard("started")[number - 1]
        return container, next(node for node in self.cluster.nodes if node.id == node_id)


def report(cluster, node):
    """The ResourceManager's word on a node, or {} if it does not know the node."""
    reply = cluster.web.poll(f"{cluster.url(cluster.active_rm())}/ws/v1/cluster/nodes/{node.id}")
    return reply["node"] if reply else {}


def labels(cluster, node):
    return report(cluster, node).get("nodeLabels", [])


def placement(cluster, node):
    return cluster.status(node)["yarn"]["placement"]


def stored_capacity(node):
    stored = rigs.content_of(node.sysfs_dir / "state" / "yarn" / "capacity.json")
    return stored and tuple(json.loads(stored)["full"].values())


def let_yarn_act(cluster):
    """Waits for several heartbeats, at which YARN would kill, and for a round of each draining daemon's."""

    def requests(node):
        sources = cluster.status(node)["yarn"]["sources"]
        return next(source["requests"] for source in sources if source["name"] == "resource_manager")

    def last_heartbeat():
        return cluster.rm("/scheduler")["scheduler"]["schedulerInfo"]["health"]["lastrun"]

    asked = {node: requests(node) for node in cluster.nodes if placement(cluster, node)}
    for node, before in asked.items():
        cluster.until(lambda n=node, b=before: requests(n) >= b + 3 or not placement(cluster, n))
    heartbeats = set()
    cluster.until(lambda: heartbeats.add(last_heartbeat()) or len(heartbeats) > 10)


def use_label(cluster, node, is_used):
    """Sets whether the node's daemon drains it with a label, or by shrinking it."""
    config = node.dir / "daemon.toml"
    if is_used == ("yarn" not in tomllib.loads(config.read_text())):
        return
    setting = 'yarn = { drain_label = "" }\n'
    config.write_text(config.read_text().replace(setting, "") + ("" if is_used else setting))
    cluster.stop_process(node.daemon)
    cluster.start_process(node.daemon)
    cluster.until(lambda: cluster.status(node)["yarn"]["node_id"])


def exclude(cluster, *nodes):
    """Has YARN decommission just these nodes gracefully, and cancel the decommission of any other."""
    excluded = cluster.dir / "conf" / "excluded"
    excluded.write_text("".join(f"{node.host}\n" for node in nodes))
    admin = cluster.java(
        "org.apache.hadoop.yarn.client.cli.RMAdminCLI", "-refreshNodes", "-g", "86400", "-server"
    )
    rigs.run(*admin, env=cluster.environment(None), timeout=300)
    for node in cluster.nodes:
        before = "RUNNING" if node in nodes else "DECOMMISSIONING"
        cluster.until(lambda node=node, before=before: report(cluster, node).get("state") != before)


def revive(cluster, node):
    """Waits until the node is registered, and starts its NodeManager if YARN has shut that down."""

    def is_back():
        if not cluster.processes.get(node.node_manager):
            cluster.launch(node.node_manager)
        return cluster.state(node.node_manager)

    cluster.until(is_back)
