"""Docker containers as members, with a real engine."""

import json
import os
import re
import shutil
import subprocess

import pytest

from rigs import ROOT, require_programs, run, wait_until
from rigs.containers import VIEW
from rigs.docker import IMAGE, busybox_root, engine_with_wrapper
from rigs.members import program, recipe, states, table, wait_for_states

UNREADY = "RUNNING_BUT_UNREADY"


@pytest.fixture(scope="module")
def module_engine():
    with engine_with_wrapper() as engine:
        yield engine


@pytest.fixture
def engine(module_engine, daemon):
    yield module_engine
    module_engine.remove_containers()


@pytest.fixture
def daemon(module_engine, make_daemon):
    shutil.rmtree(module_engine.dir / "node", ignore_errors=True)
    return make_daemon(dir=module_engine.dir / "node")


def start(engine, app, *variables, network="none", flags=(), script="exec sleep 600"):
    flags = [*flags, *(f"--env=YARN_SYSFS_{variable}" for variable in [f"APP={app}", *variables])]
    flags += ["--detach", "--runtime=yarn-sysfs", "--read-only", f"--network={network}", "--pull=never"]
    return engine.docker("run", *flags, IMAGE, "sh", "-c", script).stdout.strip()


def index_of(engine, container):
    return int(engine.docker("exec", container, "sh", "-c", "echo $YARN_SYSFS_INDEX").stdout)


def wait_for_member(view, ip, state):
    wait_until(lambda: [row[4:6] for row in table(view)] == [[ip, state]])


def test_a_busybox_container_is_a_member_and_has_the_commands(engine, daemon):
    view = daemon.view("shop")
    member = start(engine, "shop", "COMPONENT=web", "PORTS=http=80, admin=81", "UNREADY=true", "IP=192.0.2.1")
    assert table(view) == [["web", "0", "web-0", "web-0", "192.0.2.1", UNREADY, "admin=81,http=80"]]
    daemon.kill("agent")
    script = f"""echo $YARN_SYSFS_INSTANCE; cat {VIEW}/self/instance; yarn-sysfs ready
        yarn-sysfs address set shop leader web-0:80 --ephemeral; yarn-sysfs address get leader
        yarn-sysfs join --component sidecar -- yarn-sysfs wait --component sidecar
        echo '{{{{ me.ports.http }}}}' | yarn-sysfs render /dev/stdin"""
    said = engine.docker("exec", member, "sh", "-ec", script).stdout.split()
    assert said == ["web-0", "web-0", "web-0:80", "sidecar-0", "80"]
    wait_for_states(view, {"web-0": "READY"})
    engine.docker("restart", "--time=0", member)
    wait_for_states(view, {"web-0": UNREADY})
    assert not (view / "addresses/leader").exists()
    engine.docker("kill", member)
    wait_for_states(view, {})


def test_root_in_a_container_changes_no_other_member_or_application(engine, daemon):
    mine, _, _ = (start(engine, app, "COMPONENT=web", "IP=192.0.2.1") for app in ["shop", "shop", "bank"])
    for command in [
        "address set bank am evil:1",
        "join --app bank --component web -- true",
        "unready --app bank --instance web-0",
        "unready --instance web-1",
    ]:
        refused = engine.docker("exec", mine, "yarn-sysfs", *command.split(), check=False)
        assert refused.returncode == 1 and refused.stderr.startswith("yarn-sysfs: "), command
    assert states(daemon.view("shop")) == {"web-0": "READY", "web-1": "READY"}
    assert states(daemon.view("bank")) == {"web-0": "READY"}
    assert not list((daemon.view("bank") / "addresses").iterdir())


def test_a_member_that_cannot_start_leaves_nothing(engine, daemon):
    flags = ["--runtime=yarn-sysfs", "-e", "YARN_SYSFS_APP=shop", "-e", "YARN_SYSFS_COMPONENT=web"]
    assert engine.run(*flags, IMAGE, "missing", check=False).returncode != 0
    assert (
        "YARN_SYSFS_PORTS"
        in engine.run(*flags, "-e", "YARN_SYSFS_PORTS=80", IMAGE, "true", check=False).stderr
    )
    wait_for_states(daemon.view("shop"), {})


def test_a_compose_container_that_names_its_application_is_left_to_its_publisher(engine, daemon):
    labels = ["--label=com.docker.compose.project=shop", "--label=com.docker.compose.service=web"]
    flags = ["--runtime=yarn-sysfs", *labels, "-e", "YARN_SYSFS_APP=shop"]
    assert engine.run(*flags, IMAGE, "cat", f"{VIEW}/members").stdout == ""


