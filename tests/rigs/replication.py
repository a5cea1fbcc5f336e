"""What the tests of replication ask of a fleet's nodes."""

import json
import shutil
import subprocess

import pytest

from rigs import content_of, scan, wait_until
from rigs.members import table


@pytest.fixture
def sleeper():
    """Starts processes that can be members."""
    started = []

    def start():
        started.append(subprocess.Popen(["sleep", "3600"]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def start_app(fleet, count, **options):
    """Returns the application, with its master on the first of `count` new nodes, once all follow that."""
    nodes = [fleet.add(**options) for _ in range(count)]
    app = fleet.run(1, nodes[0])
    for node in nodes:
        wait_until(lambda node=node: set_address(node, app, "probe", "h").status == 200)
    assert nodes[0].daemon.api("DELETE", f"/v1/apps/{app}/addresses/probe").status == 204
    wait_for_agreement(nodes, app)
    return app, *nodes


def join(node, app, process, **fields):
    body = {"component": "db", "pid": process.pid, "ip": node.host} | fields
    return node.daemon.api("POST", f"/v1/apps/{app}/members", body)


def set_address(node, app, name, host, query="", **fields):
    return node.daemon.api(
        "PUT", f"/v1/apps/{app}/addresses/{name}?{query}", {"host": host, "port": 1} | fields
    )


def addresses(node, app):
    """Each name with its host, but for the master's."""
    listed = json.loads((node.daemon.view(app) / "addresses.json").read_text())["addresses"]
    return {address["name"]: address["host"] for address in listed if address["name"] != "am"}


def holders(node, app):
    """Each index with its member's address."""
    return {int(row[1]): row[4] for row in table(node.daemon.view(app))}


def sync_state(node, app):
    return json.loads((node.daemon.view(app) / "sync.json").read_text())


def shared_files(node, app):
    names = ["members", "hosts", "addresses.json", "service.json", "sync.json"]
    return scan(lambda: {name: content_of(node.daemon.view(app) / name) for name in names})


def wait_for_agreement(nodes, app, timeout=30):
    def agree():
        first, *others = (shared_files(node, app) for node in nodes)
        return all(files == first for files in others) and "current" in (first["sync.json"] or "")

    wait_until(agree, timeout, pause=0.05)


def lose_disk(node):
    node.daemon.stop()
    shutil.rmtree(node.daemon.dir / "state")
    node.daemon.start()
