"""What a published document becomes in the view, and what is refused."""

import codecs
import errno
import json
import os

import pytest

from rigs import CORPUS, ROOT, run, wait_until
from rigs.documents import files_under, instance, padded, service
from rigs.inotify import Watch

SAMPLES = sorted((CORPUS / "services" if CORPUS else ROOT / "examples").glob("*.json"))


def with_containers(*containers, name="web"):
    return {"components": [{"name": name, "containers": list(containers)}]}


def test_each_sample_reads_back_byte_for_byte(daemon):
    assert SAMPLES
    for sample in SAMPLES:
        assert daemon.cli("publish", "shop", sample).stderr == ""
        for name in ["service.json", "app.json"]:
            assert (daemon.view("shop") / name).read_bytes() == sample.read_bytes(), sample


def test_a_running_service_gives_its_hosts(daemon):
    if CORPUS:
        sample = CORPUS / "services" / "hello-world-status.json"
        host = "ctr-e03-1503963985568-0002-01-00000{}.example.site".format
        expected = f"10.22.8.143 {host(2)} hello-0\n10.22.8.144 {host(3)} hello-1\n"
    else:
        sample = ROOT / "examples" / "service.json"
        expected = "".join(
            f"192.0.2.{last} {name}.shop.example {name}\n"
            for last, name in [(10, "web-0"), (11, "web-1"), (20, "db-0")]
        )
    daemon.cli("publish", "application_1503963985568_0002", "-", input=sample.read_bytes())
    assert (daemon.view("application_1503963985568_0002") / "hosts").read_text() == expected


def test_an_added_application_has_an_empty_view_until_it_is_removed(daemon):
    daemon.cli("app", "add", "shop")
    view = daemon.view("shop")
    assert daemon.cli("app", "path", "shop").stdout == f"{view}\n"
    assert sorted(os.listdir(view)) == [
        *[
            "addresses",
            "addresses.json",
            "aux-services.json",
            "components",
            "containers",
            "etc-hosts",
            "hosts",
            "members",
            "node.json",
            "self",
            "sync.json",
        ]
    ]
    node = json.loads((view / "node.json").read_text())
    assert node == {"state": "running", "host": os.uname().nodename, "drain_deadline": None}
    assert sorted(os.listdir(daemon.dir / "fs")) == ["apps", "aux-services.json", "node.json"]
    daemon.cli("app", "remove", "shop")
    assert os.listdir(daemon.dir / "fs" / "apps") == []
    assert "no application shop" in daemon.cli("app", "path", "shop", check=False).stderr


def test_components_list_ready_instances_in_instance_order(daemon):
    members = [instance("web", 10), instance("web", 2), instance("web", 3, state="RUNNING_BUT_UNREADY")]
    daemon.publish("shop", with_containers(*members, {"component_instance_name": "web-4", "state": "INIT"}))
    view = daemon.view("shop")
    assert (view / "components" / "web").read_text() == "web-2.example\nweb-10.example\n"
    assert [line.split()[2] for line in (view / "hosts").read_text().splitlines()] == [
        "web-10",
        "web-2",
        "web-3",
    ]


def test_a_mistyped_state_is_reported(daemon):
    [warning] = daemon.publish("shop", with_containers(instance("web", 0, state="READY.")))["warnings"]
    assert 'containers[0].state "READY." is not a state' in warning


def test_a_container_with_several_addresses_has_a_line_for_each(daemon):
    daemon.publish("shop", with_containers(instance("web", 0, ip="192.0.2.1, 2001:db8::1")))
    expected = "192.0.2.1 web-0.example web-0\n2001:db8::1 web-0.example web-0\n"
    assert (daemon.view("shop") / "hosts").read_text() == expected


def test_a_list_of_addresses_cannot_make_hosts_huge(daemon):
    ips = ",".join(f"2001:db8::{index:x}" for index in range(1000))
    [warning] = daemon.publish("shop", with_containers(instance("web", 0, ip=ips)))["warnings"]
    assert '"2001:db8::8" and what follows' in warning
    assert len((daemon.view("shop") / "hosts").read_text().splitlines()) == 8


