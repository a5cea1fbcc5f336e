"""What the last release's docs and examples use is still there."""

import json
import re
import tomllib

import pytest

from rigs import BIN, ROOT, released_binary, require_programs, run


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The release's docs and examples, from git's history."""
    top, commit = tmp_path_factory.mktemp("released"), released_binary().parents[1].name
    wanted = ["README.md", "docs", "examples", "fsd/examples"]
    run("git", "archive", "--output", top / "source.tar", commit, *wanted, cwd=ROOT)
    run("tar", "-xf", "source.tar", cwd=top)
    return top


def flags_of(binary, *command):
    """Each flag in the help, after the words of its command."""
    text = run(binary, *command, "-h").stdout
    found = {(*command, flag) for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.M)}
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in set(re.findall(r"^  ([a-z-]+)", listed, re.M)) - {"help"}:
        found |= flags_of(binary, *command, name)
    return found


def test_each_command_keeps_the_flags_that_the_docs_named(source):
    named = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in source.rglob("*.md"))))
    promised = {flag for flag in flags_of(released_binary()) if flag[-1] in named}
    assert ("container", "stop", "--grace") in promised
    # Asked one by one, since a flag may since have been hidden from the help.
    for *command, flag in sorted(promised - flags_of(BIN)):
        refusal = run(BIN, *command, f"{flag}=", "--help", check=False).stderr
        assert "unexpected argument" not in refusal and "unrecognized" not in refusal, (command, flag)


def test_the_rust_examples_compile(source):
    build = ["cargo", "build", "--locked", "--offline", "--workspace", "--bins", "--examples"]
    messages = map(
        json.loads, run(*build, "--message-format=json", cwd=ROOT, timeout=280).stdout.splitlines()
    )
    libraries = {
        message["target"]["name"]: message["filenames"][0]
        for message in messages
        if message["reason"] == "compiler-artifact" and message["target"]["kind"] == ["lib"]
    }
    needed = tomllib.loads((source / "examples/Cargo.toml").read_text())["dependencies"]
    flags = [f"--extern={name}={libraries[name]}" for name in (name.replace("-", "_") for name in needed)]
    examples = sorted(source.rglob("*.rs"))
    assert len(examples) >= 3
    for example in examples:
        check = ["rustc", "--edition=2024", "--emit=metadata", "--out-dir", source, "-L", BIN.parent / "deps"]
        run(*check, *flags, example, cwd=ROOT)


def test_the_java_example_compiles(source):
    require_programs("javac")
    jars = run(ROOT / "hadoop/cluster", "fetch").stdout.splitlines()[0]
    paths = ["-cp", f"{jars}/*", "-sourcepath", ROOT / "clients/java/src/main/java"]
    run("javac", "-proc:none", "-d", source / "classes", *paths, *source.rglob("*.java"))
    assert (source / "classes/io/github/yarnsysfs/client/View.class").exists()
