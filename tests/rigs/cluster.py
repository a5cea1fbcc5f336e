"""Real Hadoop clusters for the tests that ask for `cluster`.

The usual one has two ResourceManagers, two NameNodes, and two NodeManagers with a daemon and the
plug-in each. HADOOP_VERSION chooses its release. A test asks for another cluster like this:

    @pytest.mark.parametrize("hadoop_version", ["3.4.2", "3.5.0"])
    @pytest.mark.cluster(rm_ha=False, properties={...})     # any field of trial_cluster.Options
    @SECURE                                                 # Kerberos and LinuxContainerExecutor

Clusters share their ports, so one runs at a time, and tests are sorted to start each only once.
Logs are left in target/cluster-logs. To tell whose fault a failure is, leave parts out with
CLUSTER_WITHOUT=manifest,plugin,daemons.
"""

import base64
import contextlib
import dataclasses
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import rigs
from trial_cluster import Cluster, ClusterError, Options, layout, tools
from trial_cluster.kerberos import REALM

TIMEOUT = int(os.environ.get("CLUSTER_TIMEOUT") or 180)
VERSION = os.environ.get("HADOOP_VERSION", layout.HADOOP_VERSION)
LOGS = rigs.ROOT / "target" / "cluster-logs"
SYSFS = {"YARN_CONTAINER_RUNTIME_YARN_SYSFS": "true"}
KERBEROS_PROGRAMS = ["krb5kdc", "kadmin.local", "kinit", "curl", "cc"]
LIVE_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
# Each different cluster takes half a minute to start, so tests under CI share this one.
SECURE = pytest.mark.cluster(secure=True, hdfs_ha=False)