def test_hadoops_route_publishes_for_the_named_user(daemon):
    app = "application_1700000000000_0007"
    assert daemon.api("PUT", f"/ws/v1/node/yarn/sysfs/nobody/{app}", service(web=1)) == (200, b"")
    assert (daemon.view(app) / "app.json").read_bytes() == service(web=1)
    assert daemon.api("GET", f"/v1/apps/{app}").body["user"] == "nobody"


def test_saved_forms_become_plain_utf8(daemon):
    text = '{"name": "café ☕ 𝄞",\r\n "components": []}\r\n'
    marked = codecs.BOM_UTF8.decode() + text
    forms = [marked.encode(encoding) for encoding in ["utf-8", "utf-16-le", "utf-16-be"]]
    for index, form in enumerate(forms):
        daemon.publish(f"app{index}", form)
        assert (daemon.view(f"app{index}") / "service.json").read_bytes() == text.encode()


def test_a_bad_document_is_refused_with_its_place_and_the_last_good_one_stays(daemon, scratch):
    daemon.publish("shop", service(web=1))
    before, file = files_under(daemon.view("shop")), scratch / "bad.json"
    cases = {
        b'{\n  "name": "shop",\n  "version" 2\n}': "line 3 column 13",
        b'{"name": "shop",}': "line 1 column 17; remove the comma",
        b"// note\n{}": "line 1 column 1; JSON has no comments",
        b'{"name": "shop"} {}': "trailing characters",
        b'{"components": [{"name": "web"': "line 1 column 30",
        b'{\n"name": "caf\xe9"}': "not valid UTF-8 at line 2, column 13",
        "{}".encode("utf-16-le"): "UTF-16 without a byte order mark, at line 1, column 2",
        '{"é": 1}'.encode("utf-16-be"): "UTF-16 without a byte order mark, at line 1, column 1",
        b"[]": "must be a JSON object",
        b'"shop"': "must be a JSON object",
        b" \n": "empty",
    }
    for content, cause in cases.items():
        file.write_bytes(content)
        for app in ["shop", "new"]:
            refusal = daemon.cli("publish", app, file, check=False)
            assert refusal.returncode == 1 and str(file) in refusal.stderr and cause in refusal.stderr, (
                content
            )
    assert files_under(daemon.view("shop")) == before
    assert daemon.cli("app", "list").stdout == "shop\n"


@pytest.mark.parametrize("app", ["..", "a%2Fb", "Shop", "a%0Ab", "-a", "a" * 64])
def test_a_bad_id_is_refused(daemon, app):
    reply = daemon.api("PUT", f"/v1/apps/{app}/service", {})
    assert reply.status == 400 and "not an application id" in reply.body["message"]
    assert os.listdir(daemon.dir / "fs" / "apps") == []


def test_odd_fields_never_cause_a_refusal_or_hide_their_neighbours(daemon):
    good = instance("web", 0)
    for odd in [None, 7, 1.5, True, "text", [], [1, None], {}, {"a": {}}]:
        container = {"ip": odd, "hostname": None, "state": odd, "unknown": odd}
        components = [
            odd,
            {"name": "other", "containers": odd},
            {"name": "web", "containers": [odd, container, good]},
        ]
        daemon.publish("shop", {"name": odd, "lifetime": odd, "": odd, "components": components})
        assert (daemon.view("shop") / "components" / "web").read_text() == "web-0.example\n", odd
        daemon.publish("shop", {"components": odd})
    for text in [b'{"n": 1e999, "big": 123456789012345678901234567890}', rb'{"name": "\ud800", "\udfff": 1}']:
        daemon.publish("shop", text)
        assert (daemon.view("shop") / "service.json").read_bytes() == text


