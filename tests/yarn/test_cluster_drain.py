"""Draining a node through the ResourceManager, on real Hadoop."""

import json

import pytest

from rigs.draining import FULL, PREEMPTED, SMALLEST_CONTAINER, Job, let_yarn_act
from rigs.example_app import Example
from rigs.script_jobs import NO_VIEW
from rigs.scripted_master import ScriptedMaster


def test_a_drained_node_gets_no_new_container_and_loses_none(cluster):
    example = Example(cluster)
    before = cluster.containers(example.app)
    pids = {container: cluster.pid_of(container) for container in before}
    drained = example.master_node
    other = cluster.other(drained)

    def state():
        return json.loads((cluster.view_in(example.master) / "node.json").read_text())["state"]

    cluster.cli(drained, "drain", "--no-wait")
    assert (cluster.capacity(drained), state()) == (SMALLEST_CONTAINER, "draining")
    assert example.grow(3) == {other}

    cluster.fail_over_rm(wait_for_standby=False)
    assert example.grow(2) == {other}
    assert before.items() <= cluster.containers(example.app).items()
    assert {container: cluster.pid_of(container) for container in before} == pids
    assert len(cluster.attempts(example.app)) == 1

    cluster.cli(drained, "undrain")
    assert (cluster.capacity(drained), state()) == (FULL, "running")
    cluster.cli(other, "drain", "--no-wait")
    assert example.grow(1) == {drained}


def test_a_container_granted_before_a_drain_starts_and_a_deadline_ends_it(cluster):
    master = ScriptedMaster(cluster, 128)
    worker = master.wait_for_grant()
    for node in cluster.nodes:
        cluster.cli(node, "drain", "--no-wait")
    master.tell("start")
    cluster.until(lambda: cluster.pid_of(worker))

    for node in cluster.nodes:
        cluster.cli(node, "drain", "--timeout", "0")
    assert PREEMPTED in cluster.wait_for_end(master.app)["diagnostics"]
    cluster.until(lambda: all(cluster.capacity(node) == (0, 0) for node in cluster.nodes))

    # The size to go back to is in the daemon's store.
    first, second = cluster.nodes
    cluster.stop_process(first.daemon)
    cluster.start_process(first.daemon)
    for node in (first, second):
        cluster.cli(node, "undrain")
        assert cluster.capacity(node) == FULL


def test_a_deadline_has_yarn_preempt_a_lone_smallest_container(cluster):
    app, container = cluster.submit_script("echo ready; sleep 600", memory=SMALLEST_CONTAINER[0])
    cluster.until(lambda: "ready" in cluster.output(container))
    node = cluster.containers(app)[container]
    cluster.cli(node, "drain", "--no-wait")
    # At zero, a failover would shut the NodeManager down, and the container with it.
    assert cluster.capacity(node) == SMALLEST_CONTAINER
    cluster.cli(node, "drain", "--timeout", "0")
    assert PREEMPTED in cluster.wait_for_end(app)["diagnostics"]


def test_a_plain_drain_after_deadlines_kills_nothing(cluster):
    job = Job(cluster)
    node = job.node
    cluster.cli(node, "drain", "--timeout", "0")
    assert PREEMPTED in cluster.wait_for_end(job.app)["diagnostics"]
    cluster.cli(cluster.other(node), "drain", "--no-wait", "--force")
    cluster.cli(node, "undrain")

    # The whole capacity, and a timeout that has run out.
    for memory, timeout in [(0, 0), (FULL[0], -1)]:
        resize = {"resource": {"memory": memory, "vCores": FULL[1]}, "overCommitTimeout": timeout}
        cluster.rm(f"/nodes/{node.id}/resource", "POST", resize)
    cluster.until(lambda: cluster.capacity(node) == FULL)
    job = Job(cluster)
    cluster.cli(cluster.other(node), "undrain")
    cluster.cli(node, "drain", "--no-wait")
    let_yarn_act(cluster)
    assert (job.node, job.is_alive(), cluster.capacity(node)) == (node, True, SMALLEST_CONTAINER)


@pytest.mark.long
@pytest.mark.cluster(
    rm_ha=False,
    hdfs_ha=False,
    plugin=False,
    manifest=None,
    properties={"yarn.scheduler.capacity.lazy-preemption-enabled": "true"},
    daemon_config="[resources]\nstop_grace_seconds = 3",
)
def test_a_deadline_ends_an_untracked_container_that_yarn_does_not_preempt(cluster):
    job = Job(cluster, "trap 'echo TERM; while :; do sleep 1; done' TERM")
    assert cluster.cli(job.node, "drain", "--timeout", "0").endswith("drained: no container is left\n")
    assert not job.is_alive() and "TERM" in cluster.output(job.container)
    assert "exitCode: 137" in cluster.wait_for_end(job.app)["diagnostics"]


@pytest.mark.long
def test_a_drain_outlasts_a_restart_of_the_nodemanager(cluster):
    node = cluster.nodes[0]
    cluster.cli(node, "drain")
    cluster.stop_process(node.node_manager)
    cluster.start_process(node.node_manager)
    cluster.until(lambda: cluster.capacity(node) == (0, 0))
    cluster.cli(node, "undrain")
    assert cluster.capacity(node) == FULL


@pytest.mark.long
def test_an_empty_drained_nodemanager_outlives_failovers_and_starts_no_worker(cluster):
    node, other = cluster.nodes
    pid = cluster.processes.get(node.node_manager).pid

    def own_size():
        return cluster.nm(node, "/info")["nodeInfo"]["totalPmemAllocatedContainersMB"]

    cluster.cli(node, "drain")
    cluster.until(lambda: own_size() == 0)
    cluster.fail_over_rm()
    cluster.until(lambda: cluster.capacity(node) == (0, 0))

    # With the daemon stopped, the moment before it shrinks the node again lasts.
    cluster.cli(other, "drain", "--force")
    cluster.stop_process(node.daemon)
    try:
        cluster.fail_over_rm()
        assert cluster.capacity(node)[0] > 0
        cluster.until(lambda: cluster.capacity(other) == (0, 0))
        master = ScriptedMaster(cluster, 128, env=NO_VIEW)
        worker = master.wait_for_grant()
        master.tell("start")
        log = cluster.processes.log(node.node_manager)
        cluster.until(lambda: f"Sending back {worker}" in log.read_text())
        assert cluster.pid_of(master.container) and not cluster.pid_of(worker)
    finally:
        cluster.start_process(node.daemon)

    for each in cluster.nodes:
        cluster.cli(each, "undrain")
        assert cluster.capacity(each) == FULL
    assert (cluster.processes.get(node.node_manager).pid, own_size()) == (pid, FULL[0])
