"""The manual's commands, as written. The comment above each block names the test that runs it."""

import json
import os
import re

import pytest

from rigs import BIN, ROOT, released_binary, run
from rigs.containers import show
from rigs.manual import first_block
from rigs.members import environment, recipe
from rigs.operating import assert_shows, blocks


def typed(commands):
    """Runs them as a terminal would, going on after a failure, on a machine that has no daemon."""
    fresh = 'mount -t tmpfs none /run; exec bash -c "$0"'
    return run("unshare", "--mount", "sh", "-ec", fresh, commands, cwd=ROOT, timeout=280).stdout


def test_the_readmes_demo_shows_a_member_go(scratch):
    (commands, shown), _ = blocks("README.md")
    # The program is built. Building it alone would take minutes, and replace it under the other tests.
    (scratch / "cargo").symlink_to("/bin/true")
    printed, shown = typed(f"PATH={scratch}:$PATH; {commands}").splitlines(), shown.splitlines()
    # The three workers report in any order.
    assert sorted(printed[:3]) + printed[3:] == shown


# Its commands rely on `sleep`, which a loaded machine can outlast.
@pytest.mark.long
def test_the_examples_page_works_as_written(scratch):
    [(commands, shown)] = blocks("examples/README.md")
    assert "/tmp/peers-demo" in commands and "left" in shown
    assert_shows(typed(commands.replace("/tmp/peers-demo", str(scratch / "demo"))), shown)


def test_a_document_is_published_and_read(daemon):
    [(commands, shown)] = blocks("docs/concepts.md")
    assert run("sh", "-ec", commands, cwd=ROOT, env=environment(daemon)).stdout.endswith(shown)


def test_a_container_is_run_changed_and_stopped(daemon, scratch):
    said = run("sh", "-ec", recipe("Containers"), cwd=scratch, env=environment(daemon)).stdout
    assert re.search(rf"memory_bytes +{1 << 30}\n", said) and show(daemon, "job")["exit_code"] == 143


def test_curl_publishes_through_the_socket(daemon):
    run("sh", "-ec", recipe("API").replace("/run/yarn-sysfs", str(daemon.dir)), cwd=ROOT)
    assert (daemon.view("shop") / "service.json").read_text() == (ROOT / "examples/service.json").read_text()


def test_the_first_manifest_is_accepted():
    said = run(BIN, "aux", "check", "-", input=first_block("json", "Auxiliary services")).stdout
    assert "metrics" in said and "files" in said


def on_a_node(fleet, commands, ssh="", binary=BIN):
    """Runs them with the first node's settings. `ssh` is the script that stands in for that program."""
    programs = fleet.scratch / "bin"
    programs.mkdir()
    (programs / "yarn-sysfs").symlink_to(binary)
    (programs / "ssh").write_text(f"#!/bin/sh\n{ssh}\n")
    (programs / "ssh").chmod(0o755)
    env = {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "HOME": str(fleet.scratch),
        "YARN_SYSFS_CONFIG": str(fleet.nodes[0].daemon.config_file),
        "YARN_SYSFS_HADOOP_CONF": str(fleet.conf),
    }
    # The stand-in nodes need no time to settle.
    commands = commands.replace("cluster roll", "cluster roll --settle 0")
    return run("sh", "-ec", commands, cwd=fleet.scratch, env=env).stdout


def test_a_saved_token_opens_the_api_and_the_cluster_commands(fleet):
    node = fleet.add()
    commands = recipe("Keys and tokens").replace("/etc/yarn-sysfs/token", str(fleet.keys))
    commands = commands.replace("/etc/hadoop/conf", str(fleet.conf)).replace("localhost", node.host)
    status, end = json.JSONDecoder().raw_decode(said := on_a_node(fleet, commands))
    assert status["node"]["host"] == node.host and "1 of 1 answered" in said[end:]


def test_a_roll_takes_every_node(fleet):
    hosts = [fleet.add().host for _ in range(2)]
    on_a_node(fleet, recipe("Roll a cluster"), ssh='echo "$1 $3" >> ran')
    ran = (fleet.scratch / "ran").read_text().splitlines()
    assert ran == [f"{host} {program}" for program in ["apt-get", "systemctl"] for host in hosts]


def test_the_changelogs_roll_upgrades_the_last_release(fleet):
    old = released_binary()
    nodes = [fleet.add(old) for _ in range(2)]
    for node in nodes:
        (fleet.scratch / f"dir-of-{node.host}").write_text(str(node.daemon.dir))
    on_a_node(fleet, recipe("Upgrading"), ssh=f'exec {BIN} --dir "$(cat "dir-of-$1")" upgrade', binary=old)
    release = run(BIN, "--version").stdout.split()[-1]
    assert [node.daemon.api("GET", "/handshake").body["release"] for node in nodes] == [release] * 2
    assert "2 of 2 answered" in fleet.cli("status").stdout
