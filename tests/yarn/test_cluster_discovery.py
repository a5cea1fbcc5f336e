"""What an ApplicationMaster tells its own node reaches its workers on every node, on real Hadoop.

Run with -s to see how long that took, and set AM_RESTARTS for more samples.
"""

import os
import shutil
import time

import pytest

from rigs import BIN, content_of
from rigs.example_app import Example

RESTARTS = int(os.environ.get("AM_RESTARTS", "1"))


@pytest.fixture(scope="module")
def example(session_cluster):
    example = Example(session_cluster)
    yield example
    session_cluster.kill(example.app)


def test_workers_reconnect_to_each_new_attempt(cluster, example):
    for _ in range(RESTARTS):
        example.restart_master()
        example.check_reconnection("address set")


def test_upgrading_both_daemons_disturbs_nothing(cluster, example, scratch):
    reader = f"""echo ready
        until [ -e {scratch}/stop ]; do read -r line </hadoop/yarn/sysfs/node.json || exit; done
        echo unharmed
    """
    _, reading = cluster.submit_script(reader)
    cluster.until(lambda: "ready" in cluster.output(reading))
    before = cluster.containers(example.app)
    losses = [example.events(worker, "lost") for worker in example.workers]
    newer = shutil.copy(BIN, cluster.dir / "bin" / "yarn-sysfs-newer")

    for node in cluster.nodes:
        cluster.cli(node, "upgrade", "--binary", newer)
        assert os.readlink(f"/proc/{cluster.processes.get(node.daemon).pid}/exe") == str(newer)

    (scratch / "stop").touch()
    cluster.until(lambda: "unharmed" in cluster.output(reading) or cluster.output(reading, "stderr"))
    assert cluster.output(reading, "stderr") == ""
    assert cluster.containers(example.app) == before
    assert [example.events(worker, "lost") for worker in example.workers] == losses
    example.restart_master()
    example.check_reconnection("after an upgrade")


def test_a_node_whose_daemon_was_down_catches_up(cluster, example):
    home, app = example.master_node, example.app
    away = cluster.other(home)
    (worker,) = (worker for worker, node in example.workers.items() if node == away)

    def publish(version):
        path = cluster.dir / "service.json"
        path.write_text(f'{{ "name": "é", "version": {version} }}')
        cluster.cli(home, "publish", app, path)
        cluster.cli(home, "address", "set", app, "ui", f"[::1]:{version}")
        return path.read_text(), f"[::1]:{version}\n"

    def wait_in_the_worker_for(expected):
        view = cluster.view_in(worker)
        cluster.until(
            lambda: (content_of(view / "service.json"), content_of(view / "addresses/ui")) == expected
        )

    wait_in_the_worker_for(publish(1))
    # The drain keeps the next attempt off this node, where it could not start.
    cluster.cli(away, "drain", "--no-wait")
    cluster.stop_process(away.daemon)
    example.restart_master()
    # The silent node may hold changes of the last attempt, so the handover waits for it.
    with pytest.raises(AssertionError, match="the handover waits .* Nothing has changed"):
        publish(2)
    assert example.events(worker, "read")[-1][1] != example.address

    cluster.start_process(away.daemon)
    example.check_reconnection("with a daemon down")
    last = publish(3)
    wait_in_the_worker_for(last)

    cluster.stop_process(home.daemon)
    cluster.until(lambda: any(peer["error"] for peer in cluster.status(away)["cluster"]["peers"]))
    wait_in_the_worker_for(last)
    cluster.start_process(home.daemon)
    wait_in_the_worker_for(publish(5))


def test_a_master_that_tells_only_the_resource_manager_is_found_across_a_failover(cluster):
    example = Example(cluster, "--rm-only")
    for _ in range(RESTARTS):
        example.restart_master()
        example.check_reconnection("RM only")

    before = cluster.active_rm()
    cluster.fail_over_rm(wait_for_standby=False)
    assert cluster.active_rm() != before
    for node in cluster.nodes:
        assert content_of(cluster.view(node, example.app) / "addresses/am") == example.address + "\n"
    cluster.until(lambda: cluster.app(example.app)["state"] == "RUNNING")
    for _ in range(RESTARTS):
        example.restart_master()
        example.check_reconnection("RM only, after a failover")

    cluster.kill(example.app)
    cluster.until(lambda: not any(cluster.view(node, example.app).exists() for node in cluster.nodes))


@pytest.mark.long
@pytest.mark.timeout(900)
def test_settled_applications_cost_the_resource_manager_the_same_however_many(cluster, example):
    def requests():
        sources = [cluster.status(node)["yarn"]["sources"] for node in cluster.nodes]
        return [sum(each["requests"] for each in node if each["name"] != "node_manager") for node in sources]

    for more in (0, 7):
        for _ in range(more):
            Example(cluster)
        time.sleep(5)
        before = requests()
        time.sleep(60)
        spent = [now - was for now, was in zip(requests(), before, strict=True)]
        print(f"\n{1 + more} applications: each node's requests in a minute: {spent}", end="")
        assert max(spent) <= 3
