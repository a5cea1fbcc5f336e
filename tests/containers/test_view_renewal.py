"""A container that outlives a stop of the whole daemon gets its view back."""

import json
import re
from pathlib import Path

import pytest

from rigs import run, setuid, wait_until
from rigs.containers import VIEW, require_v1, running, show
from rigs.docker import IMAGE, running_engine


def document_in(pid):
    return run("cat", f"/proc/{pid}/root{VIEW}/service.json", check=False).stdout


def view_mounts(pid):
    return Path(f"/proc/{pid}/mountinfo").read_text().count(f" {VIEW} ")


@pytest.mark.parametrize("end", ["stop", "kill_all"])
@pytest.mark.parametrize("propagation", ["shared", "private"])
def test_a_running_container_gets_the_new_mount_and_no_more(scratch, make_daemon, end, propagation):
    home = scratch / "home"
    home.mkdir()
    run("mount", "-t", "tmpfs", f"--make-{propagation}", "tmpfs", home)
    daemon = make_daemon(dir=home / "d")
    daemon.publish("other", {})
    with (
        running(daemon, "job", "--app", "web") as job,
        running(daemon, "plain", "--app", "web", "--no-view") as plain,
    ):
        for version in (1, 2):
            getattr(daemon, end)()
            daemon.start().publish("web", {"version": version})
            wait_until(lambda version=version: document_in(job["pid"]) == f'{{"version": {version}}}')
        root = f"/proc/{job['pid']}/root"
        assert "Read-only" in run("touch", f"{root}{VIEW}/planted", check=False).stderr
        assert not list(Path(f"{root}{daemon.dir}/fs").iterdir())

        daemon.kill("agent")
        daemon.publish("web", {})
        assert (view_mounts(job["pid"]), view_mounts(plain["pid"])) == (3, 0)


def test_an_unprivileged_daemon_does_it_through_the_executor(make_daemon):
    require_v1()
    with setuid.installed() as site:
        daemon = site.make_daemon(make_daemon)
        with running(daemon, "job", "--app", "web", "--user", "ys-alice"):
            daemon.stop()
            daemon.start().publish("web", {})
            wait_until(lambda: document_in(show(daemon, "job")["pid"]) == "{}")
        assert "again" in site.log.read_text()


def names_in(pid):
    """Who the container is, and the members that its /etc/hosts has."""
    root = f"/proc/{pid}/root"
    instance = run("cat", f"{root}{VIEW}/self/instance", check=False).stdout.strip()
    hosts = run("cat", f"{root}/etc/hosts", check=False).stdout
    return instance, re.findall(r"^192\.0\.2\.\d+", hosts, re.MULTILINE)


def check_self_and_hosts_come_back(daemon, pid):
    for end, ip in [(daemon.stop, "192.0.2.2"), (daemon.kill_all, "192.0.2.3")]:
        end()
        daemon.start()
        with running(daemon, "peer", "--app", "shop", "--component", "db", "--ip", ip, "--no-view"):
            wait_until(
                lambda ip=ip: names_in(pid) in [("web-0", ["192.0.2.1", ip]), ("web-0", [ip, "192.0.2.1"])]
            )
    mounts = Path(f"/proc/{pid}/mountinfo").read_text()
    daemon.kill("agent")
    daemon.cli("run", "--app", "shop", "true")
    assert Path(f"/proc/{pid}/mountinfo").read_text() == mounts
    assert not any((daemon.view("shop") / "self").iterdir())


@pytest.mark.parametrize("is_privileged", [True, False])
def test_self_and_etc_hosts_come_back_too(make_daemon, is_privileged):
    require_v1()
    with setuid.installed() as site:
        daemon = make_daemon() if is_privileged else site.make_daemon(make_daemon)
        flags = ["--app", "shop", "--component", "web", "--ip", "192.0.2.1", "--etc-hosts"]
        with running(daemon, "job", *flags, "--user", "ys-alice") as job:
            check_self_and_hosts_come_back(daemon, job["pid"])


@pytest.mark.docker
def test_a_docker_container_of_roots_gets_all_three_back_from_an_unprivileged_daemon(scratch, make_daemon):
    require_v1()
    with setuid.installed() as site:
        site.write_policy(stop_other_runtimes=True)
        daemon = site.make_daemon(make_daemon)
        daemon.cli("docker-setup", "--engine-config", scratch / "engine.json")
        with running_engine(json.loads((scratch / "engine.json").read_text())) as engine:
            settings = ["APP=shop", "COMPONENT=web", "IP=192.0.2.1", "ETC_HOSTS=true"]
            flags = [f"--env=YARN_SYSFS_{setting}" for setting in settings]
            engine.run("-d", "--name=web", "--runtime=yarn-sysfs", *flags, IMAGE, "sleep", "600")
            pid = engine.docker("inspect", "--format={{.State.Pid}}", "web").stdout.strip()
            check_self_and_hosts_come_back(daemon, pid)
