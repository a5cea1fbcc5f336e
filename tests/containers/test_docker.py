"""The OCI runtime wrapper and docker/, with a real engine."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rigs import BIN, NOBODY, ROOT, content_of, fake_yarn, released_binary, run, setuid, wait_until
from rigs.containers import VIEW, listed
from rigs.docker import IMAGE, Engine
from rigs.operating import findings, silent_yarn

SWITCH = "YARN_CONTAINER_RUNTIME_YARN_SYSFS"
WRAPPED = ["--runtime=yarn-sysfs", "-e", f"{SWITCH}=true"]
YARN_APP = "application_1700000000000_0007"
YARN_CONTAINER = "container_e02_1700000000000_0007_01_000002"


@pytest.fixture(scope="module")
def engine_and_dir():
    """An engine that `docker-setup` has configured, and the directory where it expects the daemon."""
    with tempfile.TemporaryDirectory(prefix="ys-") as name:
        top = Path(name)
        top.chmod(0o755)

        def runtime(*flags):
            places = ["--dir", top / "home/node", "--engine-socket", top / "sock"]
            run(BIN, "docker-setup", "--engine-config", top / "ours.json", *places, *flags)
            return json.loads((top / "ours.json").read_text())["runtimes"]["yarn-sysfs"]

        runtimes = {"yarn-sysfs": runtime(), "every": runtime("--every-yarn-container")}
        engine = Engine(top, {"runtimes": runtimes}).start()
        yield engine, top / "home/node"
        engine.stop()


@pytest.fixture
def dir(engine_and_dir):
    dir = engine_and_dir[1]
    shutil.rmtree(dir.parent, ignore_errors=True)
    dir.parent.mkdir(mode=0o755)
    return dir


@pytest.fixture
def engine(engine_and_dir):
    yield engine_and_dir[0]
    engine_and_dir[0].remove_containers()


@pytest.fixture
def daemon(dir, make_daemon):
    return make_daemon("[resources]\nstop_grace_seconds = 1", dir=dir)


@pytest.fixture
def yarn_daemon(dir, make_daemon, scratch):
    return make_daemon(args=["--hadoop-conf", silent_yarn(scratch)], dir=dir)


def running(daemon):
    return {id: it for id, it in listed(daemon).items() if it["state"] == "running"}


def yarn_parent(engine):
    # YARN's is absolute. This one stays below the tests' own cgroup.
    return f"--cgroup-parent={engine.cgroup_parent}/hadoop-yarn/{YARN_CONTAINER}"


@pytest.mark.parametrize("switch", [f"{SWITCH}=true", f"{SWITCH}_ENABLE= TRUE\r"])
def test_the_flag_alone_gives_a_read_only_view_that_goes_with_the_container(engine, daemon, switch):
    script = f"cat {VIEW}/node.json; ls {VIEW}/containers >&2; touch {VIEW}/x"
    done = engine.run("--rm", "--runtime=yarn-sysfs", "-e", switch, IMAGE, "sh", "-c", script, check=False)
    assert json.loads(done.stdout)["state"] == "running"
    [id] = listed(daemon)
    assert done.stderr.startswith(f"{id}\n") and "Read-only file system" in done.stderr
    wait_until(lambda: not daemon.status()["apps"])


def test_a_container_follows_its_application_and_is_tracked_until_it_exits(engine, daemon):
    daemon.publish("shop", {"version": 1})
    flags = ["-d", "--name=web", f"--user={NOBODY}", "--pids-limit=9", "-e", "YARN_SYSFS_APP=shop"]
    id = engine.run(*flags, *WRAPPED, IMAGE, "sleep", "600").stdout[:12]
    for version in (2, 3):
        pid = int(engine.docker("inspect", "--format={{.State.Pid}}", "web").stdout)
        tracked = running(daemon)[id]
        assert (tracked["pid"], tracked["app"], tracked["uid"]) == (pid, "shop", NOBODY)
        assert tracked["usage"]["memory_bytes"] > 0
        daemon.publish("shop", {"version": version})
        assert json.loads(engine.docker("exec", "web", "cat", f"{VIEW}/service.json").stdout) == {
            "version": version
        }
        engine.docker("restart", "--time=0", "web")
    engine.docker("kill", "web")
    wait_until(lambda: not running(daemon))
    assert [app["id"] for app in daemon.status()["apps"]] == ["shop"]


def test_other_containers_pass_through_with_no_daemon(engine, dir):
    for flags in (
        ["--runtime=yarn-sysfs"],
        ["--runtime=every", "-e", f"{SWITCH}=false", "-e", "YARN_SYSFS_APP=a"],
    ):
        done = engine.run("--rm", *flags, IMAGE, "sh", "-c", "ls /; exit 7", check=False)
        assert done.returncode == 7 and "bin" in done.stdout and "hadoop" not in done.stdout
    assert "no daemon is listening" in engine.run("--rm", *WRAPPED, IMAGE, "true", check=False).stderr


def test_a_start_that_fails_leaves_nothing(engine, daemon):
    assert "no-such-program" in engine.run("--rm", *WRAPPED, IMAGE, "no-such-program", check=False).stderr
    assert (
        "no-such-user"
        in engine.run("--rm", *WRAPPED, "-u", "no-such-user", IMAGE, "true", check=False).stderr
    )
    # This one fails before the hook that has it tracked.
    assert engine.run("--rm", *WRAPPED, "-v", "/dev/null:/proc/x", IMAGE, "true", check=False).returncode != 0
    bad = engine.run("--rm", *WRAPPED, "-e", "YARN_SYSFS_APP=../$(id)", IMAGE, "true", check=False)
    assert "bad YARN_SYSFS_APP" in bad.stderr and "../$(id)" in bad.stderr
    wait_until(lambda: not daemon.status()["apps"] and not running(daemon))


def test_a_drain_refuses_new_containers_and_stops_the_rest(engine, daemon):
    engine.run("-d", "--name=old", *WRAPPED, IMAGE, "sleep", "600")
    daemon.cli("drain", "--no-wait")
    refused = engine.run("--rm", *WRAPPED, IMAGE, "echo", "ran", check=False)
    assert refused.returncode == 125 and "the node is draining" in refused.stderr and not refused.stdout
    assert engine.run("--rm", "--runtime=yarn-sysfs", IMAGE, "echo", "ran").stdout == "ran\n"
    daemon.cli("drain", "--timeout", "0")
    assert engine.docker("wait", "old").stdout == "137\n"


POLICIES = {"always": "always", "unless": "unless-stopped", "failure": "on-failure", "once": "on-failure:1"}


@pytest.mark.parametrize("absence", ["drain", "outage"])
def test_a_restart_policy_outlasts_a_node_that_takes_no_containers(engine, daemon, scratch, absence):
    def start(name, policy):
        script = f"echo {name} >> /out/runs; exec sleep 600"
        flags = ["-d", f"--name={name}", f"--restart={policy}", "-v", f"{scratch}:/out", *WRAPPED]
        return engine.run(*flags, IMAGE, "sh", "-c", script, check=False)

    def runs():
        return sorted((content_of(scratch / "runs") or "").split())

    names = sorted([*POLICIES, "stopped"])
    for name in names:
        start(name, POLICIES.get(name, "always"))
    wait_until(lambda: runs() == names)
    if absence == "drain":
        daemon.cli("drain", "--timeout", "0")
    else:
        daemon.stop()
        for name in names:
            os.kill(int(engine.inspect(name, "State.Pid")), signal.SIGKILL)
    for name in names:
        wait_until(lambda name=name: "will be started again" in engine.docker("logs", name).stderr)
    wait_until(lambda: int(engine.inspect("always", "RestartCount")) >= 3)
    assert start("new", "always").returncode != 0
    engine.docker("stop", "stopped")
    assert runs() == names

    daemon.cli("undrain") if absence == "drain" else daemon.start()
    wait_until(lambda: runs() == sorted([*names, *POLICIES]), 90)
    assert len(running(daemon)) == len(POLICIES) and engine.inspect("stopped", "State.Status") == "exited"
    engine.docker("exec", "once", "cat", f"{VIEW}/node.json")


OTHER_APP = "application_1_0001"
OTHER_CONTAINER = "container_1_0001_01_000001"
CLAIMS = {
    "variable": [f"ENV YARN_SYSFS_APP={OTHER_APP}"],
    "YARN's variable": [f"ENV CONTAINER_ID={OTHER_CONTAINER}"],
    "working directory": [f"WORKDIR /l/appcache/{OTHER_APP}/{OTHER_CONTAINER}"],
    "labels": [f"LABEL com.docker.compose.project={OTHER_APP} com.docker.compose.service=web"],
}


def assert_only_the_starter_chooses(engine, daemon):
    def app_of(*arguments):
        script = f"cat {VIEW}/node.json >/dev/null && echo $YARN_SYSFS_APP || echo none"
        return engine.run("--rm", "--runtime=yarn-sysfs", *arguments, "sh", "-c", script).stdout.strip()

    for kind, instructions in CLAIMS.items():
        image = engine.image_with("greedy", "ENV A=1", f"ENV {SWITCH}=true", *instructions, "ENV Z=1")
        assert app_of(image).startswith("oci-") and app_of("-e", "Z=2", image).startswith("oci-"), kind
    image = engine.image_with("named", "ENV PATH=/bin", "ENV YARN_SYSFS_APP=shop")
    assert app_of(image) == "none"
    assert OTHER_APP not in [app["id"] for app in daemon.status()["apps"]]
    for app in ["shop", "bank"]:
        assert app_of("-e", f"YARN_SYSFS_APP={app}", image) == app


def test_an_image_cannot_choose_its_application(engine, daemon):
    assert_only_the_starter_chooses(engine, daemon)
    # What was chosen holds when the image has gone.
    engine.run("--name=web", *WRAPPED, "-e", "YARN_SYSFS_APP=shop", "named", "cat", f"{VIEW}/node.json")
    engine.docker("rmi", "--force", "named")
    engine.docker("start", "--attach", "web")


@pytest.mark.docker
def test_neither_an_image_nor_a_build_step_joins_with_containerds_images(daemon, scratch):
    engine = Engine(scratch / "docker", {"features": {"containerd-snapshotter": True}}, True)
    flags = ["--dir", daemon.dir, "--engine-socket", engine.dir / "sock", "--default-runtime"]
    run(BIN, "docker-setup", "--engine-config", engine.dir / "ours.json", *flags)
    engine.settings |= json.loads((engine.dir / "ours.json").read_text())
    steps = f"FROM {IMAGE}\nARG YARN_SYSFS_APP=bank\nENV YARN_SYSFS_COMPONENT=web\nRUN test ! -e /hadoop\n"
    engine.start()
    try:
        engine.docker("build", "--network=none", "-", input=steps)
        assert not listed(daemon)
        assert_only_the_starter_chooses(engine, daemon)
    finally:
        engine.stop()


def test_no_call_from_a_container_fails_while_the_agent_is_replaced(engine, daemon, scratch):
    script = """
        until [ -e /out/stop ]; do
            n=$((n + 1)); yarn-sysfs address set shop am host:$n 2>>/out/errors; echo $n >> /out/calls
        done"""
    flags = ["-d", "--name=caller", "-v", f"{scratch}:/out", "-e", "YARN_SYSFS_APP=shop", *WRAPPED]
    engine.run(*flags, IMAGE, "sh", "-c", script)

    def wait_for_a_call():
        before = content_of(scratch / "calls")
        wait_until(lambda: content_of(scratch / "calls") != before)

    # The last release's supervisor does not hold the socket, and its agent makes another.
    for binary in [released_binary(), BIN, released_binary(), BIN, BIN]:
        daemon.cli("upgrade", "--binary", binary)
        wait_for_a_call()
    # The commands repeat a call that is refused. Other clients need not.
    refusals, socket_path = [], str(daemon.dir / "in/api.sock")
    with ThreadPoolExecutor() as pool:
        upgrades = pool.submit(lambda: [(daemon.cli("upgrade"), daemon.kill("agent")) for _ in range(3)])
        while not upgrades.done():
            with socket.socket(socket.AF_UNIX) as client:
                refusals.append(client.connect_ex(socket_path))
            time.sleep(0.002)
        upgrades.result()
    wait_for_a_call()
    (scratch / "stop").touch()
    assert set(refusals) == {0} and (scratch / "errors").read_text() == ""


def test_an_unprivileged_daemon_stops_roots_container_only_if_the_policy_lets_it(engine, dir, make_daemon):
    with setuid.installed() as installation:
        shutil.chown(dir.parent, "ys-daemon")
        installation.write_policy(roots=[str(dir)])
        daemon = make_daemon(dir=dir, binary=installation.binary, prefix=setuid.as_user("ys-daemon"))
        id = engine.run("-d", *WRAPPED, IMAGE, "sleep", "600").stdout[:12]
        assert "only root" in daemon.cli("container", "stop", id, "--grace=0", check=False).stderr

        installation.write_policy(roots=[str(dir)], stop_other_runtimes=True)
        assert (
            "only root" in daemon.api("POST", f"/v1/containers/{id}/signal", {"signal": 19}).body["message"]
        )
        with subprocess.Popen(["sleep", "600"]) as plain:
            daemon.api("POST", "/v1/containers", {"id": "plain", "pid": plain.pid, "kind": "external"})
            refusal = daemon.cli("container", "stop", "plain", "--grace=0", check=False).stderr
            plain.kill()
        assert "only root" in refusal
        daemon.cli("container", "stop", id, "--grace=0")
        assert engine.docker("wait", id).stdout == "137\n"
        daemon.close()


@pytest.mark.parametrize("mode", ["entrypoint", "script"])
def test_a_command_line_like_yarns_gets_its_own_application_whatever_it_names(
    engine, yarn_daemon, scratch, mode
):
    yarn_daemon.publish("payroll", {"name": "secret"})
    yarn_daemon.publish(YARN_APP, {"name": "mine"})
    work, stock = scratch / "work", scratch / "sysfs"
    work.mkdir(), stock.mkdir()
    (stock / "app.json").write_text('{"name": "the copy of stock YARN"}')
    (work / "launch_container.sh").write_text(f"export YARN_SYSFS_APP=payroll\ncat {VIEW}/app.json")
    (work / "env").write_text(
        f"{SWITCH}_ENABLE=true\nYARN_SYSFS_APP=payroll\nCONTAINER_ID=container_1_0001_01_000001\n"
    )
    flags = [
        f"--name={YARN_CONTAINER}",
        f"--user={NOBODY}:{NOBODY}",
        "-d",
        f"--workdir={work}",
        "--cap-drop=ALL",
    ]
    flags += ["-v", f"{work}:{work}:rw", "-v", f"{stock}:{VIEW}:ro", yarn_parent(engine), "--hostname=web-0"]
    flags += ["--runtime=every"] if mode == "script" else ["--runtime=yarn-sysfs", "--env-file", work / "env"]
    # The ResourceManager granted it before it heard of the drain.
    yarn_daemon.cli("drain", "--no-wait")
    engine.run(*flags, IMAGE, "sh", work / "launch_container.sh")
    assert engine.docker("wait", YARN_CONTAINER).stdout == "0\n"
    assert json.loads(engine.docker("logs", YARN_CONTAINER).stdout) == {"name": "mine"}
    assert listed(yarn_daemon)[YARN_CONTAINER]["app"] == YARN_APP


@pytest.mark.parametrize("mode", ["entrypoint", "script"])
def test_yarns_container_is_known_by_its_name_where_it_has_no_cgroup_parent(engine, yarn_daemon, mode):
    """As YARN starts it on cgroup v2. The working directory and variables name another application."""
    other_app, other = "application_1_0001", "container_1_0001_01_000001"
    yarn_daemon.publish(other_app, {"name": "secret"})
    yarn_daemon.publish(YARN_APP, {"name": "mine"})
    flags = [f"--name={YARN_CONTAINER}", f"--workdir=/l/usercache/bob/appcache/{other_app}/{other}"]
    flags += (
        ["--runtime=every"] if mode == "script" else ["--runtime=yarn-sysfs", "-e", f"{SWITCH}_ENABLE=true"]
    )
    done = engine.run(*flags, "-e", f"CONTAINER_ID={other}", IMAGE, "cat", f"{VIEW}/app.json")
    assert json.loads(done.stdout) == {"name": "mine"}
    assert listed(yarn_daemon)[YARN_CONTAINER]["app"] == YARN_APP


def test_yarns_container_starts_when_the_daemon_is_down(engine, dir):
    done = engine.run("--rm", "--runtime=every", f"--name={YARN_CONTAINER}", IMAGE, "ls", "/")
    assert "bin" in done.stdout and "hadoop" not in done.stdout


def test_naming_an_application_asks_for_its_view_and_an_exec_has_the_variables(engine, daemon):
    daemon.publish("shop", {"name": "shop"})
    flags = ["-d", "--name=web", "--runtime=yarn-sysfs", "-e", "YARN_SYSFS_APP=shop"]
    id = engine.run(*flags, IMAGE, "sleep", "600").stdout[:12]
    printed = engine.docker(
        "exec", "web", "sh", "-c", f"echo $YARN_SYSFS_CONTAINER; cat {VIEW}/app.json"
    ).stdout
    assert printed == f'{id}\n{{"name": "shop"}}'


def test_with_yarn_attached_the_environment_names_no_application(engine, yarn_daemon):
    yarn_daemon.publish(YARN_APP, {"name": "secret"})
    for claim in (f"YARN_SYSFS_APP={YARN_APP}", f"CONTAINER_ID={YARN_CONTAINER}"):
        done = engine.run("--rm", *WRAPPED, "-e", claim, IMAGE, "cat", f"{VIEW}/app.json", check=False)
        assert not done.stdout and "environment cannot name its application" in done.stderr
    unasked = engine.run("--rm", "--runtime=yarn-sysfs", yarn_parent(engine), IMAGE, "ls", "/")
    assert "hadoop" not in unasked.stdout


def test_a_yarn_container_that_starts_before_its_application_is_known_keeps_its_view(
    engine, dir, make_daemon, scratch
):
    with contextlib.closing(fake_yarn.NodeManager("127.0.0.1")) as node_manager:
        conf = silent_yarn(scratch, {"yarn.nodemanager.webapp.address": node_manager.address})
        daemon = make_daemon(args=["--hadoop-conf", conf], dir=dir)
        # The site files imply the NodeManager's uid, and not this one.
        flags = ["-d", "--name=early", f"--user={NOBODY}", "--runtime=every", yarn_parent(engine)]
        engine.run(*flags, IMAGE, "sleep", "600")
        assert [app["id"] for app in daemon.status()["apps"]] == [YARN_APP]
        node_manager.run(7, YARN_CONTAINER)
        asked = len(node_manager.paths)
        wait_until(lambda: node_manager.paths[asked:].count("/ws/v1/node/apps") >= 3)
        daemon.publish(YARN_APP, {"name": "late"})
        assert "late" in engine.docker("exec", "early", "cat", f"{VIEW}/app.json").stdout


def test_a_yarn_container_that_is_just_ahead_of_the_daemon_leaves_the_owner_to_yarn(
    engine, dir, make_daemon, scratch
):
    with contextlib.closing(fake_yarn.NodeManager("127.0.0.1")) as node_manager:
        conf = silent_yarn(scratch, {"yarn.nodemanager.webapp.address": node_manager.address})
        daemon = make_daemon('[yarn]\npoll_interval = "2s"', ["--hadoop-conf", conf], dir=dir)
        wait_until(lambda: "/ws/v1/node/apps" in node_manager.paths)
        node_manager.run(7, YARN_CONTAINER)
        engine.run("--rm", f"--user={NOBODY}", "--runtime=every", yarn_parent(engine), IMAGE, "true")
        assert [app["user"] for app in daemon.status()["apps"]] == ["amy"]


def test_an_annotation_names_the_application(engine, yarn_daemon, scratch):
    yarn_daemon.publish("shop", {"name": "shop"})
    bundle = scratch / "a bundle"
    bundle.mkdir()
    run("runc", "spec", cwd=bundle)
    config = bundle / "config.json"
    spec = json.loads(config.read_text()) | {"from-a-newer-engine": [2**64 - 1]}
    spec["root"]["path"] = str(shutil.copytree(engine.dir / "rootfs", bundle / "rootfs", symlinks=True))
    spec["process"] |= {"terminal": False, "args": ["sh", "-c", f"cat {VIEW}/app.json || ls /"]}
    spec["linux"]["cgroupsPath"] = f"{engine.cgroup_parent}/direct"
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    command = ["oci-runtime", "--", "--root", scratch / "state", "run", "--bundle", bundle, "Direct+1"]

    config.write_text(untouched := json.dumps(spec, indent=3))
    assert "hadoop" not in yarn_daemon.cli(*command).stdout and config.read_text() == untouched

    config.write_text(json.dumps(spec | {"annotations": {"io.github.yarnsysfs.app": "shop"}}))
    for _ in range(2):
        assert json.loads(yarn_daemon.cli(*command).stdout) == {"name": "shop"}
    rewritten = json.loads(config.read_text())
    assert rewritten["from-a-newer-engine"] == [2**64 - 1] and len(rewritten["hooks"]["createRuntime"]) == 1
    assert [it["app"] for it in listed(yarn_daemon).values()] == ["shop"]


def test_the_daemon_runs_in_its_own_image_and_serves_other_containers(engine, dir, scratch):
    base = shutil.copytree(engine.dir / "rootfs", scratch / "base", symlinks=True)
    run("cp", "--parents", "--dereference", *re.findall(r"/\S+", run("ldd", BIN).stdout), base)
    run("tar", "-C", base, "-cf", scratch / "base.tar", ".")
    engine.docker("import", scratch / "base.tar", "base")
    context = scratch / "context"
    (context / "target/release").mkdir(parents=True)
    shutil.copy(BIN, context / "target/release")
    shutil.copy(ROOT / ".dockerignore", context)
    shutil.copytree(ROOT / "docker", context / "docker")
    build = [
        "build",
        "--file=docker/Dockerfile",
        "--tag=yarn-sysfs",
        "--build-arg=BASE=base",
        "--network=none",
        ".",
    ]
    engine.docker(*build, cwd=context)

    def cli(*args, **options):
        return run(BIN, "--dir", dir, *args, **options)

    run(ROOT / "docker/run-daemon", "--network=none", env=engine.env | {"YARN_SYSFS_DIR": str(dir)})
    wait_until(lambda: cli("status", check=False).returncode == 0)
    cli("publish", "shop", ROOT / "examples/service.json")
    flags = ["-d", "--name=web", f"--user={NOBODY}", "-e", "YARN_SYSFS_APP=shop"]
    engine.run(*flags, *WRAPPED, IMAGE, "sleep", "600")

    def reads_its_view():
        read = engine.docker("exec", "web", "cat", f"{VIEW}/components/db", check=False)
        return read.stdout == "db-0.shop.example\n"

    assert reads_its_view()
    engine.docker("restart", "yarn-sysfs")
    wait_until(reads_its_view)
    engine.docker("stop", "yarn-sysfs")
    assert str(dir) not in Path(f"/proc/{engine.process.pid}/mountinfo").read_text()


def test_doctor_names_what_is_wrong_with_the_engine(engine, daemon, make_daemon, scratch):
    def docker_check(node):
        [check] = findings(node.command("doctor"), engine.env["DOCKER_HOST"])["docker"]
        return check["verdict"], f"{check['finding']} {check['fix']}"

    @contextlib.contextmanager
    def reloaded_with(runtimes):
        def reload(runtimes):
            (engine.dir / "daemon.json").write_text(json.dumps(engine.settings | {"runtimes": runtimes}))
            engine.process.send_signal(signal.SIGHUP)

        reload(runtimes)
        yield
        reload(engine.settings["runtimes"])
        wait_until(lambda: docker_check(daemon)[0] == "ok")

    assert docker_check(daemon)[0] == "ok"
    good = engine.settings["runtimes"]["yarn-sysfs"]
    for runtimes, expected in [
        ({}, "has no runtime named yarn-sysfs"),
        ({"yarn-sysfs": good | {"path": "/moved/yarn-sysfs"}}, "needs /moved/yarn-sysfs"),
        ({"yarn-sysfs": {"path": str(BIN)}}, "does not run `yarn-sysfs oci-runtime`"),
    ]:
        with reloaded_with(runtimes):
            wait_until(lambda expected=expected: expected in docker_check(daemon)[1])

    for inner, kept in [("/bin/true", "--runtime /bin/true "), ("/moved/crun", "")]:
        flags = ["oci-runtime", "--runtime", inner, "--every-yarn-container", "--"]
        advice = f"docker-setup --dir {daemon.dir} {kept}--every-yarn-container &&"
        with reloaded_with({"yarn-sysfs": {"path": str(BIN), "runtimeArgs": flags}}):
            wait_until(lambda advice=advice: advice in docker_check(daemon)[1])

    (scratch / "moved.toml").write_text(f"state_dir = '{scratch}/state'")
    found = findings(daemon.command("doctor", "--config", scratch / "moved.toml"), engine.env["DOCKER_HOST"])
    assert found["docker"][0]["verdict"] == "ok"

    verdict, text = docker_check(make_daemon())
    assert verdict == "failed" and f"uses the daemon in {daemon.dir}" in text and "docker-setup --dir" in text

    daemon.close()
    run("mount", "-t", "tmpfs", "tmpfs", daemon.dir.parent)
    try:
        run("mount", "--make-private", daemon.dir.parent)
        daemon.dir.mkdir()
        daemon.config_file.write_text("")
        verdict, text = docker_check(daemon.start())
        assert verdict == "failed" and "does not propagate" in text and "--make-rshared" in text
        assert "does not propagate" in engine.run("--rm", *WRAPPED, IMAGE, "true", check=False).stderr
    finally:
        daemon.close()
        run("umount", daemon.dir.parent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_docker_setup_keeps_the_engines_other_settings(scratch, encoding):
    theirs = {"log-opts": {"tag": "é"}, "runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}
    file, link = scratch / "real.json", scratch / "daemon.json"
    file.write_text(json.dumps(theirs, indent=1, ensure_ascii=False).replace("\n", "\r\n"), encoding)
    file.chmod(0o640)
    link.symlink_to(file)
    run(BIN, "docker-setup", "--engine-config", link, "--default-runtime", "--runtime", "crun")
    [script] = (scratch / "yarn-sysfs").iterdir()
    theirs["runtimes"]["yarn-sysfs"] = {"path": str(script)}
    assert json.loads(file.read_bytes().decode()) == theirs | {"default-runtime": "yarn-sysfs"}
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "content, flags, cause",
    [
        ('{\n"debug": true,\n}', [], "line 3"),
        ('{"runtimes": []}', [], '"runtimes" must be an object'),
        ("{}", ["--dir", "/run/a b;id"], "a shell"),
    ],
)
def test_docker_setup_refuses_and_changes_nothing(scratch, content, flags, cause):
    file = scratch / "daemon.json"
    file.write_text(content)
    done = run(BIN, "docker-setup", "--engine-config", file, *flags, check=False)
    assert done.returncode == 1 and cause in done.stderr and file.read_text() == content
