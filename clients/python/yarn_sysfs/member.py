"""What a view holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Address(NamedTuple):
    """A pair that `socket.create_connection` takes."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        host, _, port = text.strip().rpartition(":")
        return cls(host.strip("[]"), int(port))


@dataclass(frozen=True)
class Member:
    """One line of `members`. What is not known is None."""

    component: str
    index: int | None
    instance: str | None
    hostname: str | None
    ip: str | None
    state: str | None
    ports: Mapping[str, int]

    @property
    def is_ready(self) -> bool:
        return self.state == "READY"

    @classmethod
    def parse(cls, line: str) -> Member:
        # A later release may add fields.
        component, index, instance, hostname, ip, state, ports = line.split()[:7]
        numbers = {}
        for pair in ports.split(",") if ports != "-" else ():
            name, port = pair.split("=")
            numbers[name] = int(port)
        return cls(
            component,
            int(index) if index != "-" else None,
            instance if instance != "-" else None,
            hostname if hostname != "-" else None,
            ip if ip != "-" else None,
            state if state != "-" else None,
            numbers,
        )
