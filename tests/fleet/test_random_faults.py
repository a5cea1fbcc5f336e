"""Real daemons keep the promises under random work and faults. `FAULT_SEED` chooses another history."""

import concurrent.futures
import contextlib
import http.client
import itertools
import os
import random
import threading
import time
from types import SimpleNamespace

from rigs import wait_until
from rigs.fleet import frozen
from rigs.replication import addresses, holders, join, lose_disk, set_address, start_app, wait_for_agreement

SEED = int(os.environ.get("FAULT_SEED", 1))


def status_of(call, *arguments):
    """The status, or None if the call may or may not have taken effect. Then the reply's body."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        reply = call(*arguments)
        return (reply.status if reply.status < 500 else None), reply.body
    return None, None


class History:
    def __init__(self, app, sleeper):
        self.app, self._sleeper, self._serial = app, sleeper, itertools.count()
        self.lock, self.is_over = threading.Lock(), threading.Event()
        self.live, self.kept, self.removed, self.winners = {}, set(), set(), {}

    def work(self, node, dice):
        """One caller on one node."""
        while not self.is_over.wait(dice.uniform(0, 0.1)):
            dice.choice([self.join, self.join, self.kill, self.set, self.remove, self.contest])(node, dice)

    def join(self, node, _):
        process = self._sleeper()
        status, member = status_of(join, node, self.app, process)
        if status != 200:
            return process.kill()
        with self.lock:
            assert member["index"] not in self.live, f"{member['instance']} has two live holders"
            self.live[member["index"]] = SimpleNamespace(host=node.host, process=process)

    def kill(self, _, dice):
        with self.lock:
            if self.live:
                self.live.pop(dice.choice(list(self.live))).process.kill()

    def set(self, node, _):
        name = f"name-{next(self._serial)}"
        if status_of(set_address, node, self.app, name, "h")[0] == 200:
            with self.lock:
                self.kept.add(name)

    def remove(self, node, _):
        with self.lock:
            if not self.kept:
                return
            name = self.kept.pop()
        if status_of(node.daemon.api, "DELETE", f"/v1/apps/{self.app}/addresses/{name}")[0] == 204:
            self.removed.add(name)

    def contest(self, node, _):
        name, host = f"contest-{int(time.monotonic())}", f"h{next(self._serial)}"
        if status_of(set_address, node, self.app, name, host, "if_absent=true")[0] == 200:
            assert self.winners.setdefault(name, host) == host, f"{name} has two winners"


def test_every_promise_holds_under_random_faults(fleet, firewall, sleeper):
    app, *nodes = start_app(fleet, 4, cluster_config="[limits]\naddresses = 10000")
    dice, history, master = random.Random(SEED), History(app, sleeper), [nodes[0]]

    def pause():
        time.sleep(dice.uniform(0.2, 1))

    def move(node):
        master[0] = node
        fleet.move_master(1, node)

    def partition(node):
        firewall.isolate(node)
        pause()

    def cut_one_way(node):
        firewall.cut(*dice.sample([node, dice.choice([other for other in nodes if other is not node])], 2))
        pause()

    def move_from_a_silent_master(node):
        firewall.isolate(master[0])
        move(node)
        pause()

    def freeze(node):
        with frozen(node.daemon):
            pause()

    def crash(node):
        node.daemon.kill("agent")

    def upgrade(node):
        node.daemon.cli("upgrade")

    def lose_one_disk(node):
        lose_disk(node)
        # The promise is for one loss at a time.
        wait_until(lambda: status_of(set_address, node, app, "probe", "h")[0] == 200)

    faults = [
        move,
        partition,
        cut_one_way,
        move_from_a_silent_master,
        freeze,
        crash,
        upgrade,
        lose_one_disk,
    ] * 2
    dice.shuffle(faults)
    with concurrent.futures.ThreadPoolExecutor(2 * len(nodes)) as pool:
        callers = [pool.submit(history.work, node, random.Random(dice.random())) for node in nodes * 2]
        try:
            for fault in faults:
                pause()
                fault(dice.choice([master[0], *nodes]))
                firewall.heal()
        finally:
            history.is_over.set()
    for caller in callers:
        caller.result()

    wait_until(lambda: holders(nodes[0], app) == {index: it.host for index, it in history.live.items()})
    wait_for_agreement(nodes, app)
    listed = addresses(nodes[0], app)
    assert history.kept <= listed.keys() and not history.removed & listed.keys()
    assert history.winners.items() <= listed.items()
    assert history.live and history.removed and history.winners
