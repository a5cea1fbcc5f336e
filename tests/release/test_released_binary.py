"""Today's binary beside the last release's real one, which tests/build-released makes from git's history."""

import json
import os
import shutil

import pytest

from rigs import BIN, is_alive, released_binary, run, setuid, wait_until
from rigs.aux_services import ask, free_port, server
from rigs.containers import VIEW, made_for, require_v1, running, show
from rigs.documents import service
from rigs.inotify import Watch
from rigs.load import under_load

# Prints each version of the document that it finds, and whatever goes wrong.
READER = f"""
trap 'exit 7' TERM
while :; do
    now=$(cat {VIEW}/service.json) || echo failed
    [ "$now" = "$last" ] || echo "$now"
    last=$now
    sleep 0.02
done
"""


@pytest.fixture
def released():
    require_v1()
    return released_binary()


def move_to(daemon, binary):
    """Upgrades with the command of the binary that it moves to, as installing a package does."""
    daemon.binary = binary
    daemon.cli("upgrade")
    assert {os.readlink(f"/proc/{pid}/exe") for pid in daemon.pids().values()} == {str(binary.resolve())}


def document(version):
    return json.dumps({"name": "shop", "version": str(version)})


def test_an_upgrade_from_the_release_and_back_disturbs_nothing(released, make_node, scratch):
    node, port, log = make_node(binary=released), free_port(), scratch / "reader.log"
    daemon = node.daemon
    node.write(server("echo", "1", port))
    service_before = node.wait("echo")
    daemon.publish("shop", document(0).encode())
    daemon.cli("address", "set", "shop", "am", "master.example:8030")
    address = (daemon.view("shop") / "addresses.json").read_bytes()
    flags = ["--app", "shop", "--memory", "64M", "--pids", "20", "--log", log]

    with (
        running(daemon, "reader", *flags, command=["sh", "-c", READER]) as reader,
        (daemon.view("shop") / "service.json").open() as held,
        Watch(daemon.view("shop")) as watch,
        under_load(daemon, "--pause", 2000) as report,
    ):
        cgroups = made_for(reader["pid"])
        wait_until(lambda: log.read_text())
        for version, binary in enumerate([BIN, released, BIN], start=1):
            # One release starts this container, and the other must end it and clean up.
            with running(daemon, f"job-{version}", "--app", "shop", "--cpus", "0.5") as job:
                job_cgroups = made_for(job["pid"])
                move_to(daemon, binary)
                assert show(daemon, job["id"])["state"] == "running"
            wait_until(lambda left=job_cgroups: not any(cgroup.exists() for cgroup in left))
            assert job_cgroups and not is_alive(job["pid"])

            daemon.cli("publish", "shop", "-", input=document(version))
            assert ("close_write", "service.json") in watch.events()
            wait_until(lambda version=version: document(version) in log.read_text())
            assert (daemon.view("shop") / "addresses.json").read_bytes() == address

            now = show(daemon, "reader")
            assert (now["state"], now["pid"]) == ("running", reader["pid"])
            assert now["effective"].items() >= reader["effective"].items()
            assert made_for(reader["pid"]) == cgroups
            node.wait("echo", pid=service_before["pid"], restarts=0)
            assert ask(port) == "1"
            assert daemon.status()["problems"] == []

        assert held.read() == document(0)
        assert log.read_text().splitlines() == [document(version) for version in range(4)]
        daemon.cli("container", "stop", "reader")
        assert show(daemon, "reader")["exit_code"] == 7
    assert report["faults"] == {}
    node.write(server("echo", "2", port))
    node.wait("echo", version="2")


@pytest.mark.parametrize("newer", ["daemon", "command"])
def test_the_commands_of_one_release_drive_the_daemon_of_the_other(released, make_daemon, newer):
    daemon = make_daemon(binary=BIN if newer == "daemon" else released)
    daemon.binary = released if newer == "daemon" else BIN
    daemon.cli("publish", "shop", "-", input=service(1))
    read = daemon.cli("run", "--app", "shop", "--memory", "64M", "cat", f"{VIEW}/service.json")
    assert read.stdout == service(1).decode()
    assert [app["id"] for app in json.loads(daemon.cli("status", "--json").stdout)["apps"]] == ["shop"]
    assert json.loads(daemon.cli("drain", "--json").stdout)["empty"]
    assert daemon.cli("run", "--no-view", "true", check=False).returncode != 0
    daemon.cli("undrain")
    daemon.cli("run", "--no-view", "true")


def test_the_released_daemon_works_with_todays_executor(released, make_daemon):
    """A package replaces the executor before the daemon upgrades, and the upgrade may fail."""
    with setuid.installed() as site:
        old = shutil.copy(released, site.binary.with_name("yarn-sysfs-released"))
        daemon = make_daemon(dir=site.home / "node", binary=old, prefix=setuid.as_user("ys-daemon"))
        try:
            flags = ["--user", "ys-alice", "--memory", "64M", "--service", site.root / "shop.json"]
            script = f"id -un; cat {VIEW}/service.json"
            (site.root / "shop.json").write_text(document(1))
            done = run(*setuid.as_user("ys-daemon"), *daemon.command("run", *flags, "sh", "-c", script))
            assert done.stdout == f"ys-alice\n{document(1)}"
        finally:
            daemon.stop()


def test_a_table_that_is_stored_in_parts_outlasts_a_crash_and_a_return_to_the_release(released, daemon):
    def join(numbers):
        for number in numbers:
            body = {"component": "web", "container": f"c{number}", "pid": os.getpid(), "ip": "192.0.2.1"}
            assert daemon.api("POST", "/v1/apps/shop/members", body).status == 200

    def indexes():
        return [int(line.split()[1]) for line in (daemon.view("shop") / "members").read_text().splitlines()]

    daemon.cli("app", "add", "shop")
    join(range(135))
    assert (daemon.dir / "state" / "table-changes" / "shop.json").exists()
    daemon.cli("address", "set", "shop", "am", "master.example:8030")
    daemon.kill_all()
    daemon.start()
    assert indexes() == list(range(135))
    assert (daemon.view("shop") / "addresses/am").read_text() == "master.example:8030\n"
    join(range(135, 140))
    for count, binary in [(141, released), (142, BIN)]:
        move_to(daemon, binary)
        join([count - 1])
        assert indexes() == list(range(count))
