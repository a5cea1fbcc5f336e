"""Upgrades, failures and drains of real service processes."""

import base64
import collections
import contextlib
import io
import os
import pwd
import random
import signal
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from rigs import fake_yarn, is_alive, scan, setuid
from rigs.aux_services import Node, ask, free_port, program, prometheus, server
from rigs.containers import require_v1
from rigs.operating import findings, silent_yarn

APP = "application_1700000000000_0001"
STARTED, ENDED = "application_started", "application_ended"


def tar_with(path, name, content):
    with tarfile.open(path, "w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))


def files(**types):
    return {"files": [{"src_file": name, "type": kind, "dest_file": "x"} for name, kind in types.items()]}


def test_the_same_version_is_left_alone_with_a_warning(node):
    node.write(program("a"))
    pid = node.wait("a")["pid"]
    node.write(program("a", configuration={"properties": {"k": "v"}}))
    node.wait("a", pid=pid, warning="properties changed")
    node.write(program("a"))
    node.until(lambda: "warning" not in node.service("a"))


def test_a_port_in_use_fails_that_service_alone_until_it_is_free(node):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        node.write(server("shuffle", "1", port), program("b"))
        node.wait("shuffle", "failed", error=f"port {port} is already in use")
        node.wait("b")
    node.wait("shuffle")

    with socket.create_connection(("127.0.0.1", port)) as client:
        assert client.recv(9) == b"1"
        node.write(server("shuffle", "2", port), program("b"))
        node.wait("shuffle", version="2")
        assert ask(port) == "2"


def test_a_broken_version_leaves_the_old_one_serving(make_node):
    node, port = make_node('start_timeout = "4s"'), free_port()
    etc = node.manifest.parent
    node.write(server("a", "1", port))
    pid = node.wait("a")["pid"]

    tar_with(etc / "escapes", "../../planted", b"x")
    (etc / "open").touch()
    (etc / "open").chmod(0o666)
    for name, kind, cause in [
        ("absent", "STATIC", "missing"),
        ("escapes", "ARCHIVE", "leads outside"),
        ("open", "STATIC", "not trusted"),
    ]:
        node.write(program("a", "2", configuration=files(**{name: kind})))
        node.wait("a", version="1", pid=pid, error=cause)
    assert not scan(lambda: list(node.services_dir.rglob("planted")))

    for command, cause in [
        ("exit 3", "code 3"),
        ('echo no licence > "$AUX_SERVICE_ERROR_FILE"; exit 1', "no licence"),
        ("sleep 3600", "more than 4s"),
    ]:
        node.write(program("a", "2", command))
        back = node.wait("a", version="1", error=cause)
        assert ask(port) == "1"

    # Neither a restart nor another edit makes it interrupt the old version again.
    node.daemon.stop()
    node.daemon.start()
    node.write(program("a", "2", command), program("b"))
    node.wait("b")
    assert node.service("a") == back


def test_each_version_has_its_own_files_and_all_share_recovery(node):
    etc, home = node.manifest.parent, node.services_dir / "a"
    read = 'cd "$AUX_SERVICE_FILES"; cat pack/dir/f "it\'s \\$HOME" >> "$AUX_SERVICE_RECOVERY_DIR/seen"'
    for version in "12":
        tar_with(etc / "pack", "dir/f", version.encode())
        (etc / "it's $HOME").write_text("s")
        node.write(
            program("a", version, read, configuration=files(**{"pack": "ARCHIVE", "it's $HOME": "STATIC"}))
        )
        node.wait("a", version=version)
    assert (home / "recovery" / "seen").read_text() == "1s2s"
    node.until(lambda: [path.read_text() for path in home.glob("files-*/pack/dir/f")] == ["2"])


def test_an_unwritable_recovery_directory_fails_that_service_alone(node):
    recovery = node.services_dir / "a" / "recovery"
    recovery.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "tmpfs", recovery], check=True)
    try:
        node.write(program("a"), program("b"))
        assert "Read-only" in node.wait("a", "failed", error=str(recovery))["error"]
        node.wait("b")
    finally:
        subprocess.run(["umount", recovery], check=True)
    node.wait("a")


