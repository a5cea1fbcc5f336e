"""Members and addresses that workers register, across the real cluster."""

import concurrent.futures
import os
import random
import signal
import subprocess
import sys
import threading
from subprocess import PIPE

import pytest

import rigs
from rigs.example_app import Example
from rigs.members import recipe, table
from rigs.script_jobs import shell, workers

# Adds up the ranks as examples/all_reduce.py does, with the same variables.
LIGHT = """
import os, socket, time
rank, master = int(os.environ["RANK"]), (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
peer = socket.create_server(master).accept()[0] if rank == 0 else None
while not peer:
    try:
        peer = socket.create_connection(master)
    except ConnectionRefusedError:
        time.sleep(0.1)
peer.send(bytes([rank + 1]))
print(f"rank {rank} has the sum {rank + 1 + peer.recv(1)[0]}")
"""


@pytest.mark.parametrize("kind", ["light", pytest.param("pytorch", marks=pytest.mark.long)])
def test_distributed_shell_gives_ranks_on_both_nodes_their_peers(cluster, tmp_path, kind):
    (tmp_path / "light.py").write_text(LIGHT)
    program = f"{sys.executable} {tmp_path}/light.py"
    if kind == "pytorch":
        rigs.require(os.environ.get("TORCH_PYTHON"), "TORCH_PYTHON does not name a Python that has PyTorch")
        program = f"{os.environ['TORCH_PYTHON']} {rigs.ROOT}/examples/all_reduce.py"
    script = f"export PROGRAM='{program}' GLOO_SOCKET_IFNAME=lo; echo $NM_HOST\n"
    script += recipe("PyTorch on distributed shell")
    switches = ["YARN_CONTAINER_RUNTIME_YARN_SYSFS=true", "YARN_SYSFS_ETC_HOSTS=true"]
    flags = [word for switch in switches for word in ("-shell_env", switch)]
    # No node has room for two of these.
    done, app = shell(cluster, tmp_path, script, *flags, "-num_containers", "2", "-container_memory", "5000")
    assert done.returncode == 0, done.stdout
    hosts, sums = zip(*(cluster.output(worker).splitlines() for worker in workers(cluster, app)), strict=True)
    assert len(set(hosts)) == 2
    assert sorted(sums) == ["rank 0 has the sum 3", "rank 1 has the sum 3"]


def test_members_keep_their_indexes_through_a_restart_of_the_master(cluster):
    example = Example(cluster)
    views = [cluster.view(node, example.app) for node in cluster.nodes]

    def join(node, id):
        claim = f"{cluster.binary} address set {example.app} leader {id}:1 --ephemeral --if-absent"
        flags = ["--detach", "--app", example.app, "--id", id, "--component", "rank", "--hostname", id]
        cluster.cli(node, "run", *flags, "--", "sh", "-c", f"{claim}; exec sleep 600")

    def wait_for(expected):
        cluster.until(lambda: all({row[3]: row[1] for row in table(view)} == expected for view in views))

    first, second = cluster.other(example.master_node), example.master_node
    join(first, "a")
    cluster.until(lambda: all(rigs.content_of(view / "addresses/leader") == "a:1\n" for view in views))
    join(second, "b")
    join(first, "c")
    wait_for({"a": "0", "b": "1", "c": "2"})
    for _ in range(2):
        example.restart_master()
        join(first, "d")
        wait_for({"a": "0", "b": "1", "c": "2", "d": "3"})
        cluster.cli(first, "container", "stop", "d")
        wait_for({"a": "0", "b": "1", "c": "2"})
    assert [(view / "addresses/leader").read_text() for view in views] == ["a:1\n"] * 2
    cluster.cli(first, "container", "stop", "a")
    wait_for({"b": "1", "c": "2"})
    cluster.until(lambda: not any((view / "addresses/leader").exists() for view in views))
    cluster.cli(first, "container", "stop", "c")
    cluster.cli(second, "container", "stop", "b")
    wait_for({})


