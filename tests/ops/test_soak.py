"""Half an hour of everything at once, with nothing growing. `SOAK_MINUTES` changes the length."""

import collections
import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import threading

import pytest

from rigs import BIN, run, wait_until
from rigs.documents import service
from rigs.fake_yarn import NodeManager, ResourceManager, app_id, container_id, write_site
from rigs.kerberos import REALM, Gate, Kdc
from rigs.load import holdings, under_load

SECONDS = float(os.environ.get("SOAK_MINUTES", 30)) * 60
SAMPLES = 120
# What the level of the last quarter may exceed that of the second by. The first quarter warms up.
SLACK = {
    "heap_kib": 1024,
    "tree_kib": 128,
    "descriptors": 6,
    "threads": 3,
    "inodes": 5,
    "stored_files": 4,
    "stored_kib": 48,
}
FOLLOWER = 'touch "$AUX_SERVICE_READY_FILE"; exec tail -F "$AUX_SERVICE_EVENTS" >/dev/null'


class KerberizedYarn:
    """Stand-ins for a ResourceManager and two NodeManagers, which demand tickets of a real KDC."""

    def __init__(self, directory, cleanup):
        self.dir, self.kdc, self.keys = directory, Kdc(directory), directory / "keys"
        run(BIN, "token", "create", self.keys)
        for principal in ["yarn", "HTTP/127.0.0.1"]:
            self.kdc.admin("addprinc", "-randkey", principal)
            self.kdc.new_key(principal, directory / f"{principal[:4]}.keytab")
        self.kdc.start()
        cleanup.callback(self.kdc.stop)
        self.rm, self.managers = ResourceManager(), [NodeManager(f"127.0.1.{number}") for number in (1, 2)]
        self.gates = [Gate(server.route, directory / "HTTP.keytab") for server in (*self.managers, self.rm)]
        for server in (self.rm, *self.managers, *self.gates):
            cleanup.callback(server.close)

    def site(self, number):
        properties = {
            "hadoop.security.authentication": "kerberos",
            "yarn.nodemanager.principal": f"yarn@{REALM}",
            "yarn.nodemanager.keytab": self.dir / "yarn.keytab",
            "yarn.nodemanager.webapp.address": self.gates[number].address,
            "yarn.resourcemanager.webapp.address": self.gates[-1].address,
        }
        return write_site(self.dir / f"conf{number}", properties)


def is_shown(path, is_right):
    with contextlib.suppress(OSError):
        return is_right(path.read_text())


