"""The manual's Python examples run, and its links, commands and options exist."""

import re
import shlex

import pytest

from anabranch_service.cli import root_command
from tests.support.manual import PAGES, fenced


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if fenced(page, language)], ids=lambda page: page.name
    )


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in fenced(page, "python"):
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 2


@pages_with("sh")
def test_commands_and_their_options_exist(page):
    unknown = []
    for line in re.findall(r"(?<!\S)anabranch (\w.*)", "".join(fenced(page, "sh")).replace("\\\n", " ")):
        name, *words = shlex.split(line, comments=True)
        command = root_command(name).commands[name]
        command = getattr(command, "commands", {}).get(next(iter(words), None), command)
        known = {
            option for parameter in command.params for option in parameter.opts + parameter.secondary_opts
        }
        unknown += [
            (line, word) for word in words if word.startswith("--") and word.partition("=")[0] not in known
        ]
    assert unknown == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
