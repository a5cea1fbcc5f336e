"""`render`, on a real view."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rigs import NOBODY, as_user, children, content_of, is_alive, run, wait_until
from rigs.documents import service
from rigs.output import following

INSTANCES = "{% for member in members %}{{ member.instance }} {% endfor %}"


@pytest.fixture
def render(daemon, scratch):
    daemon.publish("shop", service("shop", web=1))

    def command(template, *words):
        (scratch / "in.j2").write_bytes(template if isinstance(template, bytes) else template.encode())
        return ["render", scratch / "in.j2", "--app", "shop", *words]

    return command


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_gets_the_view_however_it_was_saved(daemon, render, encoding):
    daemon.cli("address", "set", "shop", "am", "[::1]:7")
    template = (
        "é {{ service.name }} {{ node.state }}\r\n{{ addresses.am }} {{ addresses.am.port }} {{ me is none }}"
    )
    assert daemon.cli(*render(template.encode(encoding))).stdout.lower() == "é shop running\n[::1]:7 7 true"


@pytest.mark.parametrize("flags", [["--signal", "HUP"], []], ids=["signal", "restart"])
def test_the_program_hears_only_of_a_different_result(daemon, render, scratch, flags):
    out = scratch / "out"
    shown_file = scratch / "shown"
    program = f"""exec >>{shown_file}; show() {{ cat {out}; echo; }}; trap show HUP; trap 'exit 7' TERM
        show; while :; do sleep 0.02; done"""
    with following(
        *daemon.command(*render(INSTANCES, "--out", out, *flags, "--", "sh", "-c", program))
    ) as it:
        shown = "web-0 \n"
        for count in (2, 3):
            wait_until(lambda shown=shown: content_of(shown_file) == shown)
            daemon.cli("address", "set", "shop", "unused", f"node:{count}")
            daemon.cli("wait", "--app", "shop", "--component", "none", "--timeout", "0.4", check=False)
            daemon.publish("shop", service("shop", web=count))
            shown += "".join(f"web-{index} " for index in range(count)) + "\n"
        wait_until(lambda shown=shown: content_of(shown_file) == shown)
        it.process.terminate()
        assert it.process.wait(30) == 7
        assert it.text().count("sending SIGHUP to sh" if flags else "restarting sh") == 2


def test_a_burst_is_rendered_once(daemon, render):
    template = "{{ members | length }}\n"
    with following(*daemon.command(*render(template, "--watch", "--quiet-period", "3s"))) as it:
        it.expect("1\n")
        for count in range(2, 10):
            daemon.publish("shop", service("shop", web=count))
        it.expect("1\n9\n")


def test_a_template_that_fails_keeps_the_last_output_and_names_its_line(daemon, render, scratch):
    out = scratch / "out"
    command = render("first\n{{ members[0].instance }} {{ members | length }}", "--out", out, "--watch")
    with following(*daemon.command(*command)) as it:
        wait_until(lambda: content_of(out) == "first\nweb-0 1")
        daemon.publish("shop", {})
        it.expect("in.j2, line 2")
        assert out.read_text() == "first\nweb-0 1"
        daemon.publish("shop", service("shop", web=2))
        wait_until(lambda: out.read_text() == "first\nweb-0 2")
    failed = daemon.cli(*render("\n\n{{ membres }}", "--", "echo", "ran"), check=False)
    assert (failed.returncode, failed.stdout) == (1, "") and "line 3" in failed.stderr


def member_template(expression):
    """The member has an instance name and nothing else, as YARN lists one that has yet to start."""
    return "{% set m = members[0] %}\n" + expression


@pytest.fixture
def unplaced(daemon, render):
    document = {
        "policy": "None",
        "components": [{"name": "web", "containers": [{"component_instance_name": "web-0"}]}],
    }
    daemon.publish("shop", json.dumps(document).encode())


@pytest.mark.parametrize(
    "expression",
    [
        "m.ip",
        "m.ports.http",
        '"host " ~ m.ip',
        '"%s:80" | format(m.ip)',
        "[m.ip]",
        'm.ports.get("http")',
        '"port " ~ m.ports.get("http")',
        'members | map(attribute="ip") | join(",")',
        'members | map(attribute="ports.http") | join(",")',
        "env.NO_SUCH_VARIABLE",
        "env.NO_SUCH_VARIABLE | tojson",
    ],
)
def test_an_unknown_value_is_an_error_and_never_a_word(daemon, render, unplaced, expression):
    failed = daemon.cli(*render(member_template("{{ " + expression + " }}")), check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "in.j2, line 2" in failed.stderr and expression in failed.stderr


def test_a_template_has_pythons_methods_other_files_and_the_environment(daemon, render, unplaced, scratch):
    (scratch / "part.j2").write_text("{{ m.instance.split('-')[0].upper() }}", "utf-16")
    template = """{% include "part.j2" %} {% include "absent.j2" ignore missing %}{{ env.COLOUR }}
        {{ env.get("ABSENT", 5) }} {% for key, value in {"a": 1}.items() %}{{ key }}={{ value }}{% endfor %}
        {{ m.ip or "unknown" }} {{ m.ip | tojson }} {{ "policy=" ~ service.policy }}
        {% if m.ip != none %}{{ "at " ~ m.ip }}{% endif %}{{ "," if false }}"""
    said = daemon.cli(*render(member_template(template)), env=os.environ | {"COLOUR": "red"}).stdout
    assert said.split() == ["WEB", "red", "5", "a=1", "unknown", "null", "policy=None"]


RUNAWAYS = {
    "steps": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "prints more than 16 MiB": "{% for a in range(99999) %}{{ 'x' * 100000 }}{% endfor %}",
    "512 MiB of memory": "{% set n = namespace(s='x') %}"
    "{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
    "nests too deeply": "{{ 1" + "+1" * 200_000 + " }}",
    "recursion limit": "{% include 'part.j2' %}",
    "/dev/zero is larger than 1 MiB": "{% include '/dev/zero' %}",
}


@pytest.mark.parametrize("cause", RUNAWAYS)
def test_a_runaway_template_leaves_the_program_and_its_file_alone(daemon, render, scratch, cause):
    out = scratch / "out"
    (scratch / "part.j2").write_text(RUNAWAYS[cause])
    template = "calm{% if members | length > 1 %}{% include 'part.j2' %}{% endif %}"
    with following(*daemon.command(*render(template, "--out", out, "--", "sleep", "600"))) as it:
        wait_until(out.exists)
        daemon.publish("shop", service("shop", web=2))
        it.expect("the last rendering stays")
        assert cause in it.text() or (cause == "steps" and "processor time" in it.text())
        assert out.read_text() == "calm" and "restarting" not in it.text()
        it.process.terminate()
        assert it.process.wait(30) == 128 + signal.SIGTERM


def test_an_endless_template_file_is_refused(daemon, render):
    assert "larger than 1 MiB" in daemon.cli("render", "--app", "shop", "/dev/zero", check=False).stderr


def test_the_program_starts_when_the_first_rendering_has_what_it_lacks(daemon, render, scratch):
    out = scratch / "out"
    command = render("{{ addresses.db.port + 1 }} {{ members[1].ip }}", "--out", out, "--", "cat", out)
    with following(*daemon.command(*command)) as it:
        it.expect("`{{ addresses.db.port + 1 }}`; waiting")
        daemon.cli("address", "set", "shop", "db", "node:7")
        it.expect("`{{ members[1].ip }}`; waiting")
        assert not out.exists()
        daemon.publish("shop", service("shop", web=2))
        assert it.process.wait(30) == 0 and it.text().splitlines()[-1].startswith("8 ")


@pytest.mark.parametrize(
    "template", ["{{ membres | length }}", "{{ env.ABSENT }}", "{% if %}", "{{ 1 | nofilter }}"]
)
def test_a_fault_that_no_change_can_cure_is_not_waited_for(daemon, render, template):
    failed = daemon.cli(*render(template, "--", "echo", "ran"), check=False, timeout=30)
    assert (failed.returncode, failed.stdout) == (1, "") and "in.j2, line 1" in failed.stderr


def test_a_file_that_fails_the_check_is_not_used(daemon, render, scratch):
    (scratch / "etc").mkdir()
    out = scratch / "etc/pool.conf"
    check = 'case $1 in */etc/*.conf) ;; *) exit 9;; esac; ! grep web-2 "$1"'
    with following(*daemon.command(*render(INSTANCES, "--out", out, "--check", check, "--watch"))) as it:
        wait_until(lambda: content_of(out) == "web-0 ")
        daemon.publish("shop", service("shop", web=3))
        it.expect("--check failed (exit status: 1): web-0 web-1 web-2; the last rendering stays")
        assert out.read_text() == "web-0 "
        daemon.publish("shop", service("shop", web=2))
        it.expect("pool.conf has changed")
        assert out.read_text() == "web-0 web-1 "
    with following(
        *daemon.command(*render("new", "--out", out, "--check", f"touch {scratch}/began; sleep 5"))
    ):
        wait_until((scratch / "began").exists)
    assert os.listdir(out.parent) == ["pool.conf"] and out.read_text() == "web-0 web-1 "


def test_the_file_keeps_its_owner_mode_link_and_neighbours(daemon, render, scratch):
    real, link, backup, new = (scratch / name for name in ["real", "link", "real~", "new"])
    real.write_text("old")
    backup.write_text("mine")
    os.chown(real, NOBODY, NOBODY)
    real.chmod(0o640)
    link.symlink_to("real")
    daemon.cli(*render(INSTANCES, "--out", link))
    daemon.cli(*render(INSTANCES, "--out", new), umask=0o027)
    assert link.is_symlink() and (real.read_text(), backup.read_text()) == ("web-0 ", "mine")
    assert (real.stat().st_uid, real.stat().st_gid) == (NOBODY, NOBODY)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (real, new)] == [0o640, 0o640]


def test_a_file_that_cannot_be_replaced_is_overwritten(daemon, render, scratch, public_bin):
    source, mounted, shared = scratch / "source", scratch / "mounted", scratch / "shared"
    for path in (source, mounted, shared):
        path.write_text("a longer old text")
    run("mount", "--bind", source, mounted)
    daemon.cli(*render(INSTANCES, "--out", mounted, "--check", "grep web-0 $1"))
    shared.chmod(0o666)
    daemon.cli("publish", "theirs", "-", "--user", "nobody", input=service("theirs", web=1))
    words = ["--dir", daemon.dir, "render", scratch / "in.j2", "--app", "theirs", "--check", "grep web-0 $1"]
    run(*as_user(NOBODY, public_bin, *words, "--out", shared))
    assert (source.read_text(), shared.read_text()) == ("web-0 ", "web-0 ")
    refused = run(*as_user(NOBODY, public_bin, *words, "--out", scratch / "new"), check=False)
    assert refused.returncode == 1 and "new: Permission denied" in refused.stderr


def test_a_stream_is_written_to_and_not_replaced(daemon, render, scratch):
    stdout, fifo, log = scratch / "stdout", scratch / "fifo", scratch / "log"
    stdout.symlink_to("/proc/self/fd/1")
    assert daemon.cli(*render(INSTANCES, "--out", stdout)).stdout == "web-0 "
    log.write_text("earlier ")
    with log.open("a") as redirected:
        subprocess.run(daemon.command(*render(INSTANCES, "--out", stdout)), stdout=redirected, check=True)
    assert log.read_text() == "earlier web-0 "
    os.mkfifo(fifo)
    with following(*daemon.command(*render(INSTANCES, "--out", fifo))):
        assert fifo.read_text() == "web-0 " and fifo.is_fifo()


# It holds a lock as a server holds its port, and is slow to end.
SERVER = """
import fcntl, os, signal, sys, time
lock = open(sys.argv[1] + ".lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.3), print("ended", flush=True), sys.exit()))
print("serves", open(sys.argv[1]).read(), os.getpid(), flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize(
    "line",
    ["SERVER; true", "SERVER | cat", "trap 'exit' TERM; SERVER", "(setsid SERVER &); sleep 600"],
    ids=["shell", "pipeline", "trap", "daemon"],
)
def test_a_restart_and_term_end_the_whole_program(daemon, render, scratch, line):
    out, said = scratch / "out", scratch / "said"
    (scratch / "server.py").write_text(SERVER)
    line = line.replace("SERVER", f"{sys.executable} {scratch}/server.py {out} >>{said}")

    def lines():
        return [row.split() for row in (content_of(said) or "").splitlines()]

    with following(
        *daemon.command(*render("{{ members | length }}", "--out", out, "--", "sh", "-c", line))
    ) as it:
        wait_until(lines)
        daemon.publish("shop", service("shop", web=2))
        wait_until(lambda: len(lines()) == 3)
        it.process.terminate()
        it.process.wait(30)
        assert [row[:2] for row in lines()] == [["serves", "1"], ["ended"], ["serves", "2"], ["ended"]]
        assert not any(is_alive(row[2]) for row in lines()[::2])


def test_a_restart_spares_what_the_caller_had_started(daemon, render, scratch):
    command = daemon.command(*render(INSTANCES, "--", "sh", "-c", "echo started; exec sleep 600"))
    with following("sh", "-c", 'sleep 600 & echo $!; exec "$@"', "sh", *command) as it:
        it.expect("started")
        sidecar = int(it.text().split()[0])
        daemon.publish("shop", service("shop", web=2))
        wait_until(lambda: it.text().count("started") == 2)
        assert is_alive(sidecar)
        os.kill(sidecar, signal.SIGKILL)


LISTENERS = {
    "handler": "signal.signal(signal.SIGHUP, lambda *_: print('heard', flush=True)); time.sleep(600)",
    "sigwait": "signal.pthread_sigmask(signal.SIG_BLOCK, [1]); signal.sigwait([1]); "
    "print('heard', flush=True); time.sleep(600)",
}


@pytest.mark.parametrize("listener", LISTENERS)
@pytest.mark.parametrize("line", ["exec SERVER", "SERVER | cat"], ids=["alone", "behind a shell"])
def test_a_reload_waits_until_the_server_handles_its_signal(daemon, render, scratch, line, listener):
    gate = scratch / "gate"
    os.mkfifo(gate)
    script = (
        f"import signal, time; print('starting', flush=True); open('{gate}').read(); {LISTENERS[listener]}"
    )
    (scratch / "server.py").write_text(script)
    line = line.replace("SERVER", f"{sys.executable} {scratch}/server.py")
    command = render(INSTANCES, "--out", scratch / "out", "--signal", "HUP", "--", "sh", "-c", line)
    with following(*daemon.command(*command)) as it:
        it.expect("starting")
        for count in (2, 3):
            daemon.publish("shop", service("shop", web=count))
            wait_until(lambda count=count: it.text().count("has changed") == count - 1)
        assert "sending" not in it.text()
        gate.write_text("")
        it.expect("heard")
        assert it.process.poll() is None


@pytest.mark.parametrize(
    "words",
    [
        "render TEMPLATE -- sleep 600",
        "render TEMPLATE --watch",
        "join --component db --ready-cmd true -- sleep 600",
        "wait --component db",
        "watch members",
        "address get db --wait 600",
    ],
)
def test_as_process_one_a_command_reaps_orphans_and_ends_on_term(daemon, render, words):
    template = render(INSTANCES)[1]
    before, _, after = words.replace("TEMPLATE", str(template)).partition(" -- ")
    command = daemon.command(*before.split(), "--app", "shop", *(["--", *after.split()] if after else []))
    with following("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", *command) as it:
        (first,) = wait_until(lambda: children(it.process.pid))
        wait_until(lambda: len(os.listdir(f"/proc/{first}/task")) > 1)
        earlier = set(children(first))
        run("nsenter", "--pid", "--target", first, "sh", "-c", "sleep 601 >/dev/null 2>&1 &")
        (orphan,) = (
            child
            for child in set(children(first)) - earlier
            if not Path(f"/proc/{child}/cmdline").read_text().startswith("yarn-sysfs")
        )
        os.kill(orphan, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{orphan}").exists())
        os.kill(first, signal.SIGTERM)
        assert it.process.wait(30) == 128 + signal.SIGTERM


def test_under_nohup_a_hangup_does_not_end_the_rendering(daemon, render):
    with following("nohup", *daemon.command(*render("{{ members | length }} members\n", "--watch"))) as it:
        it.expect("1 members")
        it.process.send_signal(signal.SIGHUP)
        daemon.publish("shop", service("shop", web=2))
        it.expect("2 members")