def test_a_service_has_a_user_limits_and_a_bounded_log(make_node):
    node = make_node('user = "nobody"\nmax_log_size = "64k"')
    hog = program("hog", command="exec tail /dev/zero", limits={"memory": "32m"})
    node.write(program("a", command="seq 300000; echo last words"), hog)
    pid = node.wait("a")["pid"]
    assert Path(f"/proc/{pid}").stat().st_uid == pwd.getpwnam("nobody").pw_uid
    home = node.services_dir / "a"
    node.until(lambda: any(b"last words" in log.read_bytes() for log in home.glob("service.log*")))
    assert sum(log.stat().st_size for log in home.glob("service.log*")) <= 3 * 65536
    node.wait("hog", "failed", error="out of memory")


def test_an_unprivileged_daemon_runs_services_as_itself_under_limits(make_daemon):
    require_v1()
    with setuid.installed() as site:
        node = Node(site.home, make_daemon, binary=site.binary, prefix=setuid.as_user("ys-daemon"))
        with contextlib.closing(node):
            hog = program("hog", command="exec tail /dev/zero", limits={"memory": "32m"})
            node.write(program("a"), hog)
            assert Path(f"/proc/{node.wait('a')['pid']}").stat().st_uid == setuid.USERS["ys-daemon"]
            node.wait("hog", "failed", error="out of memory")

            node.wait("a", warning="the daemon's own user")
            assert "aux_services.user" in str(findings(node.daemon.command("doctor"))["services"])
            node.daemon.config_file.write_text('[aux_services]\nuser = "ys-daemon"')
            node.daemon.cli("upgrade")
            node.until(lambda: "warning" not in node.wait("a"))


def test_services_never_run_as_root(make_node):
    node = make_node('user = "root"')
    node.write(program("a"))
    node.wait("a", "failed", error="may not run as root")


def test_a_service_that_dies_comes_back_and_hears_what_runs(node):
    node.daemon.cli("app", "add", "early")
    node.write(program("a"))
    pid = node.wait("a")["pid"]
    node.daemon.cli("run", "--app", "early", "--id", "brief", "--", "true")
    node.until(lambda: len(node.events("a")) == 3)
    assert [event["event"] for event in node.events("a")] == [STARTED, "container_started", "container_ended"]
    os.kill(pid, signal.SIGKILL)
    assert node.wait("a", restarts=1)["pid"] != pid
    assert node.heard("a") == [(STARTED, "early")]


@pytest.mark.parametrize("how", ["agent killed", "upgrade", "all killed"])
def test_a_service_runs_on_while_the_daemon_is_replaced(node, how):
    port = free_port()
    node.write(server("a", "1", port))
    before = node.wait("a")
    node.manifest.unlink()
    if how == "agent killed":
        node.daemon.kill("agent")
    elif how == "upgrade":
        node.daemon.cli("upgrade")
    else:
        node.daemon.kill_all()
        assert ask(port) == "1"
        node.daemon.start()
    node.daemon.cli("app", "add", "later")
    node.until(lambda: node.heard("a") == [(STARTED, "later")])
    assert node.wait("a") == before and ask(port) == "1"
    os.kill(before["pid"], signal.SIGKILL)
    node.wait("a", restarts=1)


@pytest.mark.parametrize("rounds", [15, pytest.param(300, marks=pytest.mark.long)])
def test_a_crash_in_the_middle_of_an_upgrade_leaves_one_run_of_the_new_version(node, rounds):
    pause = random.Random(1)
    note_pid = 'echo $$ >> "$AUX_SERVICE_RECOVERY_DIR/pids"'
    for version in map(str, range(rounds)):
        node.write(program("a", version, note_pid))
        time.sleep(pause.uniform(0.01, 0.15))
        node.daemon.kill("agent")
        # Until the new agent answers this, the view still has the dead agent's status.
        node.daemon.cli("aux", "list")
        pid = node.wait("a", version=version)["pid"]
        started = map(int, (node.services_dir / "a" / "recovery" / "pids").read_text().split())
        assert list(filter(is_alive, started)) == [pid]