class Soak:
    def __init__(self, make_daemon, yarn, number):
        self.yarn, self.number, self.manager = yarn, number, yarn.managers[number]
        self.manifest = manifest = yarn.dir / f"manifest{number}.json"
        self.port = port = 9464 + number
        self.write_manifest([])
        config = f'aux_services.drain_timeout = 0\ncluster.token_file = "{yarn.keys}"\n'
        config += 'yarn.container_user = "root"'
        flags = [
            "--manifest",
            manifest,
            "--hadoop-conf",
            yarn.site(number),
            "--listen",
            f"{self.manager.host}:8051",
        ]
        self.daemon = make_daemon(config, flags, env={"KRB5_CONFIG": str(yarn.kdc.config)})
        self.peer = None
        self.document = manifest.with_suffix(".service")
        self.document.write_bytes(service(web=3))
        self.done, self.samples, self.rng = collections.Counter(), [], random.Random(port)

    def write_manifest(self, services):
        self.manifest.with_suffix(".new").write_text(json.dumps({"services": services}))
        self.manifest.with_suffix(".new").rename(self.manifest)

    def running_versions(self):
        services = json.loads((self.daemon.dir / "fs" / "aux-services.json").read_text())["services"]
        return [each["version"] if each["state"] == "running" else None for each in services]

    def container(self, _):
        limits = ["--cpus", 0.5, "--memory", "64M", "--pids", 16]
        shown = self.daemon.cli(
            "run", "--service", self.document, *limits, "--", "cat", "/hadoop/yarn/sysfs/app.json"
        )
        assert shown.stdout == self.document.read_text()

    def reload(self, number):
        properties = {"class.name": "prometheus", "listen": f"127.0.0.1:{self.port}"}
        metrics = {"name": "metrics", "configuration": {"properties": properties}}
        follower = {"name": "follower", "launch_command": FOLLOWER, "readiness_check": {"type": "FILE"}}
        self.write_manifest([entry | {"version": str(number)} for entry in [metrics, follower]])
        wait_until(lambda: self.running_versions() == [str(number)] * 2, 90)

    def application(self, round):
        """One that this daemon leads and then the other, with documents and a member."""
        number = 2 * round + self.number + 1
        app, ours, theirs = app_id(number), self.daemon, self.peer.daemon
        self.yarn.rm.run(number, self.manager)
        self.manager.run(number, container_id(number))
        self.peer.manager.run(number, container_id(number, sequence=2))
        try:
            wait_until(lambda: all((it.view(app) / "members").exists() for it in (ours, theirs)), 90)
            for count in range(100, 104):
                ours.cli("publish", app, "-", input=(document := service(web=count)))
                wait_until(
                    lambda d=document: is_shown(theirs.view(app) / "service.json", d.decode().__eq__), 90
                )
            # A kill can cut a join off, and `run` then fails.
            member = theirs.command("run", "--app", app, "--component", "db", "--", "cat")
            with subprocess.Popen(member, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as joined:
                wait_until(lambda: joined.poll() or is_shown(ours.view(app) / "components/db", bool), 90)
                self.move_master(number)
                wait_until(lambda: joined.poll() or is_shown(ours.view(app) / "components/db", bool), 90)
            self.done["members"] += joined.returncode == 0
            wait_until(lambda: is_shown(ours.view(app) / "members", lambda table: "db-0" not in table), 90)
        finally:
            for server in (self.yarn.rm, *self.yarn.managers):
                del server.apps[app]
            self.yarn.rm.placed.pop(app, None)
        for gate in self.yarn.gates:
            gate.cookies.clear()
        wait_until(lambda: not any(it.view(app).exists() for it in (ours, theirs)), 90)

    def move_master(self, number):
        app, master, worker = app_id(number), container_id(number, 2), container_id(number, sequence=2)
        self.yarn.rm.placed[app] = [(master, self.peer.manager.id), (container_id(number), self.manager.id)]
        self.yarn.rm.run(number, self.peer.manager, attempt=2)
        self.peer.manager.run(number, master, worker)
        record = self.daemon.dir / "state" / "apps" / f"{app}.json"

        def has_followed(text):
            return json.loads(text)["replica"]["state"]["position"]["term"]["attempt"] == 2

        wait_until(lambda: is_shown(record, has_followed), 90)
        self.daemon.cli("address", "set", app, "db", "db.example:1")
        wait_until(lambda: is_shown(self.peer.daemon.view(app) / "addresses/db", bool), 90)

    def kill(self, _):
        with contextlib.suppress(OSError, KeyError):
            os.kill(self.daemon.pids()[self.rng.choice(["server", "agent"])], signal.SIGKILL)

    def upgrade(self, number):
        # A kill that hits one of the new children makes the daemon go back, as it should.
        outcome = self.daemon.cli(
            "upgrade", "--binary", [BIN.with_name("yarn-sysfs-other"), BIN][number % 2], check=False
        )
        assert outcome.returncode == 0 or "signal 9" in outcome.stderr, outcome.stderr

    def sample(self, _):
        with contextlib.suppress(OSError):
            self.samples.append(holdings(self.daemon))

    def repeat(self, action, pause, is_over):
        for number in itertools.takewhile(lambda _: not is_over.wait(pause), itertools.count()):
            try:
                getattr(self, action)(number)
                self.done[action] += 1
            except AssertionError as fault:
                self.done[f"{action} failed: {str(fault)[-200:]}"] += 1

    def levels(self, quarter):
        size = len(self.samples) // 4
        samples = self.samples[quarter * size : (quarter + 1) * size]
        medians = {key: statistics.median(sample[key] for sample in samples) for key in SLACK}
        # Applications come and go with 15 inodes each, and a new agent has a burst of threads.
        # So for those, only the floor shows a leak.
        return medians | {key: min(sample[key] for sample in samples) for key in ["inodes", "threads"]}

    def end(self):
        self.write_manifest([])
        wait_until(lambda: self.running_versions() == [])


@pytest.fixture
def yarn(scratch):
    with contextlib.ExitStack() as cleanup:
        yield KerberizedYarn(scratch, cleanup)


@pytest.mark.long
@pytest.mark.timeout(SECONDS + 600)
def test_nothing_grows(make_daemon, yarn):
    # A restart would hide a leak in a process, so a second daemon has the same work and no restarts.
    restarted, calm = (Soak(make_daemon, yarn, number) for number in range(2))
    restarted.peer, calm.peer = calm, restarted
    work = {"container": 0.5, "reload": 5, "application": 1, "sample": SECONDS / SAMPLES}
    plans, is_over = {restarted: work | {"kill": 3, "upgrade": 20}, calm: work}, threading.Event()
    with contextlib.ExitStack() as stack:
        reports = [stack.enter_context(under_load(soak.daemon, "--pause", 30_000)) for soak in plans]
        for soak in plans:
            stack.callback(soak.end)
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(10))
        stack.callback(is_over.set)
        jobs = [
            pool.submit(soak.repeat, *job, is_over) for soak, plan in plans.items() for job in plan.items()
        ]
        assert [job.result() for job in concurrent.futures.wait(jobs, SECONDS, "FIRST_EXCEPTION").done] == []
    for soak in plans:
        print(soak.done, *(soak.levels(quarter) for quarter in range(4)), sep="\n")
    logins = sum(len(gate.logins) for gate in yarn.gates)
    print(f"{logins} logins with Kerberos")
    assert logins > calm.done["application"]
    for (soak, plan), report in zip(plans.items(), reports, strict=True):
        assert report["faults"] == {} and set(soak.done) == {*plan, "members"}
        assert soak.done["members"] > 0.9 * soak.done["application"]
        early, late = soak.levels(1), soak.levels(3)
        assert {key: late[key] - early[key] for key in SLACK if late[key] > early[key] + SLACK[key]} == {}
    assert [process["restarts"] for process in calm.daemon.status()["processes"]] == [0, 0, 0]