class TestedCluster(Cluster):
    """Adds what tests ask of YARN to what `hadoop/cluster` can do."""

    __test__ = False

    @property
    def job_user(self):
        """Who submits, unless a test names a user. None is whoever runs the tests."""
        return "alice" if self.options.secure else None

    def rm(self, path, method="GET", body=None, user=None):
        """Calls the active ResourceManager, under /ws/v1/cluster. With Kerberos the default user is yarn."""
        url = f"{self.url(self.active_rm())}/ws/v1/cluster{path}"
        try:
            return self.web.request(method, url, body, user=user)
        except ClusterError as error:
            # Its routes read the attempts of an application without a lock.
            if method != "GET" or "ConcurrentModificationException" not in str(error):
                raise
            return self.rm(path, user=user)

    def nm(self, node, path, method="GET", body=None, user=None):
        """Calls a NodeManager, under /ws/v1/node."""
        return self.web.request(method, f"{node.url}/ws/v1/node{path}", body, user=user)

    def services(self, path="", method="GET", body=None, user=None):
        """Calls the YARN services API. Skips the test on a release that the cluster has no API for."""
        if not layout.has_services(self.options.hadoop_version):
            pytest.skip(f"Maven Central has no YARN services that run on {self.options.hadoop_version}")
        user = user or self.job_user
        if self.options.secure and method == "POST":
            login = {"principal_name": f"{user}/_HOST@{REALM}", "keytab": self.kdc.keytab(user).as_uri()}
            body = {"kerberos_principal": login} | body
        url = f"{self.url(self.active_rm())}/app/v1/services{path}"
        return self.web.request(method, url, body, user=user)

    def app(self, app):
        return self.rm(f"/apps/{app}")["app"]

    def attempts(self, app):
        """Oldest first."""
        found = self.rm(f"/apps/{app}/appattempts")["appAttempts"].get("appAttempt", [])
        return sorted(found, key=lambda attempt: attempt["id"])

    def master(self, app):
        """The container of the latest attempt's AM, once there is one."""
        return self.until(lambda: "".join(a["containerId"] for a in self.attempts(app)[-1:]))

    def containers(self, app):
        """Maps each container of the application that a NodeManager runs now to its node."""
        return {
            container["id"]: node
            for node in self.nodes
            for container in (self.nm(node, "/containers")["containers"] or {}).get("container", [])
            if container["state"] == "RUNNING" and app_of(container["id"]) == app
        }

    def pid_of(self, container):
        """The leader of the container's session, or None until it has started."""
        pattern = f"node*/local/nmPrivate/{app_of(container)}/{container}/{container}.pid"
        return next((int(path.read_text()) for path in self.dir.glob(pattern)), None)

    def output(self, container, name="stdout"):
        """What the container has logged so far."""
        pattern = f"node*/userlogs/{app_of(container)}/{container}/{name}"
        return "".join(path.read_text(errors="replace") for path in self.dir.glob(pattern))

    def view(self, node, app):
        return node.sysfs_dir / "fs" / "apps" / app / "sysfs"

    def view_in(self, container):
        """The view as a running container has it mounted."""
        return Path(f"/proc/{self.pid_of(container)}/root/hadoop/yarn/sysfs")

    def cli(self, node, *arguments):
        """What a `yarn-sysfs` command prints on the node. It must succeed."""
        done = self.sysfs(node, *map(str, arguments))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status(self, node):
        return json.loads(self.cli(node, "status", "--json"))

    def other(self, node):
        return next(each for each in self.nodes if each != node)

    def capacity(self, node):
        """Megabytes and vcores, as the ResourceManager has them."""
        total = self.rm(f"/nodes/{node.id}")["node"]["totalResource"]
        return total["memory"], total["vCores"]

    def live_apps(self):
        return {app["id"] for app in (self.rm(f"/apps?states={LIVE_STATES}")["apps"] or {}).get("app", [])}

    def until(self, probe):
        """Returns the first true result. Asking more often would take the processor from the JVMs."""
        return rigs.wait_until(probe, TIMEOUT, pause=0.1)

    def wait_for_end(self, app):
        """Returns the ResourceManager's last word on the application."""
        self.until(lambda: self.app(app)["state"] not in LIVE_STATES.split(","))
        return self.app(app)

    def kill(self, app):
        self.rm(f"/apps/{app}/state", "PUT", {"state": "KILLED"})
        return self.wait_for_end(app)

    def submit_script(self, script, env=SYSFS, memory=128, vcores=1, service_data=None, user=None):
        """Runs bash as an AM that never registers: a real container, with no JVM to wait for.

        Returns the application and the container. YARN chooses the node.
        """
        user = user or self.job_user
        app = self.rm("/apps/new-application", "POST", user=user)["application-id"]
        path = self.dir / "scripts" / app
        path.parent.mkdir(exist_ok=True)
        path.write_text(script)
        launch = {
            "commands": {"command": f"/bin/bash {path} ><LOG_DIR>/stdout 2><LOG_DIR>/stderr"},
            "environment": {"entry": [{"key": key, "value": env[key]} for key in env]},
        }
        if service_data:
            encoded = {name: base64.b64encode(data).decode() for name, data in service_data.items()}
            launch["service-data"] = {"entry": [{"key": k, "value": v} for k, v in encoded.items()]}
        submission = {
            "application-id": app,
            "application-name": "script",
            "max-app-attempts": 1,
            "resource": {"memory": memory, "vCores": vcores},
            "am-container-spec": launch,
        }
        self.rm("/apps", "POST", submission, user=user)
        return app, self.master(app)

    def tool(self, name, *arguments, check=True, user=None):
        """Runs a client that `hadoop/cluster --help` lists. Both streams are in `stdout`."""
        done = subprocess.run(
            tools.command(self, name, *arguments, user=user),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * TIMEOUT,
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout[-4000:]
        return done

    def restore(self, names, apps):
        """Undoes what one test may leave to the next."""
        stopped = [name for name in names if not self.processes.get(name)]
        # Nothing else can log in without the KDC.
        for name in sorted(stopped, key=lambda name: name != "kdc"):
            self.launch(name)
        for name in stopped:
            self.wait_until_ready(name)
        for node in self.nodes:
            if node.daemon in names and self.status(node)["node"]["state"] == "draining":
                self.cli(node, "undrain")
        for app in self.live_apps() - apps:
            self.kill(app)


def app_of(container):
    return "application_" + "_".join(container.split("_")[-4:-2])


def _options(**changes):
    without = os.environ.get("CLUSTER_WITHOUT", "").split(",")
    daemons = "daemons" not in without
    usual = Options(
        hadoop_version=VERSION,
        rm_ha=True,
        hdfs_ha=True,
        daemons=daemons,
        plugin=daemons and "plugin" not in without,
        binary=str(rigs.BIN),
        container_executor=os.environ.get("CONTAINER_EXECUTOR"),
        manifest='{"services": []}' if daemons and "manifest" not in without else None,
    )
    return dataclasses.replace(usual, **changes)


def options_of(item):
    """The cluster that a test asks for. A mark on the test wins over one on its module."""
    changes = {}
    for mark in reversed(list(item.iter_markers("cluster"))):
        changes |= mark.kwargs
    if hasattr(item, "callspec") and "hadoop_version" in item.callspec.params:
        changes["hadoop_version"] = item.callspec.params["hadoop_version"]
    return _options(**changes)


class Clusters:
    """Keeps the last cluster running until a test asks for a different one."""

    def __init__(self):
        self._running = None
        self._failed = []
        self._started = 0
        self._cleanup = contextlib.ExitStack()

    def get(self, options):
        if self._running and self._running.options == options:
            return self._running
        assert options not in self._failed, "this cluster did not start for an earlier test"
        self.close()
        try:
            self._running = self._start(options)
        except Exception:
            self._failed.append(options)
            raise
        return self._running

    def close(self):
        self._running = None
        self._cleanup.close()

    def _start(self, options):
        rigs.require_programs("javac", "mvn", *(KERBEROS_PROGRAMS if options.secure else []))
        if not self._started:
            shutil.rmtree(LOGS, ignore_errors=True)
        self._started += 1
        # Hadoop distrusts a manifest beneath a directory that all may write to, such as /tmp.
        directory = Path(tempfile.mkdtemp(prefix="cluster-", dir="/var/lib"))
        directory.chmod(0o755)
        self._cleanup.callback(shutil.rmtree, directory)
        self._cleanup.callback(keep_logs, directory, LOGS / f"{self._started}-{options.hadoop_version}")
        cluster = TestedCluster.create(directory, options)
        cluster.start()
        self._cleanup.callback(cluster.stop)
        return cluster


@pytest.fixture(scope="session")
def clusters():
    with contextlib.closing(Clusters()) as clusters:
        yield clusters


@pytest.fixture(scope="module")
def session_cluster(clusters):
    """The usual cluster, for fixtures that outlive one test."""
    return clusters.get(_options())


@pytest.fixture
def hadoop_version():
    """Parametrize this to run a test on several releases."""
    return VERSION


@pytest.fixture
def cluster(request, clusters, hadoop_version):
    """Afterwards, the test's applications are killed, drains are ended, and what it stopped is started."""
    running = clusters.get(options_of(request.node))
    names, apps = list(running.processes.running()), running.live_apps()
    yield running
    running.restore(names, apps)


def keep_logs(directory, kept):
    for logs in [*directory.glob("logs"), *directory.glob("node*/userlogs")]:
        shutil.copytree(logs, kept / logs.name, dirs_exist_ok=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster(**options): what differs from the usual Hadoop cluster")


def pytest_itemcollected(item):
    if "clusters" in item.fixturenames:
        item.add_marker("hadoop")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Runs the clusters' tests last, cluster by cluster, so that JVMs compete with no other test."""
    kinds = [_options()]

    def place(item):
        if "clusters" not in item.fixturenames:
            return -1
        if (options := options_of(item)) not in kinds:
            kinds.append(options)
        return kinds.index(options)

    items.sort(key=place)
