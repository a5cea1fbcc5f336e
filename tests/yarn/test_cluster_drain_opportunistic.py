"""YARN places opportunistic containers whatever a node's label and size, so the plug-in sends them back."""

import pytest

from rigs import draining
from rigs.script_jobs import shell, workers

OPPORTUNISTIC = {
    "yarn.resourcemanager.opportunistic-container-allocation.enabled": "true",
    "yarn.nodemanager.opportunistic-containers-max-queue-length": "10",
}
pytestmark = [
    pytest.mark.long,
    pytest.mark.cluster(
        rm_ha=False, hdfs_ha=False, manifest=None, properties=draining.PROPERTIES | OPPORTUNISTIC
    ),
]


@pytest.mark.parametrize("has_label", [True, False], ids=["label", "size"])
def test_none_starts_or_waits_on_a_drained_node_and_their_job_succeeds(cluster, tmp_path, has_label):
    node = cluster.nodes[0]
    draining.use_label(cluster, node, has_label)
    drained = cluster.sysfs(node, "drain")
    assert (drained.returncode, drained.stderr) == (0, "")
    done, app = shell(
        cluster, tmp_path, "echo ran", "-num_containers", "12", "-container_type", "OPPORTUNISTIC"
    )
    assert done.returncode == 0, done.stdout
    assert sum(cluster.output(worker) == "ran\n" for worker in workers(cluster, app)) == 12
    assert not any(node.container_logs.glob(f"{app}/*/stdout"))
    stamp = app.removeprefix("application_")
    assert f"Sending back container_{stamp}" in cluster.processes.log(node.node_manager).read_text()
