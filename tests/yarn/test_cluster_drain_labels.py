"""A drain by label beside one by size, and beside YARN's own decommission, on real Hadoop."""

import json
import subprocess

import pytest

from rigs import draining
from rigs.draining import FULL, LABEL, PREEMPTED, SMALLEST_CONTAINER, Job, ReportingMaster, let_yarn_act

pytestmark = draining.LABELLED


def use_labels(cluster, are_used):
    for node in cluster.nodes:
        draining.use_label(cluster, node, are_used)


def test_with_labels_a_master_hears_and_its_requests_wait_for_a_wholly_drained_cluster(cluster):
    use_labels(cluster, True)
    master = ReportingMaster(cluster)
    home, other = master.node, cluster.other(master.node)
    cluster.cli(home, "drain", "--no-wait")
    cluster.until(lambda: [master.container] in master.heard("notice"))
    master.ask()
    worker, node = master.wait_for_worker(1)
    assert node == other

    drained = cluster.sysfs(other, "drain", "--no-wait")
    assert (drained.returncode, drained.stderr) == (0, "")
    assert [(draining.labels(cluster, n), cluster.capacity(n)) for n in cluster.nodes] == [
        ([LABEL], FULL)
    ] * 2
    master.ask()
    let_yarn_act(cluster)
    assert (len(master.heard("started")), master.heard("ended")) == (1, [])
    cluster.cli(home, "undrain")
    assert master.wait_for_worker(2)[1] == home

    # The worker goes, but its application could still fetch what it wrote.
    said = cluster.cli(other, "drain", "--timeout", "0")
    assert f"may still fetch data from this node: 1 ({master.app})" in said
    cluster.until(lambda: master.heard("ended") == [[worker, "-102"]])
    command = [cluster.binary, "--dir", other.sysfs_dir, "drain", "--wait-applications"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as drain:
        try:
            assert master.app in drain.stdout.readline() and drain.poll() is None
            cluster.kill(master.app)
            assert drain.wait(120) == 0 and drain.stdout.read().endswith("drained: no container is left\n")
        finally:
            drain.kill()
    cluster.cli(other, "undrain")
    assert [(draining.labels(cluster, n), cluster.capacity(n)) for n in cluster.nodes] == [([], FULL)] * 2


def test_without_labels_a_master_hears_and_the_last_node_stays_open_for_it(cluster):
    use_labels(cluster, False)
    master = ReportingMaster(cluster)
    home, other = master.node, cluster.other(master.node)
    cluster.cli(home, "drain", "--no-wait")
    cluster.until(lambda: [master.container] in master.heard("notice"))

    last = cluster.sysfs(other, "drain", "--no-wait", "--json")
    assert "YARN still places containers here" in last.stderr and not json.loads(last.stdout)["empty"]
    master.ask()
    assert master.wait_for_worker(1)[1] == other

    forced = cluster.sysfs(other, "drain", "--no-wait", "--force")
    assert "YARN refuses every request for more than 64 memory-mb" in forced.stderr
    assert (cluster.capacity(other), master.heard("ended")) == (SMALLEST_CONTAINER, [])


@pytest.mark.long
def test_a_nodes_own_label_comes_back(cluster):
    node = cluster.nodes[0]
    draining.use_label(cluster, node, True)
    admin = cluster.java("org.apache.hadoop.yarn.client.cli.RMAdminCLI", "-addToClusterNodeLabels", "ssd")
    subprocess.run(admin, env=cluster.environment(None), check=True, capture_output=True)
    replace = f"/nodes/{node.id}/replace-labels"
    cluster.rm(f"{replace}?labels=ssd", "POST", {})
    try:
        cluster.cli(node, "drain")
        assert draining.labels(cluster, node) == [LABEL]
        cluster.stop_process(node.daemon)
        cluster.start_process(node.daemon)
        cluster.cli(node, "undrain")
        assert draining.labels(cluster, node) == ["ssd"]
        # So does a ResourceManager that was the standby at the undrain, and has a label store of its own.
        cluster.stop_process(node.daemon)
        cluster.start_process(node.daemon)
        cluster.rm(f"{replace}?labels={LABEL}", "POST", {})
        cluster.until(lambda: draining.labels(cluster, node) == ["ssd"])
    finally:
        cluster.rm(replace, "POST", {})


@pytest.mark.long
@pytest.mark.parametrize("has_label", [True, False], ids=["label", "size"])
def test_a_drain_beside_a_decommission_kills_nothing_and_keeps_the_capacity(cluster, has_label):
    use_labels(cluster, has_label)
    job = Job(cluster, memory=1024)
    node = job.node
    cluster.cli(node, "drain", "--no-wait")
    draining.exclude(cluster, node)
    try:
        let_yarn_act(cluster)
        assert job.is_alive() and draining.stored_capacity(node) == (None if has_label else FULL)
        assert ("do not cancel" in (draining.placement(cluster, node)["error"] or "")) != has_label
    finally:
        draining.exclude(cluster)
    if has_label:
        let_yarn_act(cluster)
        assert job.is_alive()
    else:
        # The warning is true: Hadoop gives back the size that it found, with a timeout of zero.
        assert PREEMPTED in cluster.wait_for_end(job.app)["diagnostics"]
    cluster.cli(node, "undrain")
    assert cluster.capacity(node) == FULL
