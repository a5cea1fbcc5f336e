"""A seeded random walk over everything that can meet a drain, on real Hadoop, with jobs running.

Only a deadline may end a container, and the capacity must come back. One node drains by label and
the other by size. WALK_SEED and WALK_ROUNDS choose another walk; each round takes every kind of step.
"""

import os
import random
import signal
import time

import pytest

from rigs import draining
from rigs.draining import FULL, Job

pytestmark = draining.LABELLED


class Walk:
    """Each step returns False if no node is in a state for it."""

    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.jobs, self.drained, self.excluded = [], set(), set()
        # The ResourceManager lists an application twice on a node that reconnects with it, and later
        # removes it once. Until a failover, such a node's decommission then ends only by its timeout.
        self.reconnected = set()
        self.by_label, self.by_size = cluster.nodes
        draining.use_label(cluster, self.by_label, True)
        draining.use_label(cluster, self.by_size, False)

    def round(self):
        steps = [self.drain, self.drain, self.deadline, self.undrain, self.undrain, self.finish]
        steps += [self.decommission, self.recommission, self.fail_over]
        steps += [self.restart_node_manager, self.restart_daemon]
        self.random.shuffle(steps)
        while steps:
            self.give_jobs_to_open_nodes()
            step = next((step for step in steps if self.take(step)), None)
            if step:
                steps.remove(step)
            else:
                assert any(map(self.take, [self.recommission, self.undrain, self.drain, self.decommission]))

    def take(self, step):
        node = step()
        if node is False:
            return False
        print(
            f"{step.__name__} {node.name if node else ''}: {[job.node.name for job in self.jobs]}", flush=True
        )
        self.check()
        return True

    def check(self):
        for node in self.drained:
            self.cluster.until(lambda node=node: self.is_settled(node))
        # Two of the trial cluster's heartbeats. A later kill shows at the next step.
        time.sleep(0.5)
        assert [job.container for job in self.jobs if not job.is_alive()] == []
        assert {draining.stored_capacity(node) for node in self.cluster.nodes} <= {None, FULL}

    def is_settled(self, node):
        placement = draining.placement(self.cluster, node)
        return placement["stopped"] or "YARN still places" in (placement["error"] or "")

    def choose(self, is_fit=lambda _: True):
        """Prefers a node with jobs, where there is something to lose."""
        nodes = [node for node in self.cluster.nodes if is_fit(node)]
        nodes = [node for node in nodes if self.jobs_on(node)] or nodes
        return bool(nodes) and self.random.choice(nodes)

    def jobs_on(self, node):
        return [job for job in self.jobs if job.node == node]

    def give_jobs_to_open_nodes(self):
        nodes = set(self.cluster.nodes) - self.drained - self.excluded
        for node in nodes:
            self.cluster.until(lambda node=node: self.cluster.capacity(node) == FULL)
        for _ in range(3):
            if all(map(self.jobs_on, nodes)) or len(self.jobs) > 5:
                return
            closed = {node for node in self.drained if draining.placement(self.cluster, node)["stopped"]}
            self.jobs.append(Job(self.cluster))
            assert self.jobs[-1].node not in closed

    def drain(self):
        if node := self.choose(lambda node: node not in self.drained):
            self.cluster.cli(node, "drain", "--no-wait")
            self.drained.add(node)
        return node

    def deadline(self):
        node = self.choose()
        self.cluster.cli(node, "drain", "--timeout", "0", "--no-wait")
        self.drained.add(node)
        self.forget_jobs(node, self.jobs_on(node))
        self.cluster.cli(node, "drain")
        return node

    def undrain(self):
        if node := self.choose(lambda node: node in self.drained):
            self.cluster.cli(node, "undrain")
            self.drained.remove(node)
        return node

    def finish(self):
        if not self.jobs:
            return False
        job = self.random.choice(self.jobs)
        job.finish()
        self.forget_jobs(job.node, [job])
        return job.node

    def forget_jobs(self, node, jobs):
        for job in jobs:
            self.cluster.wait_for_end(job.app)
            self.jobs.remove(job)
        self.let_decommission_end(node)

    def let_decommission_end(self, node):
        if node in self.excluded - self.reconnected and not self.jobs_on(node):
            self.cluster.until(lambda: not self.cluster.processes.get(node.node_manager))

    def decommission(self):
        if node := self.choose(lambda node: node not in self.excluded):
            self.excluded.add(node)
            draining.exclude(self.cluster, *self.excluded)
            self.let_decommission_end(node)
        return node

    def recommission(self):
        if not (node := self.choose(lambda node: node in self.excluded)):
            return False
        if draining.stored_capacity(node) and (jobs := self.jobs_on(node)):
            # Hadoop itself would kill them, so the walk does as the daemon's warning says.
            self.cluster.until(
                lambda: "do not cancel" in (draining.placement(self.cluster, node)["error"] or "")
            )
            for job in jobs:
                job.finish()
            self.forget_jobs(node, jobs)
        self.excluded.remove(node)
        draining.exclude(self.cluster, *self.excluded)
        draining.revive(self.cluster, node)
        return node

    def fail_over(self):
        # A new ResourceManager shuts an excluded node down at once, drained or not.
        if self.excluded:
            return False
        cluster = self.cluster
        for name in cluster.options.resource_managers:
            cluster.wait_until_ready(name)
        old = cluster.active_rm()
        cluster.stop_process(old)
        for node in cluster.nodes:
            draining.revive(cluster, node)
        cluster.launch(old)
        self.reconnected.clear()
        return None

    def restart_node_manager(self):
        if node := self.choose(lambda node: node not in self.excluded):
            self.cluster.stop_process(node.node_manager, signal.SIGKILL)
            draining.revive(self.cluster, node)
            # The ResourceManager shows the node as running all along, so wait until it has reconnected.
            draining.let_yarn_act(self.cluster)
            self.reconnected |= {job.node for job in self.jobs_on(node)}
        return node

    def restart_daemon(self):
        node = self.choose()
        self.cluster.stop_process(node.daemon, self.random.choice([signal.SIGTERM, signal.SIGKILL]))
        self.cluster.start_process(node.daemon)
        return node

    def end(self):
        while self.take(self.recommission) or self.take(self.undrain):
            pass
        for node in self.cluster.nodes:
            self.cluster.until(lambda node=node: draining.placement(self.cluster, node) is None)
            assert (self.cluster.capacity(node), draining.labels(self.cluster, node)) == (FULL, [])
        draining.let_yarn_act(self.cluster)
        self.check()


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [
        pytest.param(1, 1, marks=pytest.mark.timeout(900)),
        pytest.param(2, 8, marks=[pytest.mark.long, pytest.mark.timeout(7200)]),
    ],
)
def test_only_a_deadline_ends_a_container_and_the_capacity_comes_back(cluster, seed, rounds):
    walk = Walk(cluster, int(os.environ.get("WALK_SEED", seed)))
    try:
        for _ in range(int(os.environ.get("WALK_ROUNDS", rounds))):
            walk.round()
        walk.end()
    finally:
        if walk.excluded:
            draining.exclude(cluster)
