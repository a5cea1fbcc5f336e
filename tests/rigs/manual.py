"""Reads the manual's pages: their blocks, their links and their tables."""

import re
import textwrap
from typing import NamedTuple

from rigs import ROOT

FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.S | re.M)


class Block(NamedTuple):
    language: str
    text: str
    heading: str
    line_above: str


def pages(top=ROOT):
    return sorted([*top.glob("*.md"), *top.glob("docs/*.md"), *top.glob("examples/**/*.md")])


def prose(text):
    """The text without its blocks and comments."""
    return re.sub(r"<!--.*?-->", "", FENCED.sub("", text))


def headings(text):
    return re.findall(r"^#+ (.*)", prose(text), re.M)


def fenced_blocks(page):
    text = page.read_text()
    for found in FENCED.finditer(text):
        before = text[: found.start()]
        yield Block(
            found[2], textwrap.dedent(found[3]), headings(before)[-1], before.splitlines()[-1].strip()
        )


def first_block(language, heading):
    """The first such block under that heading, on whichever page has it."""
    for page in pages():
        for block in fenced_blocks(page):
            if (block.language, block.heading) == (language, heading):
                return block.text
    raise AssertionError(f"the manual has no {language} block under {heading!r}")


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings(page.read_text())
    }


def broken_links(top):
    broken = []
    for page in pages(top):
        for link in re.findall(r"\]\(([^)]+)\)", prose(page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.relative_to(top)}: {link}")
    return broken


def defaults_in_table(page, heading):
    """Each key in the first table under that heading, with its cell of the second column."""
    section = (ROOT / page).read_text().partition(f"# {heading}\n")[2]
    rows = re.search(r"(^\|.*\n)+", section, re.M)[0].splitlines()
    cells = [row.split("|")[1:3] for row in rows]
    return {key: default.strip(" `") for keys, default in cells for key in re.findall(r"`(.*?)`", keys)}
