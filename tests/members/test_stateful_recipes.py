"""The recipes of docs/members.md for programs that keep state or share a host, with the real programs."""

import contextlib
import os
import re
import shutil
import signal
import socket
import threading
import urllib.request
from pathlib import Path

import pytest

from rigs import ROOT, children, require, require_programs, run, wait_until
from rigs.containers import interface, listed
from rigs.docker import busybox_root, engine_with_wrapper
from rigs.members import PROGRAMS, environment, libraries, program, recipe, states, table

JARS = [
    "zookeeper",
    "zookeeper-jute",
    "commons-cli",
    "commons-io",
    "metrics-core",
    "slf4j-api",
    "slf4j-simple",
    "snappy-java",
]
CLASSPATH = ":".join(f"{PROGRAMS}/share/java/{name}.jar" for name in JARS)
SMALL_JVM = "-Xmx128m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
PASSWORD = 'a "secret" #1'


@pytest.fixture
def templates(scratch):
    return shutil.copytree(ROOT / "examples" / "templates", scratch / "templates")


@pytest.fixture
def shell(daemon, templates):
    """Runs a recipe, and returns the ids of the containers that it started."""
    env = (
        environment(daemon)
        | libraries()
        | {"CLASSPATH": CLASSPATH, "JAVA_TOOL_OPTIONS": SMALL_JVM, "REDIS_PASSWORD": PASSWORD}
    )
    yield lambda script: run("sh", "-ec", script, cwd=templates, env=env).stdout.split()
    for container in listed(daemon):
        daemon.cli("container", "stop", container, "--grace", "0")


class Ensemble:
    """Looks at ZooKeeper's servers, which a view lists."""

    def __init__(self, view):
        require(
            (PROGRAMS / "share/java/zookeeper.jar").exists(), "ZooKeeper is not unpacked; run tests/setup"
        )
        self.view, self.modes = view, set()

    def ip(self, index):
        return table(self.view)[index][4]

    def mode(self, index):
        """None unless the server is serving."""
        with (
            contextlib.suppress(OSError, IndexError),
            socket.create_connection((self.ip(index), 2181), 5) as server,
        ):
            server.sendall(b"srvr")
            found = re.search(r"Mode: (\w+)", server.makefile().read())
            self.modes.add(found and found[1])
            return found and found[1]

    def wait_for_quorum(self, *indexes):
        expected = ["follower"] * (len(indexes) - 1) + ["leader"]
        wait_until(lambda: sorted(str(self.mode(index)) for index in indexes) == expected, 120, 0.2)

    def ask(self, index, *words):
        main = ["org.apache.zookeeper.ZooKeeperMain", "-server", f"{self.ip(index)}:2181"]
        return run("java", *SMALL_JVM.split(), "-cp", CLASSPATH, *main, *words).stdout.splitlines()


def survive_failures(ensemble, start, kill, identity):
    """`identity` gives a server's `myid`, and what changes when its JVM is restarted."""
    ensemble.wait_for_quorum(0, 1, 2)
    ensemble.ask(0, "create", "/colour", "red")
    for down in [[1], [1, 0], [2, 1, 0]]:
        survivors = {index: identity(index) for index in {0, 1, 2} - set(down)}
        for index in reversed(down):
            kill(index)
        wanted = {f"zk-{index}": "STOPPED" if index in down else "READY" for index in range(3)}
        wait_until(lambda wanted=wanted: states(ensemble.view) == wanted)
        if len(survivors) == 1:
            wait_until(lambda: ensemble.mode(2) is None)
        up = list(survivors)
        for index in down:
            start(index)
            up.append(index)
            if len(up) >= 2:
                ensemble.wait_for_quorum(*up)
        assert {index: identity(index) for index in survivors} == survivors
        assert [identity(index)[0] for index in range(3)] == [1, 2, 3]
        assert "red" in ensemble.ask(down[0], "get", "/colour")
    assert "standalone" not in ensemble.modes


def jvm_below(pid):
    while Path(f"/proc/{pid}/comm").read_text() != "java\n":
        pid = children(pid)[0]
    return pid


def test_zookeeper_keeps_its_data_and_ids_through_any_failure(daemon, shell, templates):
    ensemble, script = Ensemble(daemon.view("ensemble")), recipe("ZooKeeper keeps its ids")
    containers = shell(script)

    def jvm(index):
        return jvm_below(listed(daemon)[containers[index]]["pid"])

    def start(index):
        (containers[index],) = shell(script.replace("for n in 0 1 2", f"for n in {index}"))

    survive_failures(
        ensemble,
        start,
        kill=lambda index: os.kill(jvm(index), signal.SIGKILL),
        identity=lambda index: (int((templates / f"zk-{index}/data/myid").read_text()), jvm(index)),
    )


@pytest.fixture
def own_engine():
    with engine_with_wrapper() as engine:
        yield engine


