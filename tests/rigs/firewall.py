"""Cuts and counts the traffic between a fleet's daemons, inside the tests' own network namespace."""

import json

import pytest

from rigs import require_programs, run
from rigs.fleet import FIRST_GROUP, PORT

MARKS = ", ".join(f"{group}: {group}" for group in range(FIRST_GROUP, FIRST_GROUP + 16))
RULES = f"""
table ip fleet {{
    counter traffic {{}}
    chain out {{
        type filter hook output priority 0
        tcp dport {PORT} ct state new ct mark set meta skgid map {{ {MARKS} }}
        ct mark >= {FIRST_GROUP} counter name traffic
    }}
    chain cuts {{
        type filter hook input priority 0
    }}
}}
"""


class Firewall:
    def __init__(self, fleet):
        self._fleet = fleet

    def cut(self, sender, receiver):
        """One way, whichever of the two has dialled."""
        add = "add rule ip fleet cuts ct mark"
        _apply(
            f"{add} {sender.group} ip daddr {receiver.host} tcp dport {PORT} drop\n"
            f"{add} {receiver.group} ip saddr {sender.host} tcp sport {PORT} drop"
        )

    def isolate(self, node):
        for other in self._fleet.nodes:
            if other is not node:
                self.cut(node, other)
                self.cut(other, node)

    def heal(self):
        _apply("flush chain ip fleet cuts")

    def take_byte_count(self):
        """Since the last call, in both directions and with the packets' headers."""
        listed = json.loads(run("nft", "--json", "reset counter ip fleet traffic").stdout)["nftables"]
        return next(entry["counter"]["bytes"] for entry in listed if "counter" in entry)


def _apply(rules):
    run("nft", "--file", "-", input=rules + "\n")


@pytest.fixture
def firewall(fleet):
    require_programs("nft")
    _apply(RULES)
    yield Firewall(fleet)
    _apply("delete table ip fleet")
