"""The Java and Python clients, installed from the checkout, in real containers."""

import os
import shutil
import sys

import pytest

from rigs import ROOT, require_programs, run, wait_until
from rigs.containers import interface, running
from rigs.members import environment, table, wait_for_states
from rigs.output import following

TOUR = """
from yarn_sysfs import Address, Registrar, View
view, registrar = View(), Registrar()
print(registrar.join("web", {"http": 80}, ip="192.0.2.1", ready=False).instance, view.me().is_ready)
registrar.set_ready()
print(view.me().ports["http"], view.me().is_ready)
registrar.set_address("mine", Address("127.0.0.1", 1), ephemeral=True)
print(registrar.set_address("mine", Address("127.0.0.1", 2), if_absent=True))
try:
    view.get_address("am", timeout=0.05)
except TimeoutError:
    print("timeout")
first = view.get_address("am")
print(first.port)
print(view.get_address("am", other_than=first).port)
print(view.wait_for_members("db", 1)[0].instance)
for members in view.watch():
    print(len(members))
"""


# Does what its first argument names. tests/java/ClientCalls.java does the same.
CALLS = """
import sys
from yarn_sysfs import Registrar, View
call = sys.argv[1]
view = None if call in ("join", "default") else View()
print("open")
if call == "join":
    joined = Registrar().join("db", {"sql": "auto", "admin": 81}, ip="192.0.2.5", index=4, keep=True)
    print(joined.ports["sql"])
elif call == "default":
    print(Registrar().join("db").ip)
elif call == "stale":
    print(int((view.stale_since() or 0) * 1000))
elif call == "address":
    print(view.get_address("am").port)
else:
    list(view.watch())
"""


@pytest.fixture(scope="module", params=["python", "java"])
def client(request, tmp_path_factory):
    """Gives the command for one program, in the client's language."""
    scratch = tmp_path_factory.mktemp("client")
    source = shutil.copytree(ROOT / "clients" / request.param, scratch / "client")
    if request.param == "python":
        # The tests have no network, so the build uses what tests/setup installed.
        run(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-build-isolation",
            "--no-index",
            "--target",
            scratch / "site",
            source,
        )
        python = ["env", f"PYTHONPATH={scratch}/site", sys.executable, "-Suc"]
        return lambda name: [*python, {"ClientTour": TOUR, "ClientCalls": CALLS}[name]]
    require_programs("mvn")
    run("mvn", "--batch-mode", "--offline", "--file", source / "pom.xml", "package")
    jar = source / "target/yarn-sysfs-client.jar"
    run("javac", "-cp", jar, "-d", scratch, *(ROOT / "tests/java").glob("Client*.java"))
    return lambda name: ["java", "-cp", f"{jar}:{scratch}", name]


def test_a_client_registers_waits_and_watches(daemon, client):
    tour = client("ClientTour")
    with following(*daemon.command("run", "--app", "shop", "--", *tour), env=environment(daemon)) as it:

        def expect(*lines):
            wait_until(lambda: it.text().lower().splitlines()[-len(lines) :] == list(lines), 60)

        expect("web-0 false", "80 true", "false", "timeout")
        assert (daemon.view("shop") / "addresses/mine").read_text() == "127.0.0.1:1\n"
        daemon.cli("address", "set", "shop", "am", "[::1]:7")
        expect("7")
        daemon.kill("server")
        daemon.cli("address", "set", "shop", "am", "[::1]:8")
        expect("7", "8")
        with running(daemon, "db", "--app", "shop", "--component", "db"):
            expect("db-0", "2")
        expect("2", "1")
        it.process.terminate()
    wait_for_states(daemon.view("shop"), {})
    wait_until(lambda: not (daemon.view("shop") / "addresses/mine").exists())


@pytest.mark.parametrize("where", ["container", "host"])
def test_a_wait_outlasts_the_daemon_and_ends_with_the_application(daemon, client, where):
    def waiting(call):
        command = [*client("ClientCalls"), call]
        if where == "host":
            return following(*command, env=os.environ | {"YARN_SYSFS_VIEW": str(daemon.view("shop"))})
        return following(*daemon.command("run", "--app", "shop", "--", *command))

    daemon.cli("app", "add", "shop")
    with waiting("address") as address, waiting("watch") as watch:
        address.expect("open")
        watch.expect("open")
        daemon.stop()
        daemon.start().cli("address", "set", "shop", "am", "node:4711")
        address.expect("4711")
        assert watch.process.poll() is None
        daemon.cli("address", "remove", "shop", "am")
        with waiting("address") as again:
            again.expect("open")
            daemon.cli("app", "remove", "shop")
            for it in (watch, again):
                assert it.process.wait(30) == 1 and "the application was removed" in it.text()


def test_a_client_tells_a_stale_view(client, tmp_path):
    (tmp_path / "node.json").write_text("{}")
    for content, since in [('{"state": "current"}', "0"), ('{"state": "stale",\n "since": 1500}', "1500")]:
        (tmp_path / "sync.json").write_text(content)
        said = run(*client("ClientCalls"), "stale", env=os.environ | {"YARN_SYSFS_VIEW": str(tmp_path)})
        assert said.stdout.split() == ["open", since]


def test_a_call_outlasts_a_crash_of_the_daemon(daemon, client):
    daemon.cli("app", "add", "shop")
    env = environment(daemon) | {"YARN_SYSFS_APP": "shop"}
    daemon.kill_all()
    with following(*client("ClientCalls"), "default", env=env) as it:
        it.expect("open")
        daemon.start()
        assert it.process.wait(60) == 0, it.text()


def test_a_client_joins_as_the_command_does(daemon, client):
    def call(name):
        return daemon.cli("run", "--app", "shop", "--", *client("ClientCalls"), name, env=environment(daemon))

    port = call("join").stdout.split()[1]
    wait_for_states(daemon.view("shop"), {"db-4": "STOPPED"})
    assert table(daemon.view("shop")) == [
        ["db", "4", "db-4", "db-4", "192.0.2.5", "STOPPED", f"admin=81,sql={port}"]
    ]
    with interface("lan"):
        assert call("default").stdout.split()[1] == "192.0.2.1"