def import_zookeeper(engine, root):
    """This machine's Java and Debian's ZooKeeper on busybox, since the tests pull no image."""
    home = Path(shutil.which("java")).resolve().parents[1]
    busybox_root(root)
    modules = "java.logging,java.management,java.naming,java.security.jgss,jdk.unsupported"
    run(home / "bin/jlink", "--add-modules", modules, "--output", root / "java")
    libraries = run("ldd", home / "bin/java", home / "lib/server/libjvm.so").stdout
    run("cp", "--parents", "--dereference", *set(re.findall(r"\s(/lib\S+) \(", libraries)), root)
    run("cp", "--dereference", *CLASSPATH.split(":"), root / "java")
    run("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
    variables = f'ENV PATH=/bin:/java/bin CLASSPATH=/java/* JAVA_TOOL_OPTIONS="{SMALL_JVM}"'
    engine.docker("import", "--change", variables, root.with_suffix(".tar"), "zookeeper-local")


@pytest.mark.long
@pytest.mark.docker
@pytest.mark.timeout(600)
def test_zookeeper_does_the_same_under_compose(own_engine, make_daemon, templates, scratch):
    require_programs("docker-compose")
    engine, daemon = own_engine, make_daemon(dir=own_engine.dir / "node")
    ensemble = Ensemble(daemon.view("ensemble"))
    import_zookeeper(engine, scratch / "image")
    env = engine.env | {"ZOOKEEPER_IMAGE": "zookeeper-local"}
    run("sh", "-ec", recipe("ZooKeeper under Compose"), cwd=templates, env=env)
    names = sorted(engine.docker("ps", "--format", "{{.Names}}").stdout.split())

    def identity(index):
        first = int(engine.docker("inspect", "--format", "{{.State.Pid}}", names[index]).stdout)
        return int(engine.docker("exec", names[index], "cat", "/data/myid").stdout), jvm_below(first)

    try:
        survive_failures(
            ensemble,
            start=lambda index: engine.docker("start", names[index]),
            kill=lambda index: engine.docker("kill", names[index]),
            identity=identity,
        )
    finally:
        print(*(engine.docker("logs", "--tail=30", name).stderr for name in names))
        engine.remove_containers()
        engine.docker("network", "prune", "--force")


def redis(port, *words):
    command = [program("redis-cli"), "-h", "192.0.2.1", "-p", port, *words]
    return run(*command, check=False, env=libraries() | {"REDISCLI_AUTH": PASSWORD}).stdout.split("\n")[:-1]


def test_two_copies_of_redis_share_an_address_and_each_fails_over(daemon, shell):
    program("redis-server")
    apps = ["red", "blue"]

    def ports(app, component):
        return [row[6].partition("=")[2] for row in table(daemon.view(app)) if row[0] == component]

    def is_watched(sentinel):
        fields = redis(sentinel, "sentinel", "master", "main")
        master = dict(zip(fields[::2], fields[1::2], strict=False))
        return (master.get("num-slaves"), master.get("num-other-sentinels")) == ("1", "2")

    with interface("lan"):
        containers = shell(recipe("Two copies of Redis with Sentinel"))
        rows = [row for app in apps for row in table(daemon.view(app))]
        assert {row[4] for row in rows} == {"192.0.2.1"}
        assert len({row[6].partition("=")[2] for row in rows}) == 10
        for app in apps:
            master, replica = ports(app, "redis")
            wait_until(lambda app=app: all(map(is_watched, ports(app, "sentinel"))), 60, 0.2)
            assert redis(master, "set", "colour", app) == ["OK"]
            wait_until(lambda app=app, replica=replica: redis(replica, "get", "colour") == [app])

        for container in containers[::5]:
            daemon.cli("container", "stop", container, "--grace", "0")
        for app in apps:
            _, replica = ports(app, "redis")
            for sentinel in ports(app, "sentinel"):
                asked = (sentinel, "sentinel", "get-master-addr-by-name", "main")
                wait_until(lambda asked=asked, port=replica: redis(*asked) == ["192.0.2.1", port], 90, 0.2)
            assert redis(replica, "append", "colour", "!") == [str(len(app) + 1)]
            assert redis(replica, "get", "colour") == [f"{app}!"]


def test_nginx_loses_no_request_while_its_pool_goes_from_two_to_six_to_one(daemon, shell):
    program("nginx")
    proxy, web = recipe("nginx follows a pool").split("\n\n")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    answers, stop = [], threading.Event()

    def ask():
        try:
            with opener.open("http://127.0.0.1:8080/", timeout=30) as reply:
                return reply.read().decode()
        except Exception as error:
            return repr(error)

    def load():
        while not stop.wait(0.002):
            answers.append(ask())

    def wait_until_served_by(count):
        since = len(answers)
        expected = {f"web-{index}" for index in range(count)}
        wait_until(lambda: len(answers) > since + 60 and set(answers[-60:]) == expected, 60)

    with interface("lan"):
        shell(proxy)
        servers = [*shell(web), *shell(web)]
        wait_until(lambda: ask().startswith("web-"))
        clients = [threading.Thread(target=load) for _ in range(3)]
        for client in clients:
            client.start()
        try:
            wait_until_served_by(2)
            for _ in range(4):
                servers += shell(web)
            wait_until_served_by(6)
            for server in servers[1:]:
                daemon.cli("container", "stop", server)
            wait_until_served_by(1)
        finally:
            stop.set()
            for client in clients:
                client.join()
    assert [answer for answer in answers if not re.fullmatch(r"web-\d", answer)] == []