def test_a_removed_service_drains(node):
    node.daemon.cli("app", "add", "old")
    node.write(program("a"))
    pid = node.wait("a")["pid"]
    node.write(program("witness"))
    node.wait("a", "draining", draining_apps=1)
    node.wait("witness")
    node.daemon.cli("app", "add", "new")
    node.until(lambda: (STARTED, "new") in node.heard("witness"))
    assert node.heard("a") == [(STARTED, "old")]

    node.write({"nmae": "witness"})
    node.wait("a", "draining", warning='no "name"')

    node.write(program("a"))
    node.wait("a", pid=pid)
    assert node.heard("a") == [(STARTED, "old"), (STARTED, "new")]

    node.write()
    node.wait("a", "draining", draining_apps=2)
    node.daemon.stop()
    node.daemon.start()
    node.daemon.cli("app", "add", "newer")
    node.daemon.cli("app", "remove", "old")
    node.wait("a", "draining", draining_apps=1, pid=pid)
    node.daemon.cli("app", "remove", "new")
    node.wait_gone("a")
    assert not is_alive(pid) and not (node.services_dir / "a").exists()


def test_an_application_whose_stop_event_was_lost_ends_when_the_node_manager_says_so(make_node, scratch):
    with contextlib.closing(fake_yarn.NodeManager("127.0.0.1")) as node_manager:
        for number, state in enumerate(["RUNNING", "FINISHED", "APPLICATION_RESOURCES_CLEANINGUP"]):
            node_manager.run(number + 1)
            node_manager.apps[fake_yarn.app_id(number + 1)]["state"] = state
        keys = {
            "yarn.nodemanager.webapp.address": node_manager.address,
            "yarn.nodemanager.aux-services.manifest.enabled": "true",
        }
        node = make_node(args=["--hadoop-conf", silent_yarn(scratch, keys)], poll="200ms")
        node.write(program("a"))
        node.wait("a")
        live, *over = node_manager.apps
        node.relay(*({"event": STARTED, "app": app, "user": "amy", "service": "a"} for app in [live, *over]))
        node.until(lambda: all((ENDED, app) in node.heard("a") for app in over))
        assert (ENDED, live) not in node.heard("a")


def test_the_configs_variables_reach_a_service_as_written(make_node):
    node = make_node('env.SEPARATOR = " , "')
    node.write(program("a", command='printf %s "$SEPARATOR" > "$AUX_SERVICE_RECOVERY_DIR/seen"'))
    node.wait("a")
    assert scan(lambda: [path.read_text() for path in node.services_dir.rglob("seen")]) == [" , "]


def test_a_drain_ends_at_its_timeout_even_if_sigterm_is_ignored(make_node):
    node = make_node('drain_timeout = "500ms"\nstop_timeout = "200ms"')
    node.daemon.cli("app", "add", "stays")
    node.write(program("a", command="trap '' TERM"))
    pid = node.wait("a")["pid"]
    node.write()
    node.wait_gone("a")
    assert not is_alive(pid)


