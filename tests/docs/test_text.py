"""What can be checked without running it: the other examples' flags, and links."""

import ast
import re

import pytest
from docs.pages import FENCE, NOT_RUN, PAGES, ROOT, TESTED_ELSEWHERE, block_with, commands_in

from paddle_lite.cli.flag_syntax import given
from paddle_lite.cli.main import commands
from paddle_lite.training import flags

READERS = {"train": flags.read_flags, "launch": flags.read_launch_flags, "pserver": flags.read_server_flags}


def check_command(words):
    if "paddle-lite" in words:
        name, *arguments = words[words.index("paddle-lite") + 1 :]
        parsed = commands.commands[name].make_context(name, arguments).params
        if name in READERS:
            READERS[name](given(parsed))
    elif words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    elif words[0] == "python" and words[1].endswith(".py"):
        script = (ROOT / words[1]).read_text()
        assert all(f'"{word}"' in script for word in words if word.startswith("--"))


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("page", "piece"), NOT_RUN)
def test_examples_that_are_not_run_parse(page, piece):
    block = block_with(page, piece)
    if block.language == "python":
        ast.parse(block.text)
    else:
        for words in commands_in(block.text):
            check_command(words)


@pytest.mark.parametrize("page", PAGES)
def test_no_command_hides_outside_a_named_fence(page):
    text = FENCE.sub(lambda fence: "" if fence[1] else fence[0], PAGES[page].read_text())
    assert not re.findall(r"^(?: {4}|```\n)(?:paddle-lite|python|make|pip) .*", text, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(PAGES[page])):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize(("page", "prefix"), [("README", "docs/"), ("index", "")])
def test_the_front_pages_list_every_page(page, prefix):
    """The contributor's guide lists its own pages."""
    listed = set(re.findall(rf"\({prefix}([\w/-]+)\.md", PAGES[page].read_text()))
    assert listed | {"README", page} == PAGES.keys() - TESTED_ELSEWHERE


def test_the_contributors_guide_names_every_package():
    folders = set(
        re.findall(r"^\| `paddle_lite/(\w+)/`", PAGES["contributing/index"].read_text(), re.MULTILINE)
    )
    assert folders == {path.parent.name for path in ROOT.glob("paddle_lite/*/__init__.py")}