def test_a_name_cannot_escape_or_forge_a_line(daemon, scratch):
    file, view = scratch / "service.json", daemon.view("shop")
    for name in ["../../x", "a/b", "..", "a\n192.0.2.66 bank", "a b", "a\rb", "a\0b", "a\u2028b", "a" * 256]:
        for field in ["hostname", "component_instance_name", "ip", "name"]:
            document = with_containers(instance("web", 0))
            if field == "name":
                document["components"].append({"name": name, "containers": []})
            else:
                document["components"][0]["containers"].append(
                    instance("web", 1, state="INIT", **{field: name})
                )
            file.write_text(json.dumps(document))
            [warning] = daemon.cli("publish", "shop", file).stderr.splitlines()
            assert f".{field} " in warning and "skipped" in warning
            assert (view / "hosts").read_text() == "192.0.2.1 web-0.example web-0\n"
            assert files_under(view / "components") == {"web": b"web-0.example\n"}


def test_nobody_can_write_through_the_mount(daemon, scratch):
    daemon.publish("shop", service(web=1))
    before = files_under(daemon.view("shop"))
    # Root can make any mount writable, so the server has to refuse as well.
    writable = scratch / "writable"
    writable.mkdir()
    run("mount", "--bind", daemon.view("shop"), writable)
    run("mount", "-o", "remount,bind,rw", writable)

    def overwrite(path):
        with path.open("r+b", buffering=0) as file:
            file.write(b"x")

    attempts = [
        lambda view: (view / "service.json").write_text("x"),
        lambda view: overwrite(view / "service.json"),
        lambda view: (view / "new").touch(),
        lambda view: (view / "hosts").unlink(),
        lambda view: (view / "hosts").rename(view / "other"),
        lambda view: (view / "hosts").chmod(0o666),
        lambda view: (view / "new").mkdir(),
        lambda view: (view / "addresses").rmdir(),
        lambda view: (view / "new").symlink_to("hosts"),
        lambda view: os.utime(view / "hosts"),
    ]
    for view in [daemon.view("shop"), writable]:
        for attempt in attempts:
            with pytest.raises(OSError) as refusal:
                attempt(view)
            assert refusal.value.errno in {errno.EROFS, errno.ENOSYS, errno.EPERM}
    wait_until(lambda: files_under(daemon.view("shop")) == before)


def test_an_open_file_stays_one_version_through_updates_and_removal(daemon):
    first = padded(300_000)
    daemon.publish("shop", first)
    with (daemon.view("shop") / "service.json").open("rb", buffering=0) as held:
        start = held.read(10)
        daemon.publish("shop", padded(100, "2"))
        daemon.kill("server")
        daemon.cli("app", "remove", "shop")
        os.posix_fadvise(held.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert start + held.read() == first


def test_derived_files_change_first_and_equal_content_raises_nothing(daemon):
    daemon.publish("shop", service(web=1))
    view = daemon.view("shop")
    with Watch(view, view / "components") as watch:
        assert daemon.publish("shop", service(web=2))["changed"]
        names, kinds = (
            ["hosts", "web", "members", "app.json", "service.json"],
            ["create", "modify", "close_write"],
        )
        assert watch.events() == [(kind, name) for name in names for kind in kinds]
        assert not daemon.publish("shop", service(web=2))["changed"]
        assert watch.events() == []
        daemon.publish("shop", service(2, web=2))
        assert {name for _, name in watch.events()} == {"app.json", "service.json"}

        # The events of files that nobody has read come last.
        (view / "members").read_text()
        daemon.publish("shop", service(web=3))
        names = ["members", "service.json", "hosts", "web", "app.json"]
        assert watch.events() == [(kind, name) for name in names for kind in kinds]


def test_mtime_rises_by_a_millisecond_or_more_with_each_version(daemon):
    times = []
    for version in range(50):
        daemon.publish("shop", service(version))
        times.append((daemon.view("shop") / "service.json").stat().st_mtime_ns // 10**6)
    assert times == sorted(set(times))