def test_service_data_reaches_its_service_and_nothing_else(node):
    secret = base64.b64encode(b"the job's token").decode()
    node.write(program("named", applications="named"), program("other"))
    pid = node.wait("named")["pid"]
    node.wait("other")
    node.daemon.cli("app", "add", "unrelated")
    event = {"event": STARTED, "app": APP, "user": "ann", "data": secret}
    good, bad = node.relay(event | {"service": "named"}, event | {"event": secret})
    assert good == "ok" and bad.startswith("refused")
    assert node.events("named") == [event] and (STARTED, APP) in node.heard("other")

    node.daemon.stop()
    os.kill(pid, signal.SIGKILL)
    assert node.relay(event)[0].startswith("retry")
    node.daemon.start()
    node.wait("named", restarts=1)
    assert node.events("named") == [event]

    def holds_secret(path):
        return path.is_file() and secret.encode() in path.read_bytes()

    holders = scan(lambda: list(filter(holds_secret, (node.root / "d").rglob("*"))))
    journal = node.services_dir / "named" / "events" / "events.jsonl"
    assert [path for path in holders if node.root / "d" / "state" not in path.parents] == [journal]
    assert journal.stat().st_mode & 0o077 == 0 and secret not in node.daemon.log() + bad

    node.write()
    node.wait("named", "draining", draining_apps=1)
    assert node.relay({"event": ENDED, "app": APP}) == ["ok"]
    node.wait_gone("named")


def test_an_in_process_service_gets_its_port_back_while_programs_are_launched(node):
    # A child holds the agent's sockets until its exec ends. That takes longer if the agent always runs first.
    agent = node.daemon.pids()["agent"]
    os.sched_setaffinity(agent, {min(os.sched_getaffinity(0))})
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(agent, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(16)]
        ports = [listener.getsockname()[1] for listener in listeners]
    for version in map(str, range(100)):
        programs = [program(f"p{version}_{number}") for number in range(4)]
        node.write(*programs, *(prometheus(f"m{port}", version, port) for port in ports))
        time.sleep(random.uniform(0.03, 0.1))
    assert "already in use" not in node.daemon.log()
    for port in ports:
        node.wait(f"m{port}", version=version)


def test_a_hundred_reloads_leak_nothing(node):
    port, started = free_port(), []
    tar_with(node.manifest.parent / "pack", "f", b"x")
    pids_file = node.services_dir / "a" / "recovery" / "pids"
    leaves_a_child = 'sleep 3600 & echo $$ $! $PPID >> "$AUX_SERVICE_RECOVERY_DIR/pids"'

    def reload(number):
        version, is_broken = str(number), number % 10 == 5
        command = leaves_a_child + ("; exit 1" if is_broken else "")
        entry = program("a", version, command, configuration=files(pack="ARCHIVE"), limits={"pids": 50})
        node.write(entry, prometheus("metrics", version, port), program(f"brief_{number}"))
        node.wait("a", **({"error": f"version {version} "} if is_broken else {"version": version}))
        node.wait("metrics", version=version)
        started.append(node.wait(f"brief_{number}")["pid"])
        node.wait_gone(f"brief_{number - 1}")

    def is_service_process(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return os.readlink(f"/proc/{pid}/ns/net") == os.readlink("/proc/self/ns/net")
        # A zombie has no namespace, and counts.
        return Path(f"/proc/{pid}").exists()

    def holdings():
        pids = [*started, *map(int, pids_file.read_text().split())]
        cgroups = Path(f"/proc/{node.service('a')['pid']}/cgroup").read_text()
        (own,) = (line.split(":")[2] for line in cgroups.splitlines() if ":pids:" in line) or [None]
        return {
            "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in node.daemon.pids().values()),
            # A pid may have gone to another program's process by now.
            "processes": sum(is_service_process(pid) for pid in pids),
            "service files": len(list(node.services_dir.rglob("*"))),
            "records": len(list((node.root / "d" / "state").glob("aux-*/*"))),
            "cgroups": sum(path.is_dir() for path in Path(f"/sys/fs/cgroup/pids{own}").parent.iterdir()),
        }

    # One look could come before a descriptor or a record that is still on its way.
    early = collections.Counter()
    for number in range(100):
        reload(number)
        if number < 10:
            early |= collections.Counter(scan(holdings))

    def is_flat():
        growth = collections.Counter(scan(holdings)) - early
        if growth:
            print("more than at the start:", dict(growth))
        return not growth

    node.until(is_flat)
