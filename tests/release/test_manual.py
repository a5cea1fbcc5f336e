"""The manual's links, flags and tables are true, and each of its command blocks is accounted for."""

import ast
import re

import pytest

from rigs import BIN, ROOT, run
from rigs.manual import broken_links, defaults_in_table, fenced_blocks, first_block, pages, prose
from rigs.operating import findings

# The struct that reads each table of the config file.
TABLES = {
    "": ("agent/src/config.rs", "Config"),
    "log.": ("base/src/logging.rs", "Config"),
    "limits.": ("node/src/limits.rs", "NodeLimits"),
    "fuse.": ("agent/src/config.rs", "Fuse"),
    "resources.": ("containers/src/resources/config.rs", "Config"),
    "yarn.": ("yarn/src/config.rs", "Config"),
    "cluster.": ("cluster/src/config.rs", "Config"),
    "cluster.tls.": ("net/src/tls.rs", "TlsConfig"),
    "aux_services.": ("aux/src/config.rs", "Config"),
}
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "MiB": 1 << 20, "GiB": 1 << 30}


def test_no_link_is_broken():
    assert len(pages()) > 10
    assert broken_links(ROOT) == []


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "a.md").write_text("# `run` it\n[1](#run-it) [2](a.md#walk-it) [3](b.md)\n")
    assert broken_links(tmp_path) == ["a.md: a.md#walk-it", "a.md: b.md"]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_page_that_the_source_names_exists():
    # Upper-case pages are at the top, and the others in docs/.
    pattern = r"\b(docs/[a-z-]+|[A-Z]{6,})\.md\b"
    named = run("git", "grep", "-IohE", pattern, "--", ":!*.md", ":!tests/samples", cwd=ROOT).stdout.split()
    assert "docs/security.md" in named
    assert {page for page in named if not (ROOT / page).exists()} == set()


@pytest.mark.parametrize("page", pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_each_command_block_is_run_by_a_test_or_says_why_not(page):
    for block in fenced_blocks(page):
        assert block.language in ("sh", "text", "json", "toml", "yaml", "xml", "jinja", "rust", "mermaid")
        if block.language != "sh" or re.fullmatch(r"<!-- not run: .{20,} -->", block.line_above):
            continue
        named = re.fullmatch(r"<!-- run by (\S+)::(\w+) -->", block.line_above)
        assert named, f"the block under {block.heading!r} needs a comment; see CONTRIBUTING.md"
        functions = {getattr(it, "name", None): it for it in ast.parse((ROOT / named[1]).read_text()).body}
        strings = {it.value for it in ast.walk(functions[named[2]]) if isinstance(it, ast.Constant)}
        assert strings & {block.heading, str(page.relative_to(ROOT))}, f"{named[2]} does not read its block"


def test_the_compose_files_are_shown_as_they_are():
    for language, name in [("yaml", "compose.yaml"), ("jinja", "nginx.conf.j2")]:
        file = re.sub(r"\A#.*\n", "", (ROOT / "docker/compose" / name).read_text())
        assert first_block(language, "nginx follows a compose service") == file


def flags_by_command(*command):
    text = run(BIN, *command, "-h").stdout
    found = {" ".join(command): set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.M))}
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in set(re.findall(r"^  ([a-z-]+)", listed, re.M)) - {"help"}:
        found |= flags_by_command(*command, name)
    return found


def test_each_flag_that_the_prose_names_exists():
    flags = flags_by_command()
    # `--conf` is Spark's.
    flags[""] = {"--conf"}.union(*flags.values())
    named = []
    for page in ROOT.glob("docs/*.md"):
        for span in re.findall(r"`(?:sudo )?(?:yarn-sysfs )?([^`]+)`", prose(page.read_text())):
            command = re.match(r"[a-z -]*?(?=$| ?--| [^a-z])", span)
            if command and command[0] in flags:
                named += [(command[0], flag) for flag in re.findall(r"--[a-z][\w-]*", span.split(" -- ")[0])]
    assert ("drain", "--timeout") in named
    assert [(command, flag) for command, flag in named if flag not in flags[command]] == []


def fields_of(file, struct):
    """Each field that serde reads, with the expression that `impl Default` gives it, if any."""
    source = file.read_text()
    body = re.search(rf"^pub struct {struct} \{{\n(.*?)^\}}", source, re.S | re.M)[1]
    body = re.sub(r"#\[serde\(skip\)\]\n.*", "", body)
    defaults = re.search(rf"^impl Default for {struct} \{{\n(.*?)^\}}", source, re.S | re.M)
    values = dict(re.findall(r"(\w+): (.*?)(?:,| \})$", defaults[1], re.M)) if defaults else {}
    return {name: values.get(name) for name in re.findall(r"^    (?:pub\S* )?(\w+): ", body, re.M)}


def config_fields():
    fields = {
        prefix + name: default
        for prefix, (file, struct) in TABLES.items()
        for name, default in fields_of(ROOT / "fsd/crates" / file, struct).items()
    }
    return {key: default for key, default in fields.items() if f"{key}." not in TABLES}


def test_the_table_has_every_config_key_and_no_other():
    assert defaults_in_table("docs/reference.md", "Configuration").keys() == config_fields().keys()


def test_the_table_has_the_defaults_that_the_source_gives_as_numbers():
    shown = defaults_in_table("docs/reference.md", "Configuration")
    in_source, in_table = {}, {}
    for key, default in config_fields().items():
        if number := re.fullmatch(
            r"(?:ByteSize\(|Duration::from_secs\()?([\d_]+)(?: << (\d+))?\)?", default or ""
        ):
            in_source[key] = int(number[1]) << int(number[2] or 0)
            digits, unit = re.fullmatch(r"([\d,]+) ?(\w*)", shown[key]).groups()
            in_table[key] = int(digits.replace(",", "")) * UNITS[unit]
    assert len(in_source) > 20 and in_table == in_source


def test_the_program_reads_each_key_of_the_table(scratch):
    def complaint_about(key):
        # No key takes a list of lists.
        (scratch / "config.toml").write_text(f"{key} = [[]]\n")
        [check] = findings([BIN, "doctor", "--dir", scratch, "--config", scratch / "config.toml"])["config"]
        return check["verdict"], key in check["finding"]

    assert complaint_about("limits.no_such_key") == ("warning", True)
    keys = defaults_in_table("docs/reference.md", "Configuration")
    assert [key for key in keys if complaint_about(key) != ("failed", True)] == []


def test_the_security_page_has_every_key_of_the_policy():
    policy = fields_of(ROOT / "executor/src/policy.rs", "Policy")
    assert defaults_in_table("docs/security.md", "The executor").keys() == policy.keys()