def test_a_container_has_its_index_until_it_is_removed(engine, daemon):
    first, second = (start(engine, "shop", "COMPONENT=db") for _ in range(2))
    engine.docker("stop", "--time=0", first, second)
    # Neither the daemon's state nor a newcomer takes it away.
    daemon.stop()
    shutil.rmtree(daemon.dir / "state")
    daemon.start()
    third = start(engine, "shop", "COMPONENT=db")
    for container in (second, first):
        engine.docker("start", container)
    assert [index_of(engine, it) for it in (first, second, third)] == [0, 1, 2]
    engine.docker("rm", "--force", first)
    wait_for_states(daemon.view("shop"), {"db-1": "READY", "db-2": "READY"})
    assert index_of(engine, start(engine, "shop", "COMPONENT=db")) == 0
    assert index_of(engine, start(engine, "bank", "COMPONENT=db")) == 0


def test_a_replicas_index_follows_its_number(engine, daemon, scratch):
    require_programs("docker-compose")
    service = {"image": IMAGE, "runtime": "yarn-sysfs", "command": "sleep 600", "stop_signal": "SIGKILL"}
    service |= {"network_mode": "none", "environment": {"YARN_CONTAINER_RUNTIME_YARN_SYSFS": "true"}}
    (scratch / "compose.yaml").write_text(json.dumps({"services": {"db": service}}))

    def compose(*arguments):
        run("docker-compose", "--project-name", "shop", *arguments, cwd=scratch, env=engine.env)

    def assert_numbered(count):
        wait_for_states(daemon.view("shop"), {f"db-{index}": "READY" for index in range(count)})
        names = sorted(engine.docker("ps", "--format={{.Names}}").stdout.split())
        assert [index_of(engine, name) for name in names] == list(range(count))
        return names

    compose("up", "--detach", "--scale", "db=3")
    names = assert_numbered(3)
    engine.docker("stop", *names)
    for name in reversed(names):
        engine.docker("start", name)
    assert_numbered(3)
    # In one step, Compose 2.26 would keep the two highest numbers.
    for flags in [], ["--force-recreate"]:
        compose("up", "--detach", "--scale", "db=2", *flags)
        assert_numbered(2)


def test_a_kept_member_stays_listed_and_a_port_is_picked(engine, daemon):
    view = daemon.view("shop")
    first, second = (start(engine, "shop", "COMPONENT=db", "KEEP=true", "PORTS=sql=auto,") for _ in range(2))
    told = [
        engine.docker("exec", it, "sh", "-c", "echo -n sql=$YARN_SYSFS_PORT_SQL").stdout
        for it in (first, second)
    ]
    assert [row[6] for row in table(view)] == told and len(set(told)) == 2
    engine.docker("kill", first)
    wait_for_states(view, {"db-0": "STOPPED", "db-1": "READY"})
    assert index_of(engine, start(engine, "shop", "COMPONENT=db", "KEEP=true")) == 2
    engine.docker("start", first)
    wait_for_states(view, {"db-0": "READY", "db-1": "READY", "db-2": "READY"})


@pytest.fixture
def networks(engine):
    for name, subnet in [("back", "198.51.100.0/24"), ("front", "192.0.2.0/24")]:
        engine.docker("network", "create", f"--subnet={subnet}", name)
    yield
    engine.remove_containers()
    engine.docker("network", "rm", "back", "front")


@pytest.mark.usefixtures("networks")
def test_the_address_follows_the_networks_and_leaves_readiness_alone(engine, daemon):
    view = daemon.view("shop")
    member = start(
        engine, "shop", "COMPONENT=web", "UNREADY=true", network="back", script="yarn-sysfs ready; sleep 600"
    )
    wait_for_member(view, "198.51.100.2", "READY")
    engine.docker("network", "disconnect", "back", member)
    wait_for_member(view, "-", UNREADY)
    engine.docker("network", "connect", "front", member)
    wait_for_member(view, "192.0.2.2", "READY")

    view = daemon.view("bank")
    member = start(engine, "bank", "COMPONENT=web", "NETWORK=front", network="back")
    wait_for_member(view, "-", UNREADY)
    engine.docker("network", "connect", "--ip=192.0.2.9", "front", member)
    wait_for_member(view, "192.0.2.9", "READY")
    engine.docker("restart", "--time=0", member)
    wait_for_member(view, "192.0.2.9", "READY")


