"""What the daemon does for a container of YARN's. These need no Hadoop: they call it as the plug-in does."""

import contextlib
import os
import signal
import subprocess

from rigs import NOBODY, as_user, is_alive, run, wait_until
from rigs.containers import MEMORY_HOG, cgroups_of, listed, running, show
from rigs.fake_yarn import container_id

MIB = 1 << 20
GRANT = ["--yarn", "--no-view", "--vcores", "1", "--memory", "32M"]
HOLD = "{ head -c 48M /dev/zero; sleep 600; } | tail"


def test_memory_is_measured_and_the_page_cache_does_not_count(daemon):
    cached = "/var/tmp/yarn-sysfs-test-$$"
    fill_cache = f"exec 3>{cached}; rm {cached}; head -c 64M /dev/zero >&3; exec sleep 600"
    with running(daemon, "reader", *GRANT, command=["sh", "-c", fill_cache]):
        wait_until(lambda: show(daemon, "reader")["usage"]["memory_peak_bytes"] > 48 * MIB)
        with running(daemon, "hog", *GRANT, command=["sh", "-c", HOLD]) as hog:
            assert hog["effective"]["not_enforced"] == ["memory"] and "memory_bytes" not in hog["effective"]
            wait_until(lambda: (show(daemon, "hog")["memory_overrun_bytes"] or 0) >= 48 * MIB)
    daemon.kill("agent")
    assert show(daemon, "reader")["memory_overrun_bytes"] is None
    assert not show(daemon, "hog")["oom_killed"]
    named = daemon.cli("status").stdout.partition("OVER ITS MEMORY")[2]
    assert "hog" in named and "32 MiB" in named and "reader" not in named
    metrics = daemon.api("GET", "/v1/metrics").body.decode().splitlines()
    (line,) = [line for line in metrics if line.startswith("yarn_sysfs_container_memory_overrun_bytes")]
    assert '"hog"' in line and float(line.split()[-1]) >= 48 * MIB


def test_the_config_turns_the_limit_on(make_daemon):
    daemon = make_daemon("[resources]\nenforce_yarn_memory = true")
    done = daemon.cli("run", "--id", "hog", *GRANT, "--", *MEMORY_HOG, check=False)
    assert done.returncode == 137 and "out of memory (limit 32 MiB)" in done.stderr
    assert "not_enforced" not in show(daemon, "hog")["effective"]


@contextlib.contextmanager
def job():
    """Its leader, an orphan in its session, and a child that has left the session."""
    script = "(sleep 600 & echo $!); setsid sleep 600 & echo $!; wait"
    with subprocess.Popen(["sh", "-c", script], start_new_session=True, stdout=subprocess.PIPE) as leader:
        pids = [leader.pid, int(leader.stdout.readline()), int(leader.stdout.readline())]
        try:
            yield pids
        finally:
            for pid in filter(is_alive, pids):
                os.kill(pid, signal.SIGKILL)


def test_an_adopted_container_brings_all_of_its_processes_and_no_others(daemon):
    container = container_id(1)
    with job() as pids, job() as strangers:
        for _ in range(2):
            daemon.cli("adopt", container, "--pid", pids[0], "--vcores", "2")
        assert all(cgroups_of(pid)["pids"].name == f"c-{container}" for pid in pids)
        assert all(cgroups_of(pid) == cgroups_of() for pid in strangers)
        assert show(daemon, container)["effective"]["cpu_weight"] == 200
        daemon.cli("container", "stop", container, "--grace", "0")
        assert not any(map(is_alive, pids)) and all(map(is_alive, strangers))


def test_no_user_may_have_a_process_adopted_and_an_ended_one_is_refused(daemon, public_bin):
    adopt = [public_bin, "--dir", daemon.dir, "adopt", container_id(1), "--pid"]
    done = run(*as_user(NOBODY, "sh", "-c", '"$@" $$; exit', "sh", *adopt), check=False)
    assert done.returncode != 0 and "only root" in done.stderr
    with subprocess.Popen(["true"]) as ended:
        pass
    assert "there is no process" in run(*adopt, ended.pid, check=False).stderr
    assert not listed(daemon)
