"""`cluster roll`: its order, and each way in which it stops and goes on."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from rigs import BIN, ROOT, content_of, released_binary, run, wait_until
from rigs.aux_services import program
from rigs.fleet import groups

# Notes each node that it runs for, and fails for one that has a file `bad-HOST`.
NOTE = 'echo "$1" >> "$0/ran"; test ! -e "$0/bad-$1"'


def noting(fleet, more="true"):
    return ["--", "sh", "-c", f"{NOTE} && {more}", fleet.scratch, "{host}"]


def ran(fleet):
    return (content_of(fleet.scratch / "ran") or "").split()


def drained(fleet):
    return [node.host for node in fleet.nodes if node.daemon.status()["node"]["state"] == "draining"]


def test_it_takes_one_node_first_and_then_batches_within_a_rack(fleet):
    a, b, c, d, e = (fleet.add(rack=rack).host for rack in ["/r2", "/r1", "/r1", "/r2", "/r1"])
    plan = fleet.cli("roll", "--batch", 3, "--drain", "--dry-run", *noting(fleet)).stdout
    batches = [line.split(": ")[1].split(", ") for line in plan.splitlines() if line.startswith("batch")]
    assert batches == [[b], [c, e], [a, d]]
    assert (ran(fleet), drained(fleet), list(fleet.scratch.glob("roll*"))) == ([], [], [])

    for _ in range(2):
        (fleet.scratch / "ran").unlink(missing_ok=True)
        said = fleet.cli("roll", "--batch", 3, *noting(fleet)).stdout
        assert [ran(fleet)[:1], sorted(ran(fleet)[1:3]), sorted(ran(fleet)[3:])] == batches
        assert said.endswith("[5 of 5 done] the roll has finished\n")


def test_it_halts_at_a_failure_and_goes_on_from_there(fleet):
    a, b, c, held = (fleet.add() for _ in range(4))
    held.daemon.cli("drain")
    (fleet.scratch / f"bad-{b.host}").touch()
    halted = fleet.cli("roll", "--drain", *noting(fleet), check=False)
    assert halted.returncode == 1 and f"{b.host}: the command failed (exit status: 1)" in halted.stderr
    assert f"Left drained: {b.host}." in halted.stderr
    assert (ran(fleet), drained(fleet)) == ([a.host, b.host], [b.host, held.host])
    if sample := os.environ.get("RECORD_ROLL_STATE"):
        shutil.copy(fleet.scratch / "roll.json", sample)

    assert "--resume" in fleet.cli("roll", "--", "true", check=False).stderr
    (fleet.scratch / f"bad-{b.host}").unlink()
    said = fleet.cli("roll", "--drain", *noting(fleet)).stdout
    assert ran(fleet) == [a.host, b.host, b.host, c.host, held.host]
    assert drained(fleet) == [held.host] and f"{held.host}: this roll did not drain it" in said
    assert [node.listed["totalResource"]["memory"] for node in (a, b, c)] == [8192] * 3


def test_the_state_of_every_release_is_resumed(fleet):
    a, b, c = fleet.add(), fleet.add(released_binary()), fleet.add()
    for sample in (ROOT / "tests/samples").glob("roll-*.json"):
        b.daemon.cli("drain")
        run(BIN, "--dir", b.daemon.dir, "upgrade")
        shutil.copy(sample, fleet.scratch / "roll.json")
        fleet.cli("roll", "--resume", *noting(fleet))
    assert (ran(fleet), drained(fleet)) == ([b.host, c.host], [])

    for damaged, cause in [('{"done": ', "not JSON"), ("", "not JSON"), ("{}", "missing field")]:
        (fleet.scratch / "roll.json").write_text(damaged)
        said = fleet.cli("roll", "--only", a.host, *noting(fleet), check=False).stderr
        assert "roll.json" in said and cause in said and (fleet.scratch / "roll.json").read_text() == damaged


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_roll_says_which_nodes_it_left_drained(fleet, sent):
    a, b = fleet.add(), fleet.add()
    b.listed["numContainers"] = 1
    command = fleet.command("roll", "--drain", *noting(fleet))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as roll:
        assert any(f"{b.host}: waiting until empty: containers left: 1" in line for line in roll.stdout)
        assert "another roll" in fleet.cli("roll", *noting(fleet), check=False).stderr
        roll.send_signal(sent)
        assert roll.wait(30) != 0
        assert sent == signal.SIGKILL or f"Left drained: {b.host}." in roll.stderr.read()
    assert (ran(fleet), drained(fleet)) == ([a.host], [b.host])
    assert b.daemon.status()["node"]["drain_deadline"] is None

    assert f"Left drained: {b.host}." in fleet.cli("roll", "--skip", b.host, *noting(fleet)).stdout
    b.listed["numContainers"] = 0
    fleet.cli("roll", "--drain", "--only", b.host, *noting(fleet))
    assert drained(fleet) == []


@pytest.mark.parametrize(
    "broken", ["NodeManager", "new port", "same port", "daemon", "service", "slow command"]
)
def test_a_command_that_breaks_the_first_node_halts_it_there(fleet, broken):
    fleet.write(program("files"))
    first, _ = fleet.add(), fleet.add()
    fleet.cli("aux list", "--manifest", fleet.manifest, "--wait", "60s")
    hold = fleet.scratch / "hold"
    hold.touch()
    waiting = noting(fleet, 'while [ -e "$0/hold" ]; do sleep 0.02; done')
    command = fleet.command("roll", "--timeout", "4s", *waiting)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as roll:
        wait_until(lambda: ran(fleet))
        match broken:
            case "NodeManager":
                first.manager.fault, reason = "drop", "its NodeManager: no answer"
            case "new port":
                first.listed["id"], reason = f"{first.host}:1", "has not registered"
            case "same port":
                first.listed["lastHealthUpdate"], reason = 1, "has not registered"
            case "daemon":
                fleet.write()
                wait_until(lambda: not first.daemon.status()["aux_services"]["services"])
                reason = first.daemon.stop() or "no answer from"
            case "service":
                first.daemon.api("PUT", "/ws/v1/node/auxiliaryservices", {"services": []})
                wait_until(lambda: not first.daemon.status()["aux_services"]["services"])
                reason = "service files is missing"
            case _:
                reason = "the command has not ended after 4s"
        if broken != "slow command":
            hold.unlink()
        said = roll.stderr.read()
    assert roll.returncode == 1 and f"stopped: {first.host}: " in said and reason in said
    assert ran(fleet) == [first.host]
    if broken == "service":
        assert reason in fleet.cli("roll", "--timeout", "2s", *waiting, check=False).stderr


def test_a_trial_on_one_node_keeps_the_progress_of_an_unfinished_roll(fleet):
    a, b, c = (fleet.add().host for _ in range(3))
    (fleet.scratch / f"bad-{b}").touch()
    fleet.cli("roll", *noting(fleet), check=False)
    (fleet.scratch / f"bad-{b}").unlink()
    assert "is unfinished" in fleet.cli("roll", "--only", b, *noting(fleet)).stdout
    assert "add --restart" in fleet.cli("roll", "--only", a, *noting(fleet), check=False).stderr
    assert "has finished" in fleet.cli("roll", "--only", c, *noting(fleet)).stdout
    assert ran(fleet) == [a, b, b, c] and not (fleet.scratch / "roll.json").exists()


def test_a_halt_names_the_deadlines_that_it_leaves(fleet):
    node, _ = fleet.add(), fleet.add()
    node.listed["numContainers"] = 1
    flags = ["--drain", "--drain-deadline", "1h", *noting(fleet)]
    assert "shorter than --timeout" in fleet.cli("roll", *flags, check=False).stderr
    command = fleet.command("roll", "--timeout", "2h", *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as roll:
        assert any("waiting until empty" in line for line in roll.stdout)
        roll.terminate()
        assert f"deadline will still stop containers on {node.host};" in roll.stderr.read()


def test_a_node_that_fails_after_it_was_done_halts_the_roll(fleet):
    a, b, _ = (fleet.add() for _ in range(3))
    stop_first = f'if [ "$1" = {b.host} ]; then kill {a.daemon.process.pid}; fi'
    said = fleet.cli("roll", "--timeout", "4s", *noting(fleet, stop_first), check=False).stderr
    assert f"{a.host}, which was done" in said and ran(fleet) == [a.host, b.host]


@contextlib.contextmanager
def held_at(fleet, node, *flags):
    """A roll whose command waits on `node` until the block ends. `said` is then its standard error."""
    hold = fleet.scratch / f"hold-{node.host}"
    hold.touch()
    before = ran(fleet).count(node.host)
    waiting = noting(fleet, 'while [ -e "$0/hold-$1" ]; do sleep 0.02; done')
    with subprocess.Popen(fleet.command("roll", *flags, *waiting), stderr=subprocess.PIPE, text=True) as roll:
        try:
            wait_until(lambda: ran(fleet).count(node.host) > before)
            yield roll
        finally:
            hold.unlink()
        roll.said = roll.stderr.read()


@pytest.mark.parametrize("victim", ["agent", "server", "service", "daemon"])
def test_a_crash_on_a_node_that_was_done_halts_the_roll_though_it_is_healthy_again(fleet, victim):
    fleet.write(program("files"))
    a, b = fleet.add(), fleet.add()
    # The last batch is followed by a check too.
    rest = [] if victim == "server" else [fleet.add().host]
    wait = ["--manifest", fleet.manifest, "--wait", "60s"]
    fleet.cli("aux list", *wait)

    def service():
        return a.daemon.status()["aux_services"]["services"][0]

    with held_at(fleet, b) as roll:
        if victim == "service":
            os.kill(service()["pid"], signal.SIGKILL)
            wait_until(lambda: service()["restarts"])
        elif victim == "daemon":
            a.daemon.stop()
            a.daemon.start()
        else:
            a.daemon.kill(victim)
    cause = {"service": "files started, and then failed", "daemon": "its daemon has restarted"}
    cause = cause.get(victim, f"its daemon's {victim} has crashed")
    assert roll.returncode == 1 and f"{a.host}, which was done: {cause}" in roll.said
    assert ran(fleet) == [a.host, b.host] and f"Unfinished: {a.host}." in roll.said

    if victim == "agent":
        said = fleet.cli("roll", "--resume", "--timeout", "8s", *noting(fleet)).stdout
        assert ran(fleet) == [a.host, b.host, a.host, *rest]
        assert re.search(f"{a.host}: .* has yet to stay so for [1-9]", said)


def test_a_node_that_keeps_crashing_after_the_command_halts_the_roll_there(fleet):
    first, _ = fleet.add(), fleet.add()
    command = fleet.command("roll", "--settle", "1m", "--timeout", "10m", *noting(fleet))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as roll:
        assert any("it is up" in line for line in roll.stdout)
        wait_until(lambda: first.daemon.kill("agent") or roll.poll(), 60, pause=0.3)
        assert f"{first.host}: it keeps failing: its daemon's agent has crashed" in roll.stderr.read()
    assert (roll.returncode, ran(fleet)) == (1, [first.host])


@pytest.mark.parametrize("when", ["during the roll", "during a halt", "after the roll"])
def test_a_drain_for_repair_outlasts_a_roll_that_once_drained_the_node(fleet, when):
    _, node = fleet.add(), fleet.add()
    if when == "during the roll":
        with held_at(fleet, node, "--drain") as roll:
            node.daemon.cli("drain")
        assert roll.returncode == 0, roll.said
    else:
        fleet.cli("roll", "--drain", "--", "test", "{host}", "!=", node.host, check=False)
        if when == "after the roll":
            fleet.cli("roll", "--resume", "--skip", node.host, "--", "true")
        assert drained(fleet) == [node.host]
        node.daemon.cli("undrain")
        node.daemon.cli("drain")
        assert "so it stays drained" in fleet.cli("roll", "--drain", "--resume", "--", "true").stdout
    assert drained(fleet) == [node.host]


def test_hosts_that_have_left_the_cluster_hold_up_nothing(fleet):
    a, leaving, c = (fleet.add() for _ in range(3))
    fleet.rm.register("127.0.1.97", state="SHUTDOWN")
    recent = fleet.rm.register("127.0.1.98", state="LOST", lastHealthUpdate=int(time.time() * 1000))
    report = fleet.report("status", code=1)
    assert (report["departed"], report["silent"][0]["hosts"]) == (["127.0.1.97"], ["127.0.1.98"])
    report = fleet.report("aux list", "--manifest", fleet.manifest, "--wait", "60s")
    assert report["departed"] == ["127.0.1.97", "127.0.1.98"] and len(report["applied"]) == 3
    recent["lastHealthUpdate"] -= 3_700_000
    assert "Departed 127.0.1.97, 127.0.1.98\n" in fleet.cli("status").stdout
    fleet.report("status", "--only", f"{a.host},127.0.1.97", code=1)

    with held_at(fleet, a) as roll:
        leaving.daemon.stop()
        leaving.listed["state"] = "SHUTDOWN"
    assert roll.returncode == 0 and ran(fleet) == [a.host, c.host], roll.said
    fleet.report("status", "--skip", f"{a.host},{c.host}", code=1)


def test_an_upgrade_on_a_node_that_was_done_is_no_crash(fleet):
    fleet.write(program("files"))
    a, b = fleet.add(), fleet.add()
    with held_at(fleet, b) as roll:
        a.daemon.cli("upgrade")
        fleet.write(program("files", "2"))
        fleet.cli("aux list", "--manifest", fleet.manifest, "--wait", "60s")
    assert roll.returncode == 0, roll.said


def test_what_would_harm_or_halt_is_refused_before_any_node_is_touched(fleet):
    good, lost = (
        fleet.add(),
        fleet.add(state="LOST", healthReport="gone\r\x1b[2J\nforged"),
    )
    injected = f"x$(touch${{IFS}}{fleet.scratch}/owned)"
    fleet.rm.register(injected), fleet.rm.register("-oProxyCommand")
    for dry in [["--dry-run"], []]:
        refused = fleet.cli("roll", "--drain", *dry, "--", "sh", "-c", "echo {host}", check=False)
        assert refused.returncode == 1 and refused.stderr.count("is not a host name") == 2
        assert f"{lost.host}: the ResourceManager lists it as LOST: gone  [2J forged" in refused.stderr
    assert not (fleet.scratch / "owned").exists() and drained(fleet) == []

    token = fleet.scratch / "token"
    run(BIN, "token", "create", token)
    said = fleet.cli("roll", "--only", good.host, *noting(fleet), token_file=token, check=False).stderr
    assert f"{good.host} cannot be checked" in said and ran(fleet) == []
    token.write_text(fleet.token("--read-only"))
    said = fleet.cli(
        "roll", "--drain", "--only", good.host, *noting(fleet), token_file=token, check=False
    ).stderr
    assert "403" in said and "No node is left drained" in said and ran(fleet) == []


def test_the_last_releases_command_rolls_its_daemons_to_todays(fleet):
    fleet.write(program("files"))
    nodes = [fleet.add(released_binary()) for _ in range(2)]
    for node in nodes:
        (fleet.scratch / f"dir-{node.host}").symlink_to(node.daemon.dir)
    upgrade = ["sh", "-c", '"$0" --dir "$(realpath "$1")" upgrade', BIN, fleet.scratch / "dir-{host}"]
    assert "release" in fleet.cli("roll", "--", *upgrade, check=False).stderr
    run(released_binary(), *fleet.command("roll", "--", *upgrade)[1:])
    report = fleet.report("status")
    assert report["release"] == run(BIN, "--version").stdout.split()[1]
    assert groups(report["services"]["files"]) == {"1 running": [node.host for node in nodes]}
