"""An MIT key distribution centre (KDC), and the keytabs and tickets of a secure cluster."""

import os
import secrets
from pathlib import Path

from . import accounts, programs
from .errors import ClusterError
from .layout import KDC_PORT, MASTER_HOSTS, Node

REALM = "TRIAL.TEST"
ADDRESS = f"{MASTER_HOSTS[0]}:{KDC_PORT}"

KRB5_CONF = f"""\
[libdefaults]
    default_realm = {REALM}
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_canonicalize_hostname = false
    rdns = false
    qualify_shortname = ""
    udp_preference_limit = 1
    forwardable = true

[realms]
    {REALM} = {{
        kdc = {ADDRESS}
    }}
"""

KDC_CONF = """\
[kdcdefaults]
    kdc_listen = {address}
    kdc_tcp_listen = {address}

[realms]
    {realm} = {{
        database_name = {dir}/principals
        key_stash_file = {dir}/stash
        max_renewable_life = 7d
        supported_enctypes = aes256-cts-hmac-sha1-96:normal aes128-cts-hmac-sha1-96:normal
    }}

[logging]
    kdc = STDERR
"""


def require_programs() -> None:
    programs.find("krb5kdc", "krb5-kdc")
    programs.find("kadmin.local", "krb5-admin-server")
    programs.find("kinit", "krb5-user")
    programs.find("curl", "curl")


class Kdc:
    """Every user has a principal of its own name, and `USER/HOST` for each host that it serves on."""

    def __init__(self, root: Path, nodes: list[Node]) -> None:
        self._root = root
        self._dir = root / "kdc"
        self._nodes = nodes

    def keytab(self, user: str) -> Path:
        """For the user's clients, and its servers on the masters. Each node has a keytab of its own."""
        return self._root / "keytabs" / f"{user}.keytab"

    def create(self, ticket_life: int | None) -> None:
        """`ticket_life` is in seconds, and applies to the principals of the nodes."""
        self._dir.mkdir(mode=0o700)
        (self._root / "keytabs").mkdir()
        (self._root / "tickets").mkdir()
        (self._dir / "krb5.conf").write_text(KRB5_CONF)
        (self._dir / "kdc.conf").write_text(KDC_CONF.format(address=ADDRESS, realm=REALM, dir=self._dir))
        password = secrets.token_hex(16)
        create = [programs.find("kdb5_util", "krb5-kdc"), "create", "-s"]
        programs.run(*self._prefix(), *create, stdin=f"{password}\n{password}\n")

        keytabs = {self.keytab(user): (user, self._principals(user)) for user in accounts.UIDS}
        keytabs |= {node.keytab: ("yarn", _node_principals(node)) for node in self._nodes}
        everyone = {principal for _, principals in keytabs.values() for principal in principals}
        requests = [f"addprinc -randkey {principal}" for principal in sorted(everyone)]
        if ticket_life:
            requests += [f"modprinc -maxlife {ticket_life}s yarn/{node.host}" for node in self._nodes]
        self.admin(*requests)
        for path, (user, principals) in keytabs.items():
            self._export(path, user, principals)
        for user in accounts.UIDS:
            accounts.make_dir(self._root / "tickets" / user, user, 0o700)

    def command(self) -> list[str]:
        return [*self._prefix(), programs.find("krb5kdc", "krb5-kdc"), "-n"]

    def admin(self, *requests: str) -> str:
        """Gives requests to kadmin.local, which works whether the KDC runs or not."""
        kadmin = [*self._prefix(), programs.find("kadmin.local", "krb5-admin-server"), "-p", "root"]
        # A failed request changes the exit code only if it is given as arguments.
        return "".join(programs.run(*kadmin, *request.split()) for request in requests)

    def rotate(self, node: Node) -> None:
        """Gives the node's principal a new key, and replaces its keytab. The old key stops working."""
        self.admin(f"change_password -randkey yarn/{node.host}")
        self._export(node.keytab, "yarn", _node_principals(node))

    def logged_in(self, user: str) -> list[str]:
        """Goes in front of a command, which then runs as the user, with a ticket."""
        cache = f"KRB5CCNAME=FILE:{self._root}/tickets/{user}/cache"
        prefix = [*accounts.as_user(user), "env", cache, f"USER={user}", f"LOGNAME={user}"]
        try:
            programs.run(*prefix, "klist", "-s")
        except ClusterError:
            programs.run(*prefix, "kinit", "-k", "-t", self.keytab(user), user)
        return prefix

    def _principals(self, user: str) -> list[str]:
        if user in accounts.JOB_USERS:
            # The ApplicationMaster of a YARN service logs in with the name of its node.
            return [user, *(f"{user}/{node.host}" for node in self._nodes)]
        return [user, *(f"{service}/{host}" for service in (user, "HTTP") for host in MASTER_HOSTS)]

    def _export(self, path: Path, user: str, principals: list[str]) -> None:
        new = path.with_suffix(".new")
        self.admin(f"ktadd -norandkey -k {new} {' '.join(principals)}")
        accounts.give(new, user, 0o400)
        os.replace(new, path)

    def _prefix(self) -> list[str]:
        return ["env", f"KRB5_CONFIG={self._dir}/krb5.conf", f"KRB5_KDC_PROFILE={self._dir}/kdc.conf"]


def _node_principals(node: Node) -> list[str]:
    return [f"yarn/{node.host}", f"HTTP/{node.host}"]