def test_a_member_is_unready_until_its_late_network_is_there(daemon, scratch):
    """Docker 28 makes the network between the runtime's `create` and `start`, and may take any time."""
    busybox_root(scratch / "rootfs")
    run("runc", "spec", cwd=scratch)
    spec = json.loads((scratch / "config.json").read_text())
    variables = ["PATH=/bin", "YARN_SYSFS_APP=shop", "YARN_SYSFS_COMPONENT=web"]
    spec["process"] |= {"terminal": False, "args": ["sleep", "600"], "rlimits": [], "env": variables}
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    (scratch / "config.json").write_text(json.dumps(spec))
    runtime = daemon.command("oci-runtime", "--", "--root", scratch / "state")
    id, view = f"late-{os.getpid()}", daemon.view("shop")
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([*runtime, "create", "--pid-file=pid", id], cwd=scratch, check=True, **quiet)
    try:
        assert [row[4:6] for row in table(view)] == [["-", UNREADY]]
        link = "ip link add v0 type veth peer v1; ip link set v0 up; ip link set v1 up;"
        link += "ip address add 192.0.2.7/24 dev v0"
        run("nsenter", "--net", "--target", (scratch / "pid").read_text(), "sh", "-ec", link)
        wait_for_member(view, "192.0.2.7", "READY")
        # With no log, as from Podman, the wrapper has to ask the runtime for the bundle.
        run(*runtime, "start", id)
        run(*runtime, "kill", id, "SIGTERM")
        assert states(view) == {"web-0": UNREADY}
    finally:
        run(*runtime, "delete", "--force", id)


def test_a_paused_member_is_unready_and_is_then_as_it_was(engine, daemon):
    view, ip = daemon.view("shop"), "IP=192.0.2.1"
    members = [start(engine, "shop", "COMPONENT=web", ip, f"UNREADY={it}") for it in ("false", "true")]
    engine.docker("pause", *members)
    assert states(view) == {"web-0": UNREADY, "web-1": UNREADY}
    engine.docker("unpause", *members)
    wait_for_states(view, {"web-0": "READY", "web-1": UNREADY})
    for command, state in [("pause", UNREADY), ("unpause", "READY")]:
        daemon.stop()
        engine.docker(command, members[0])
        daemon.start()
        wait_for_states(view, {"web-0": state, "web-1": UNREADY})


@pytest.mark.parametrize("signal", ["TERM", "QUIT"])
def test_a_member_is_unready_before_it_is_told_to_stop(engine, daemon, signal):
    script = f"""trap 'cut -d " " -f 6 {VIEW}/members' HUP
        trap 'yarn-sysfs ready; cut -d " " -f 6 {VIEW}/members; exit' {signal}
        echo up; while :; do sleep 600 & wait; done"""
    flags = [] if signal == "TERM" else [f"--stop-signal=SIG{signal}"]
    member = start(engine, "shop", "COMPONENT=web", "IP=192.0.2.1", flags=flags, script=script)

    def said():
        return engine.docker("logs", member).stdout.split()

    wait_until(said)
    engine.docker("kill", "--signal=HUP", member)
    wait_until(lambda: said() == ["up", "READY"])
    engine.docker("stop", member)
    assert said() == ["up", "READY", UNREADY]
    engine.docker("start", member)
    wait_for_states(daemon.view("shop"), {"web-0": "READY"})


def import_nginx(engine, root):
    """Debian's nginx on busybox, since the tests pull no image."""
    nginx = program("nginx")
    shutil.copy(nginx, busybox_root(root) / "bin")
    run("cp", "--parents", "--dereference", *re.findall(r"/\S+", run("ldd", nginx).stdout), root)
    for name in ["etc", "run", "var/log/nginx", "var/lib/nginx"]:
        (root / name).mkdir(parents=True)
    (root / "etc/passwd").write_text("nobody:x:65534:65534::/:\n")
    (root / "etc/group").write_text("nogroup:x:65534:\n")
    run("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
    engine.docker("import", root.with_suffix(".tar"), "nginx")


def test_nginx_follows_a_compose_service_and_drops_an_unhealthy_member(engine, daemon, scratch):
    require_programs("docker-compose")
    engine.docker("tag", IMAGE, "busybox")
    import_nginx(engine, scratch / "nginx")

    def shell(line):
        return run("sh", "-ec", line, cwd=ROOT / "docker/compose", env=engine.env).stdout

    def containers():
        return engine.docker("ps", "-q", "--filter=label=com.docker.compose.service=web").stdout.split()

    def instance_of(container):
        return engine.docker("exec", container, "cat", f"{VIEW}/self/instance").stdout.strip()

    def wait_until_served_by(members):
        expected = set(map(instance_of, members))
        script = "for n in $(seq 12); do timeout 2 wget -qO- proxy-0/instance || echo failed; done"
        wait_until(
            lambda: set(engine.docker("exec", members[0], "sh", "-c", script).stdout.split()) == expected, 60
        )

    try:
        for count in (2, 4, 1):
            shell(recipe("nginx follows a compose service").replace("web=2", f"web={count}"))
            members = containers()
            assert len(members) == count
            wait_until_served_by(members)
            if count == 4:
                daemon.kill("agent")
                engine.docker("exec", members[0], "touch", "/tmp/sick")
                wait_until_served_by(members[1:])
                engine.docker("exec", members[0], "rm", "/tmp/sick")
                wait_until_served_by(members)
    finally:
        shell("docker-compose --project-name shop down")
    wait_for_states(daemon.view("shop"), {})
