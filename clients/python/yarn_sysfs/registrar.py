"""Registers this process and its addresses with the node's daemon."""

from __future__ import annotations

import contextlib
import http.client
import json
import math
import os
import re
import socket
import time
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote, urlencode

from .member import Address, Member

_TIMEOUT_SECONDS = 60
# How long a daemon may take to come back from a crash or an upgrade.
_RESTART_SECONDS = 15
_PAUSE_SECONDS = 0.02


class RefusedError(Exception):
    """The daemon said no. `code` is the API's, such as "conflict"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Registrar:
    """Writes to one application: by default this container's. A daemon that is away raises OSError."""

    def __init__(self, app: str | None = None, daemon_dir: str | os.PathLike[str] | None = None) -> None:
        own_app = _own_app()
        if not (app := app or own_app):
            raise ValueError("this is not a container of an application; name one")
        self.app = app
        self._container = os.environ.get("YARN_SYSFS_CONTAINER") if app == own_app else None
        self._instance = os.environ.get("YARN_SYSFS_INSTANCE") if app == own_app else None
        directory = daemon_dir or os.environ.get("YARN_SYSFS_DIR") or "/run/yarn-sysfs"
        self._socket = os.path.join(directory, "api.sock")

    def join(
        self,
        component: str,
        ports: Mapping[str, int | Literal["auto"]] | None = None,
        ip: str | None = None,
        ready: bool = True,
        *,
        index: int | None = None,
        keep: bool = False,
    ) -> Member:
        """Makes this process a member until it ends, or with `keep` until it is removed.

        The daemon chooses each port that is "auto", and by default the address and the index.
        """
        ports = ports or {}
        wanted = {
            "component": component,
            "index": index,
            "hostname": None if ip else os.environ.get("NM_HOST") or None,
            "ip": ip,
            "ports": {name: port for name, port in ports.items() if port != "auto"},
            "auto_ports": [name for name, port in ports.items() if port == "auto"],
            "unready": not ready,
            "keep": keep,
            "container": self._container,
        }
        joined = self._call("POST", "members", wanted)
        self._instance = joined["instance"]
        return Member(**{name: joined[name] for name in Member.__dataclass_fields__})

    def set_ready(self, ready: bool = True) -> None:
        if not self._instance:
            raise ValueError("this process is no member; join first")
        self._call("PUT", f"members/{quote(self._instance, safe='')}/ready", {"ready": ready})

    def set_address(
        self, name: str, address: Address, ephemeral: bool = False, if_absent: bool = False
    ) -> bool:
        """Returns False if `if_absent` is set and another address holds the name.

        An ephemeral address goes when this process ends.
        """
        query = urlencode({"ephemeral": json.dumps(ephemeral), "if_absent": json.dumps(if_absent)})
        try:
            self._call(
                "PUT", f"addresses/{quote(name, safe='')}?{query}", {"host": address[0], "port": address[1]}
            )
        except RefusedError as error:
            if if_absent and error.code == "conflict":
                return False
            raise
        return True

    def remove_address(self, name: str) -> None:
        self._call("DELETE", f"addresses/{quote(name, safe='')}")

    def _call(self, method: str, route: str, body: object = None) -> Any:
        """Every call here is safe to repeat, so it outlasts a crash or an upgrade of the daemon."""
        path = f"/v1/apps/{quote(self.app, safe='')}/{route}"
        was_cut_off = False
        give_up = math.inf
        while True:
            try:
                status, content = self._exchange(method, path, body)
                break
            except (ConnectionError, FileNotFoundError, http.client.HTTPException) as error:
                was_cut_off |= not isinstance(error, (ConnectionRefusedError, FileNotFoundError))
                give_up = min(give_up, time.monotonic() + _RESTART_SECONDS)
                # A daemon that was stopped on purpose has removed its socket.
                if not (was_cut_off or os.path.exists(self._socket)) or time.monotonic() > give_up:
                    raise ConnectionError(f"cannot reach the daemon on {self._socket}: {error}") from error
                time.sleep(_PAUSE_SECONDS)
        if status < 300:
            return content
        if method == "DELETE" and was_cut_off and content["code"] == "not_found":
            # The attempt that was cut off did the deleting.
            return None
        raise RefusedError(content["code"], content["message"])

    def _exchange(self, method: str, path: str, body: object) -> tuple[int, Any]:
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_TIMEOUT_SECONDS)
            connection.sock.connect(self._socket)
            connection.request(method, path, None if body is None else json.dumps(body))
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")


def _own_app() -> str | None:
    if app := os.environ.get("YARN_SYSFS_APP"):
        return app
    of_yarn = re.fullmatch(r"container_(?:e\d+_)?(\d+_\d+)_\d+_\d+", os.environ.get("CONTAINER_ID", ""))
    return f"application_{of_yarn[1]}" if of_yarn else None
