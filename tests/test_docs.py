import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rfbof.cli import main
from rfbof.core.schema import Settings
from rfbof.experiment import config
from tests.helpers import REPOSITORY

LAYERS = (
    "core",
    "data",
    "descriptors",
    "forest",
    "codebooks",
    "models",
    "experiment",
    "report",
    "api",
    "estimators",
    "cli",
)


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
    kinds = [
        kind
        for kind in subclasses(Settings)
        if kind.__name__[0] != "_" and kind.__name__ not in ("Group", "WindowSettings")
    ]
    assert config.Config in kinds
    assert [key for kind in kinds for key in kind.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_an_example(name):
    assert f"rfbof {name} " in main.commands[name].help.partition("Example:")[2]


def test_links_between_pages_resolve():
    for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_imports_point_one_way():
    for path in (REPOSITORY / "rfbof").glob("*/*.py"):
        used = set(re.findall(r"from rfbof\.(\w+)", path.read_text()))
        assert used <= set(LAYERS[: LAYERS.index(path.parent.name) + 1]), path
