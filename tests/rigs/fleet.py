"""Real daemons under a stand-in YARN, for more nodes and racks than the real cluster has."""

import contextlib
import json
import os
import signal
from types import SimpleNamespace

import pytest

from rigs import BIN, run, wait_until
from rigs.fake_yarn import NodeManager, ResourceManager, app_id, container_id, write_site

PORT = 8051
FIRST_GROUP = 61000


class Fleet:
    def __init__(self, scratch, make_daemon, cleanup):
        self.scratch, self._make_daemon, self._cleanup = scratch, make_daemon, cleanup
        self.rm, self._attempts = ResourceManager(), {}
        cleanup.callback(self.rm.close)
        self.site = {"yarn.resourcemanager.webapp.address": self.rm.address}
        self.conf = write_site(scratch / "conf", self.site)
        self.keys, self.manifest, self.nodes = scratch / "keys", scratch / "aux.json", []
        run(BIN, "token", "create", self.keys)
        self.write()
        cleanup.callback(self._stop_services)

    def add(self, binary=BIN, cluster_config="", poll="50ms", keys=None, **listed):
        host = f"127.0.1.{len(self.nodes) + 1}"
        manager = NodeManager(host)
        self._cleanup.callback(manager.close)
        site = self.site | {"yarn.nodemanager.webapp.address": manager.address}
        config = f'host = "{host}"\n[yarn]\npoll_interval = "{poll}"\ndrain_label = ""\n'
        config += '[aux_services]\ndrain_timeout = 0\nstart_timeout = "20s"\n'
        config += f'[cluster]\ntoken_file = "{keys or self.keys}"\n{cluster_config}'
        flags = ["--hadoop-conf", write_site(self.scratch / host, site), "--listen", f"{host}:{PORT}"]
        # The firewall tells the daemons' connections apart by their groups.
        group = FIRST_GROUP + len(self.nodes)
        prefix = ["setpriv", f"--regid={group}", "--keep-groups"]
        daemon = self._make_daemon(
            config, [*flags, "--manifest", self.manifest], binary=binary, prefix=prefix
        )
        wait_until(lambda: daemon.status()["yarn"]["sources"][0]["ok"])
        node = SimpleNamespace(
            host=host, group=group, manager=manager, daemon=daemon, listed=self.rm.register(host, **listed)
        )
        self.nodes.append(node)
        return node

    def run(self, number, leader):
        """Starts an application on every node, with its master on `leader`. Returns its id."""
        self.rm.run(number, leader.manager)
        self._place(number, leader, attempt=1)
        wait_until(lambda: all(node.daemon.view(app_id(number)).exists() for node in self.nodes))
        return app_id(number)

    def move_master(self, number, leader):
        """Starts the next attempt. The other containers are kept."""
        self._attempts[number] = attempt = self._attempts.get(number, 1) + 1
        self._place(number, leader, attempt)
        self.rm.run(number, leader.manager, attempt)

    def _place(self, number, leader, attempt):
        placed = []
        for sequence, node in enumerate(self.nodes, 2):
            ids = [container_id(number, sequence=sequence)] + [container_id(number, attempt)] * (
                node is leader
            )
            node.manager.run(number, *ids)
            placed += [(id, node.manager.id) for id in ids]
        self.rm.placed[app_id(number)] = placed

    def write(self, *entries):
        draft = self.manifest.with_name("draft")
        draft.write_text(json.dumps({"services": entries}))
        draft.chmod(0o644)
        draft.rename(self.manifest)

    def token(self, *flags):
        return run(BIN, "token", "print", self.keys, *flags).stdout.strip()

    def command(self, words, *arguments, token_file=None):
        """A `cluster` command on a machine that has no daemon."""
        flags = ["--hadoop-conf", self.conf, "--token-file", token_file or self.keys]
        if words in ("roll", "aux list") and "--settle" not in arguments:
            flags += ["--settle", "0"]
        if words == "roll":
            flags += ["--state-file", self.scratch / "roll.json"]
            # A roll that has failed would otherwise outlast its test.
            flags += [] if "--timeout" in arguments else ["--timeout", "20s"]
        return list(
            map(str, [BIN, "--dir", self.scratch / "none", "cluster", *words.split(), *flags, *arguments])
        )

    def cli(self, words, *arguments, token_file=None, **options):
        return run(*self.command(words, *arguments, token_file=token_file), **options)

    def report(self, words, *arguments, code=0, **options):
        done = self.cli(words, "--json", *arguments, check=False, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    def _stop_services(self):
        """They outlive their daemons."""
        self.write()
        for node in self.nodes:
            if node.daemon.process.poll() is None:
                wait_until(lambda node=node: not node.daemon.status()["aux_services"]["services"], 90)


def groups(reported):
    return {group["value"]: group["hosts"] for group in reported}


@contextlib.contextmanager
def frozen(daemon):
    pids = daemon.pids().values()
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture
def fleet(scratch, make_daemon):
    mask = os.umask(0o022)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.umask, mask)
        yield Fleet(scratch, make_daemon, cleanup)
