"""`liveness_check`, and checks of the type COMMAND."""

import json
import os
import signal

import pytest

from rigs import BIN, content_of, is_alive, run, wait_until_ended
from rigs.aux_services import ask, free_port, program, prometheus, server


def check(kind, **properties):
    return {"type": kind, "properties": {"interval": "100ms", "timeout": "2s"} | properties}


@pytest.fixture
def node(make_node):
    return make_node('stop_timeout = "100ms"')


@pytest.mark.parametrize("kind", ["PORT", "HTTP"])
def test_a_service_that_hangs_is_restarted_also_by_the_next_agent(node, kind):
    port = free_port()
    command = f"exec /usr/bin/python3 -m http.server --bind 127.0.0.1 {port}"
    liveness = check(kind, port=port, url=f"http://127.0.0.1:{port}/", failures=1)
    node.write({"name": "files", "launch_command": command, "liveness_check": liveness})
    pid = node.wait("files", restarts=0)["pid"]
    node.daemon.kill("agent")
    os.kill(pid, signal.SIGSTOP)
    assert node.wait("files", restarts=1)["pid"] != pid and not is_alive(pid)
    assert "it fails its liveness_check: no answer in 2s" in node.daemon.log()


def test_only_failures_in_a_row_count(node):
    # The check passes every third time, until the file `broken` exists.
    command = 'cd "$AUX_SERVICE_RECOVERY_DIR"; echo "$USER" >> runs; echo s3cr3t; '
    command += "test ! -e broken -a $(($(wc -l < runs) % 3)) = 0"
    node.write(program("files", liveness_check=check("COMMAND", command=command, timeout="30s")))
    pid, kept = node.wait("files")["pid"], node.services_dir / "files/recovery"
    node.until(lambda: len(content_of(kept / "runs").split()) > 9)
    assert node.service("files")["pid"] == pid and (kept / "runs").stat().st_uid != 0

    (kept / "broken").touch()
    error = node.wait("files", "failed", error="liveness_check: it exited with code 1")["error"]
    assert "s3cr3t" not in error and "s3cr3t" in (node.services_dir / "files/check.log").read_text()
    (kept / "broken").unlink()
    node.wait("files", restarts=1)


def test_a_version_whose_check_hangs_leaves_no_process_and_the_old_one_comes_back(node):
    port = free_port()
    node.write(server("files", "1", port) | {"liveness_check": check("PORT", port=port)})
    node.wait("files")
    hangs = check(
        "COMMAND", command='echo $$ >> "$AUX_SERVICE_RECOVERY_DIR/pids"; exec sleep 600', failures=1
    )
    node.write(server("files", "2", port) | {"liveness_check": hangs})
    node.wait("files", version="1", error="version 2 did not start: it fails its liveness_check: no answer")
    assert ask(port) == "1"
    wait_until_ended(*map(int, (node.services_dir / "files/recovery/pids").read_text().split()))


@pytest.mark.parametrize("field", ["readiness_check", "liveness_check"])
def test_a_slow_start_is_waited_for(node, field):
    command = 'cd "$AUX_SERVICE_RECOVERY_DIR"; echo x >> runs; test -e go'
    node.write(
        {"name": "files", "launch_command": "exec sleep 600", field: check("COMMAND", command=command)}
    )
    kept = node.services_dir / "files/recovery"
    node.until(lambda: len((content_of(kept / "runs") or "").split()) > 4)
    assert node.service("files")["state"] == "starting" and "error" not in node.service("files")
    (kept / "go").touch()
    node.wait("files", restarts=0)


def test_an_in_process_service_has_no_check(node):
    node.write(prometheus("metrics", "1", free_port()) | {"liveness_check": check("PORT", port=1)})
    node.wait("metrics", "failed", error="cannot have a liveness_check")


@pytest.mark.parametrize(
    ("liveness", "cause"),
    [
        (check("COMMAND", command=" "), "COMMAND needs the property command"),
        (check("PORT"), "PORT needs the property port"),
        (check("PING"), 'the type is "PING"'),
        (check("FILE", interval=0), "interval must be longer than 0"),
        (check("FILE", timeout="soon"), 'timeout: "soon" is not a length of time'),
        (check("FILE", failures=-1), 'failures is "-1"'),
    ],
)
def test_a_bad_check_refuses_its_entry(liveness, cause):
    manifest = json.dumps({"services": [program("files", liveness_check=liveness)]})
    done = run(BIN, "aux", "check", "-", input=manifest, check=False)
    assert done.returncode == 1 and f"services[0] (line 1): liveness_check: {cause}" in done.stderr
