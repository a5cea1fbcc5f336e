"""Automatic ports on the real cluster, where containers share their node's network."""

import sys

import pytest

from rigs import ROOT, require
from rigs.members import recipe
from rigs.script_jobs import shell, workers

DASK = ROOT / "target" / "dask" / "bin"
FLAGS = [
    "-shell_env",
    "YARN_CONTAINER_RUNTIME_YARN_SYSFS=true",
    "-num_containers",
    "5",
    "-container_memory",
    "1000",
]
# Each listens on every address, so no two can have one port. Each calls all, and waits for all calls.
LIGHT = """
import os, socket
from yarn_sysfs import Registrar, View
server = socket.create_server(("", int(os.environ["YARN_SYSFS_PORT_PEER"])))
Registrar().set_ready()
for member in View().wait_for_members("node", 5, timeout=120):
    socket.create_connection((member.ip, member.ports["peer"])).send(bytes([View().me().index]))
print(View().me().ip == os.environ["NM_HOST"], sum(server.accept()[0].recv(1)[0] for _ in range(5)))
"""


def outputs(cluster, tmp_path, script):
    done, app = shell(cluster, tmp_path, script, *FLAGS)
    assert done.returncode == 0, done.stdout
    return [cluster.output(worker) for worker in workers(cluster, app)]


def test_more_workers_than_nodes_reach_each_other_on_automatic_ports(cluster, tmp_path):
    (tmp_path / "light.py").write_text(LIGHT)
    program = f"{sys.executable} -B {tmp_path}/light.py"
    script = f"""export PYTHONPATH={ROOT}/clients/python
        yarn-sysfs join --component node --port peer=auto --unready -- {program}"""
    assert outputs(cluster, tmp_path, script) == ["True 10\n"] * 5


@pytest.mark.long
def test_dask_forms_a_cluster_on_distributed_shell(cluster, tmp_path):
    require(DASK.exists(), "Dask is not installed; run tests/setup long")
    script = f"export PATH={DASK}:$PATH PROGRAM='python {ROOT}/examples/sum_of_squares.py'\n"
    said = outputs(cluster, tmp_path, script + recipe("Dask on distributed shell"))
    assert "4 workers found the sum 328350" in "".join(said)
