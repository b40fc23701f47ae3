"""Every public class and function has an example in its docstring, and every example runs."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from testbed.service import Service

ROOT = Path(__file__).parents[1]
NEED_A_SERVICE = ["anabranch_connectors.client.frames", "anabranch_connectors.client.transport"]
PUBLIC_MODULES = [
    "anabranch",
    "anabranch.bootstrap",
    "anabranch.ensemble",
    "anabranch.fields",
    "anabranch.volume",
    "anabranch_connectors.client",
    "anabranch_connectors.fields",
]
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts[1:]).removesuffix(".__init__")
    for path in ROOT.glob("*/anabranch*/**/*.py")
    if ">>> " in path.read_text()
)


def check_examples(name):
    failed, attempted = doctest.testmod(import_module(name))
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", [name for name in WITH_EXAMPLES if name not in NEED_A_SERVICE])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_examples(name)


def test_the_clients_examples_run(tmp_path, monkeypatch):
    with Service(tmp_path) as service:
        monkeypatch.setenv("ANABRANCH_URL", service.url)
        for name in NEED_A_SERVICE:
            check_examples(name)


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_public_names_have_an_example(name):
    module = import_module(name)
    members = {each: getattr(module, each) for each in module.__all__}
    texts = {each: inspect.getdoc(member) or "" for each, member in members.items() if callable(member)}
    assert [each for each, text in texts.items() if ">>> " not in text] == []