class Ranks:
    """Workers that keep joining one application on every node, and ending."""

    def __init__(self, cluster, app):
        self.cluster, self.app, self.binary = cluster, app, rigs.released_binary()
        self.live, self.joined, self.refusals = {}, 0, []
        self.lock, self.is_over = threading.Lock(), threading.Event()

    def join(self, node):
        command = [self.binary, "--dir", node.sysfs_dir, "join", "--app", self.app, "--component", "rank"]
        script = "echo $YARN_SYSFS_INDEX; exec sleep 3600"
        worker = subprocess.Popen(
            [*command, "--ip", node.host, "--", "sh", "-c", script], stdout=PIPE, stderr=PIPE, text=True
        )
        if not (rank := worker.stdout.readline().strip()):
            return self.refusals.append(worker.communicate()[1])
        with self.lock:
            assert self.live.setdefault(rank, (node.host, worker))[1] is worker, f"rank {rank} is held twice"
            self.joined += 1

    def keep_joining(self, node):
        while not self.is_over.wait(0.2):
            self.join(node)
            with self.lock:
                if len(self.live) > 20:
                    self.end(random.choice(list(self.live)))

    def end(self, rank):
        worker = self.live.pop(rank)[1]
        worker.kill()
        worker.communicate()

    def wait_for_more(self):
        before = self.joined
        self.cluster.until(lambda: self.joined > before + 4)

    def wait_until_listed(self):
        expected = {rank: host for rank, (host, _) in self.live.items()}
        views = [self.cluster.view(node, self.app) for node in self.cluster.nodes]
        self.cluster.until(lambda: all({row[1]: row[4] for row in table(view)} == expected for view in views))


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kills", [1, pytest.param(10, marks=pytest.mark.long)])
def test_no_rank_is_held_twice_through_a_roll_from_the_last_release_and_killed_masters(cluster, kills):
    old = rigs.released_binary()
    for node in cluster.nodes:
        rigs.run(old, "--dir", node.sysfs_dir, "upgrade")
    example = Example(cluster, "--rm-only")
    ranks = Ranks(cluster, example.app)
    upgrade = ["sh", "-c", '"$0" --dir "$1/node${2##*.1}/sysfs" upgrade', rigs.BIN, cluster.dir, "{host}"]
    flags = ["--hadoop-conf", cluster.dir / "conf", "--token-file", cluster.dir / "cluster.token"]
    flags += ["--state-file", cluster.dir / "old-roll.json", "--settle", "1s"]

    with concurrent.futures.ThreadPoolExecutor() as pool:
        joiners = [pool.submit(ranks.keep_joining, node) for node in cluster.nodes]
        try:
            ranks.wait_for_more()
            rigs.run(old, "--dir", cluster.dir, "cluster", "roll", *flags, "--", *upgrade)
            ranks.binary = rigs.BIN
            ranks.wait_for_more()
            ranks.refusals.clear()
            homes = {example.master_node}
            for kill in range(kills):
                if kill == 5:
                    cluster.fail_over_rm(wait_for_standby=False)
                example.restart_master()
                homes.add(example.master_node)
                ranks.wait_for_more()
            ranks.is_over.set()
            for joiner in joiners:
                joiner.result()
            ranks.wait_until_listed()
            print(f"{ranks.joined} joins, masters on {len(homes)} nodes, refused: {ranks.refusals}")
        finally:
            ranks.is_over.set()
            concurrent.futures.wait(joiners)
            for rank in list(ranks.live):
                ranks.end(rank)
            for node in cluster.nodes:
                cluster.cli(node, "upgrade")
    ranks.wait_until_listed()


@pytest.mark.long
@pytest.mark.cluster(
    rm_ha=False, hdfs_ha=False, properties={"yarn.nm.liveness-monitor.expiry-interval-ms": "30000"}
)
def test_a_silent_nodes_member_stays_until_yarn_has_lost_the_node(cluster):
    example = Example(cluster)
    lost, home = cluster.other(example.master_node), example.master_node
    view = cluster.view(home, example.app)
    # With no command, this test's process is the member.
    rigs.run(cluster.binary, "--dir", lost.sysfs_dir, "join", "--app", example.app, "--component", "rank")
    cluster.stop_process(lost.daemon)

    def requests():
        sources = cluster.status(home)["yarn"]["sources"]
        return next(source["requests"] for source in sources if source["name"] == "resource_manager")

    cluster.until(lambda: cluster.status(home)["cluster"]["stale_apps"])
    before = requests()
    cluster.until(lambda: requests() >= before + 3)
    assert [row[2] for row in table(view)] == ["rank-0"]
    cluster.stop_process(lost.node_manager, signal.SIGKILL)
    cluster.until(lambda: not table(view))
    assert cluster.rm(f"/nodes/{lost.id}")["node"]["state"] == "LOST"
    cluster.cli(home, "address", "set", example.app, "alone", "host:1")
