"""The live /etc/hosts only adds names."""

import contextlib
import json
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rigs import run, wait_until
from rigs.containers import running
from rigs.docker import IMAGE, running_engine

SHOP = ["--app", "shop"]
GETHOSTBYNAME, GETHOSTBYNAME_V6, GETAI = 4, 5, 14


@pytest.fixture
def hosts(scratch):
    """Stands in for the host's file. It has a byte that is not UTF-8, and no last newline."""
    file = scratch / "hosts"
    file.write_bytes(b"127.0.0.1 localhost # caf\xe9\n198.51.100.1 namenode")
    run("mount", "--bind", file, "/etc/hosts")
    yield file
    run("umount", "--lazy", "/etc/hosts")


def address_in(pid, name):
    found = run("nsenter", "-m", "-t", pid, "getent", "hosts", name, check=False).stdout.split()
    return found[0] if found else None


def member(daemon, component, ip):
    return running(daemon, component, *SHOP, "--component", component, "--ip", ip)


def test_the_hosts_names_stay_and_both_they_and_the_members_stay_current(daemon, hosts):
    with member(daemon, "db", "192.0.2.1"), running(daemon, "job", *SHOP, "--etc-hosts") as job:
        pid = job["pid"]
        assert [address_in(pid, "namenode"), address_in(pid, "db-0")] == ["198.51.100.1", "192.0.2.1"]
        daemon.kill("agent")
        with member(daemon, "web", "192.0.2.2"):
            wait_until(lambda: address_in(pid, "web-0") == "192.0.2.2")
        wait_until(lambda: address_in(pid, "web-0") is None)
        assert address_in(pid, "namenode") == "198.51.100.1"
        hosts.write_text("198.51.100.2 namenode\n")
        wait_until(lambda: address_in(pid, "namenode") == "198.51.100.2")
        assert address_in(pid, "db-0") == "192.0.2.1"


def test_a_container_in_a_container_lists_each_name_once(daemon, hosts):
    with member(daemon, "db", "192.0.2.1"):
        inner = daemon.command("run", "--etc-hosts", "cat", "/etc/hosts")
        text = daemon.cli("run", *SHOP, "--etc-hosts", "--", *inner).stdout
    assert (text.count("198.51.100.1"), text.count("192.0.2.1")) == (1, 1)


def test_a_file_that_is_too_large_is_named(daemon, hosts):
    hosts.write_text("198.51.100.1 namenode\n" * 50_000)
    done = daemon.cli("run", *SHOP, "--etc-hosts", "true", check=False)
    assert done.returncode == 125 and "/etc/hosts: it is larger than" in done.stderr


def test_each_containers_copy_of_the_members_counts_against_the_limit_until_it_ends(make_daemon, hosts):
    daemon = make_daemon('[limits]\ntotal_derived_size = "1MiB"')
    instances = [
        {"component_instance_name": f"w-{n}", "hostname": "h" * 60, "ip": "192.0.2.1"} for n in range(2000)
    ]
    daemon.publish("shop", {"components": [{"name": "w", "containers": instances}]})
    with contextlib.ExitStack() as started:
        for n in range(8):
            if (done := daemon.cli("run", *SHOP, "--etc-hosts", "true", check=False)).returncode:
                break
            started.enter_context(running(daemon, f"c{n}", *SHOP, "--etc-hosts"))
        assert n > 0 and "total_derived_size" in done.stderr
    daemon.cli("run", *SHOP, "--etc-hosts", "true")


@contextlib.contextmanager
def nscd_that_knows_no_name():
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as link:
                    _, kind = struct.unpack_from("ii", link.recv(1024))
                    if kind == GETAI:
                        link.sendall(struct.pack("ii12xi", 2, 0, 1))
                    elif kind in (GETHOSTBYNAME, GETHOSTBYNAME_V6):
                        link.sendall(struct.pack("ii20xi", 2, 0, 1))

    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    try:
        Path("/run/nscd").mkdir()
        with socket.create_server("/run/nscd/socket", family=socket.AF_UNIX) as listener:
            threading.Thread(target=serve, daemon=True).start()
            yield
            listener.shutdown(socket.SHUT_RDWR)
    finally:
        subprocess.run(["umount", "--lazy", "/run"], check=True)


def test_members_resolve_behind_nscd(daemon, hosts):
    look_up = [sys.executable, "-c", "import socket, sys; print(socket.gethostbyname(sys.argv[1]))"]
    with member(daemon, "db", "192.0.2.1"), nscd_that_knows_no_name():
        assert run(*look_up, "namenode", check=False).returncode != 0, "the C library asks nscd"
        assert daemon.cli("run", *SHOP, "--etc-hosts", "--", *look_up, "db-0").stdout == "192.0.2.1\n"


@pytest.mark.docker
def test_dockers_own_names_stay_and_stay_current(daemon, scratch):
    daemon.cli("docker-setup", "--engine-config", scratch / "engine.json")
    with running_engine(json.loads((scratch / "engine.json").read_text())) as engine:
        flags = ["--runtime=yarn-sysfs", "--env=YARN_SYSFS_APP=shop", "--env=YARN_SYSFS_ETC_HOSTS=true"]
        script = "cat /etc/hosts > /tmp/first; exec sleep 600"
        engine.run("-d", "--name=web", "--add-host=added:198.51.100.1", *flags, IMAGE, "sh", "-c", script)

        def has(text, file="/etc/hosts"):
            return text in engine.docker("exec", "web", "cat", file, check=False).stdout

        wait_until(lambda: has("198.51.100.1\tadded", "/tmp/first"))
        with member(daemon, "db", "192.0.2.1"):
            wait_until(lambda: has("192.0.2.1"))
            with open(engine.docker("inspect", "--format={{.HostsPath}}", "web").stdout.strip(), "a") as file:
                file.write("198.51.100.2 later\n")
            wait_until(lambda: has("later") and has("added") and has("192.0.2.1"))
