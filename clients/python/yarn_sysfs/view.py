"""Reads a view, and waits for it to change."""

from __future__ import annotations

import contextlib
import errno
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from ._inotify import Inotify
from .member import Address, Member

_Found = TypeVar("_Found")
# A daemon that is stopped and started makes a new mount, of which no watch hears.
_RECHECK_SECONDS = 1.0
# What a view gives while its daemon is away: its mount is dead, or has been taken off.
_AWAY = {errno.ENOTCONN, errno.ECONNABORTED, errno.ENOENT}


class ApplicationRemovedError(FileNotFoundError):
    """The view is gone for good."""


class View:
    """One application's view: by default this container's.

    A wait outlasts a restart of the daemon. It raises TimeoutError when it runs out, and
    ApplicationRemovedError when the application is removed.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("YARN_SYSFS_VIEW") or "/hadoop/yarn/sysfs")
        if not (self.path / "node.json").exists():
            raise FileNotFoundError(errno.ENOENT, "there is no live view", str(self.path))

    def members(self, component: str | None = None) -> list[Member]:
        """Ready or not, by component and then index."""
        return [Member.parse(line) for line in self._lines(component)]

    def me(self) -> Member | None:
        own = os.environ.get("YARN_SYSFS_INSTANCE") or self._read("self/instance")
        if not own:
            return None
        line = re.search(rf"^\S+ \S+ {re.escape(own.strip())} .*", self._members(), re.MULTILINE)
        return Member.parse(line[0]) if line else None

    def stale_since(self) -> float | None:
        """The `time.time()` at which this node lost touch with the others. None if the view is current."""
        since = json.loads(self._read("sync.json") or "{}").get("since")
        return None if since is None else float(since) / 1000

    def watch(self, component: str | None = None) -> Iterator[list[Member]]:
        """Yields the members now, and after each change."""
        last = None
        for members in self._follow_members(component, None):
            if members != last:
                last = members
                yield list(members)

    def wait_for_members(self, component: str, count: int, timeout: float | None = None) -> list[Member]:
        """Returns the ready members, once there are at least `count`."""
        ready: list[Member] = []
        for members in self._follow_members(component, timeout):
            if len(ready := [member for member in members if member.is_ready]) >= count:
                return ready
        raise TimeoutError(f"{component!r} has {len(ready)} of {count} members ready")

    def get_address(
        self, name: str, other_than: Address | None = None, timeout: float | None = None
    ) -> Address:
        """Waits until `name` has an address, which is not the one that has failed."""
        if "/" in name or not name.strip("."):
            raise ValueError(f"{name!r} cannot name an address")
        for text in self._looks(lambda: self._read(f"addresses/{name}"), timeout):
            if text and (address := Address.parse(text)) != other_than:
                return address
        names = sorted(os.listdir(self.path / "addresses"))
        raise TimeoutError(f"{name!r} has no {'other ' if other_than else ''}address; the names are {names}")

    def _follow_members(self, component: str | None, timeout: float | None) -> Iterator[list[Member]]:
        """Parses only the lines that have changed."""
        parsed: dict[str, Member] = {}
        for lines in self._looks(lambda: self._lines(component), timeout):
            parsed = {line: parsed.get(line) or Member.parse(line) for line in lines}
            yield [parsed[line] for line in lines]

    def _lines(self, component: str | None) -> list[str]:
        prefix = "" if component is None else f"{component} "
        return [line for line in self._members().splitlines() if line.startswith(prefix)]

    def _members(self) -> str:
        if (text := self._read("members")) is None:
            raise FileNotFoundError(errno.ENOENT, "the view is being removed", str(self.path))
        return text

    def _read(self, name: str) -> str | None:
        """None if the view is there and lacks the file."""
        try:
            return (self.path / name).read_text(encoding="utf-8")
        except FileNotFoundError:
            self._require_view()
            return None

    def _require_view(self) -> None:
        # On the host, a daemon that stops takes the directory of all applications with it.
        applications = self.path.absolute().parent.parent
        had_daemon = applications.exists()
        try:
            (self.path / "node.json").stat()
        except FileNotFoundError:
            if had_daemon and applications.exists():
                message = "the application was removed"
                raise ApplicationRemovedError(errno.ENOENT, message, str(self.path)) from None
            raise

    def _looks(self, look: Callable[[], _Found], timeout: float | None) -> Iterator[_Found]:
        """Yields what `look` finds at once, and then whenever the view may have changed."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # Closing an inotify instance that has watches takes milliseconds, so the first look has none.
        is_watching = False
        with contextlib.closing(Inotify()) as inotify:
            while True:
                try:
                    self._require_view()
                    # Watching comes before reading, so that no change falls between the two.
                    if is_watching:
                        inotify.add(self.path)
                        inotify.add(self.path / "addresses")
                    found = look()
                except ApplicationRemovedError:
                    raise
                except OSError as error:
                    if error.errno not in _AWAY or time.monotonic() >= deadline:
                        raise
                else:
                    yield found
                if (left := deadline - time.monotonic()) <= 0:
                    return
                if is_watching:
                    inotify.wait(min(left, _RECHECK_SECONDS))
                is_watching = True
