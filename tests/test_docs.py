import doctest
import inspect
import os
import re
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

import rfbof
from rfbof.cli import main
from rfbof.core.schema import Record, Settings
from rfbof.data.sample import sample_root
from rfbof.experiment import config
from tests.helpers import REPOSITORY


def code_blocks(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def test_the_command_line_tutorial_runs():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-euc", code_blocks("tutorial-cli.md", "sh")], env=os.environ | {"PATH": path}, check=True)
    assert all(Path(name).stat().st_size for name in ("why.png", "matches.html", "results/mine/report.html"))


def test_the_python_tutorial_runs():
    names = {}
    exec(code_blocks("tutorial-python.md", "python"), names)
    assert names["accuracy"] > 0.6
    assert names["series_accuracy"] > 0.9


def subclasses(kind):
    return [kind, *(descendant for child in kind.__subclasses__() for descendant in subclasses(child))]


def test_every_config_key_is_documented():
    page = (REPOSITORY / "docs/config.md").read_text()
    ours = [kind for kind in subclasses(Settings) if kind.__module__.startswith("rfbof.")]
    internal = ("Block", "Extent", "Manifest", "Plan", "Reading", "WindowSettings")
    kinds = [kind for kind in ours if kind.__name__[0] != "_" and kind.__name__ not in internal]
    assert config.Config in kinds
    assert [key for kind in kinds for key in kind.model_fields if f"`{key}`" not in page and key != "extractor"] == []


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example(name):
    assert f"rfbof {name} " in main.commands[name].help.partition("Example:")[2]


def test_links_between_pages_resolve():
    for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


PUBLIC = {name: getattr(rfbof, name) for name in rfbof.__all__} | {"sample_root": sample_root}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_its_arguments_and_its_example_runs(name, request):
    if name.startswith("Network"):
        request.getfixturevalue("dinov2")
    public = PUBLIC[name]
    text = inspect.getdoc(public)
    example = doctest.DocTestParser().get_doctest(text.partition("Examples\n--------\n")[2], {}, name, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert (result.failed, result.attempted > 0) == (0, True)

    if not (inspect.isclass(public) and issubclass(public, Exception | Record | rfbof.Index)):
        section = text.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
        documented = [line.partition(" :")[0].split(", ") for line in section.splitlines() if line[0] != " "]
        assert sorted(chain(*documented)) == sorted(inspect.signature(public).parameters)
    for member_name, member in inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else ():
        is_ours = member.__module__.startswith("rfbof") and not member_name.startswith(("_", "model_"))
        assert not is_ours or member.__doc__, member_name
