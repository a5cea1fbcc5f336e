"""A roll and a canary on the real cluster."""

import collections
import concurrent.futures
import json
import os
import random
import signal

import pytest

import rigs
from rigs import BIN, ROOT
from rigs.aux_services import of_class, program
from rigs.cluster import SECURE, layout
from rigs.fleet import groups

SHUFFLE = of_class("mapreduce_shuffle", "1", "org.apache.hadoop.mapred.ShuffleHandler")
# Takes the tool, the cluster's directory, the new binary and the host.
RESTART = """
n=${3##*.1}
"$0" --dir "$1" stop nm$n
"$2" --dir "$1/node$n/sysfs" upgrade && "$0" --dir "$1" start nm$n
"""


def seat(cluster, words, *arguments, **options):
    """A `cluster` command on a machine that has only the site files and the keys."""
    flags = ["--hadoop-conf", cluster.dir / "conf", "--token-file", cluster.dir / "cluster.token"]
    if words == "roll":
        flags += ["--state-file", cluster.dir / "roll.json"]
    return rigs.run(
        BIN, "--dir", cluster.dir, "cluster", *words.split(), *flags, *arguments, timeout=600, **options
    )


def apply(cluster, *entries):
    cluster.put_file(layout.MANIFEST_PATH, json.dumps({"services": entries}).encode())
    manifest = cluster.options.filesystem + layout.MANIFEST_PATH
    done = seat(
        cluster, "aux list", "--manifest", manifest, "--wait", "3m", "--settle", "1s", "--json", check=False
    )
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.fixture
def shuffling(cluster):
    assert apply(cluster, SHUFFLE)[0] == 0
    yield cluster
    for node in cluster.nodes:
        cluster.cli(node, "upgrade")
        if not cluster.processes.get(node.node_manager):
            cluster.start_process(node.node_manager)
    for app in cluster.live_apps():
        cluster.kill(app)
    (cluster.dir / "roll.json").unlink(missing_ok=True)
    assert apply(cluster)[0] == 0


def restarting(cluster):
    return ["--", "sh", "-c", RESTART, ROOT / "hadoop/cluster", cluster.dir, BIN, "{host}"]


def node_managers(cluster):
    return [cluster.processes.get(node.node_manager).pid for node in cluster.nodes]


def test_a_roll_restarts_node_managers_and_upgrades_daemons_under_a_job(shuffling):
    cluster = shuffling
    words = [f"w{number}" for number in random.Random(2).choices(range(500), k=20_000)]
    for part in range(2):
        cluster.put_file(f"/rolled/in/{part}", "\n".join(words[part::2]).encode())
    before, late_reduce = node_managers(cluster), "-Dmapreduce.job.reduce.slowstart.completedmaps=1"

    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.tool, "examples", "wordcount", late_reduce, "/rolled/in", "/rolled/out")
        map_output = "node*/local/usercache/*/appcache/*/output/*/file.out*"
        cluster.until(lambda: job.done() or list(cluster.dir.glob(map_output)))
        assert not job.done(), job.result().stdout
        (app,) = cluster.live_apps()
        # Pausing the master makes the job outlast the roll, with map output from before it.
        master = cluster.pid_of(cluster.master(app))
        os.killpg(master, signal.SIGSTOP)
        try:
            said = seat(cluster, "roll", "--settle", "1s", *restarting(cluster)).stdout
        finally:
            os.killpg(master, signal.SIGCONT)
        report = job.result().stdout

    assert "the roll has finished" in said and not set(before) & set(node_managers(cluster))
    releases = groups(json.loads(seat(cluster, "status", "--json").stdout)["releases"])
    assert releases == {rigs.run(BIN, "--version").stdout.split()[1]: [node.host for node in cluster.nodes]}
    assert "Failed Shuffles=0" in report and "FAILED" not in report and len(cluster.attempts(app)) == 1
    lines = cluster.tool("fs", "-cat", "/rolled/out/part-*").stdout.splitlines()
    counted = {word: int(count) for word, count in (line.split("\t") for line in lines if "\t" in line)}
    assert counted == collections.Counter(words)


def test_a_command_that_breaks_the_first_node_halts_a_draining_roll_there(shuffling):
    cluster = shuffling
    first, second = cluster.nodes
    before, capacity = node_managers(cluster), cluster.capacity(first)
    stop = ["sh", "-c", '"$0" --dir "$1" stop "nm${2##*.1}"', ROOT / "hadoop/cluster", cluster.dir, "{host}"]
    halted = seat(cluster, "roll", "--drain", "--timeout", "15s", "--", *stop, check=False)
    assert halted.returncode == 1 and f"{first.host}: not healthy after 15s: " in halted.stderr
    assert "NodeManager" in halted.stderr and f"Left drained: {first.host}." in halted.stderr
    assert cluster.processes.get(second.node_manager).pid == before[1]
    assert cluster.status(second)["node"]["state"] == "running"

    seat(cluster, "roll", "--drain", "--wait-applications", "--settle", "1s", *restarting(cluster))
    assert not set(before) & set(node_managers(cluster))
    assert [cluster.capacity(node) for node in cluster.nodes] == [capacity] * 2
    assert seat(cluster, "doctor").stdout.count("all 2 nodes") > 5


def test_a_bad_shuffle_on_a_canary_never_reaches_the_other_node(shuffling):
    cluster = shuffling
    canary, other = cluster.nodes
    untouched = cluster.status(other)["aux_services"]["services"]
    bad = {"properties": {"class.name": "org.apache.hadoop.mapred.NoSuchShuffle"}}
    staged = SHUFFLE | {"staged": {"version": "2", "hosts": [canary.host], "configuration": bad}}
    code, report = apply(cluster, staged)
    (failure,) = report["failed"]
    assert (code, failure["hosts"]) == (1, [canary.host]) and "NoSuchShuffle" in failure["value"]
    cluster.until(lambda: apply(cluster, staged)[1]["applied"] == [other.host])
    assert f"PROBLEM  {canary.host}: mapreduce_shuffle: " in seat(cluster, "status", check=False).stdout
    assert cluster.status(other)["aux_services"]["services"] == untouched
    assert apply(cluster, SHUFFLE, program("witness"))[0] == 0


@SECURE
def test_a_ticket_and_a_read_only_token_are_enough_on_a_kerberos_cluster(cluster):
    token = rigs.run(BIN, "token", "print", cluster.dir / "cluster.token", "--read-only").stdout
    command = [*cluster.logged_in("alice"), cluster.binary, "--dir", cluster.dir, "cluster", "status"]
    shown = rigs.run(*command, env=cluster.environment(None) | {"YARN_SYSFS_TOKEN": token}).stdout
    assert shown.startswith("Nodes    2 of 2 answered")
