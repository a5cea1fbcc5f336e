"""What the tests of an operator's tools share."""

import json
import os
import re

from rigs import BIN, ROOT, run


def silent_yarn(directory, more=None):
    """Site files for a cluster on loopback ports that nothing listens on."""
    properties = {
        "yarn.nodemanager.webapp.address": "127.0.0.1:1",
        "yarn.resourcemanager.webapp.address": "127.0.0.1:2",
    } | (more or {})
    lines = [
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in properties.items()
    ]
    conf = directory / "hadoop-conf"
    conf.mkdir(exist_ok=True)
    (conf / "yarn-site.xml").write_text(f"<configuration>\n{''.join(lines)}</configuration>")
    return conf


def findings(doctor_command, docker_host="unix:///nonexistent"):
    """The checks, by name. The default keeps `doctor` away from the host's own engine."""
    done = run(*doctor_command, "--json", check=False, env=os.environ | {"DOCKER_HOST": docker_host})
    assert done.stdout, done.stderr
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == any(check["verdict"] == "failed" for check in checks)
    assert all(bool(check["fix"]) == (check["verdict"] in ("warning", "failed")) for check in checks)
    return {check["name"]: [it for it in checks if it["name"] == check["name"]] for check in checks}


def build_package(output, binaries=BIN.parent, kind="deb"):
    jar = ROOT / "hadoop/target/yarn-sysfs-hadoop.jar"
    flags = ["--binaries", binaries, "--output", output, *(["--jar", jar] if jar.exists() else [])]
    return run(ROOT / f"packaging/build-{kind}", *flags, timeout=280).stdout.strip()


def blocks(page):
    """Each `sh` block of a page, with the `text` block that follows it and shows its output, if one does."""
    return re.findall(
        r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", (ROOT / page).read_text(), re.S | re.M
    )


def assert_shows(output, shown):
    """The lines of `shown` come in that order. Spacing and process ids may differ."""

    def lines(text):
        return [
            re.sub(r"(supervisor|server|agent) \d+", r"\1", " ".join(line.split()))
            for line in text.splitlines()
        ]

    remaining = iter(lines(output))
    assert all(line in remaining for line in lines(shown)), (
        f"the page shows:\n{shown}\nbut it printed:\n{output}"
    )
