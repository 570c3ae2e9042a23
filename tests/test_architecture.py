"""The shape of the package, as docs/architecture.md gives it."""

import ast
import graphlib
import os
import re
import subprocess
import sys

import pytest

from tests.helpers import REPOSITORY, in_new_process, rfbof, write_config

LAYERS = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/architecture.md").read_text().split("\n## ")[0], re.M)


def import_graph(package):
    """Each module's imports from the package, those inside functions too."""
    files = {".".join(path.relative_to(package.parent).with_suffix("").parts): path for path in package.glob("*/*.py")}
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}
    graph = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                submodules = {f"{node.module}.{alias.name}" for alias in node.names} & set(files)
                graph[name] |= submodules or {node.module}
        graph[name] &= set(files)
    return graph


def test_imports_point_one_way_with_no_circle_between_files():
    graph = import_graph(REPOSITORY / "rfbof")
    assert sorted(LAYERS) == sorted({name.split(".")[1] for name in graph})
    for name, imported in graph.items():
        allowed = LAYERS[: LAYERS.index(name.split(".")[1]) + 1]
        assert {other.split(".")[1] for other in imported} <= set(allowed), name
    graphlib.TopologicalSorter(graph).prepare()


def test_a_circle_inside_a_function_would_be_found(tmp_path):
    (tmp_path / "top/layer").mkdir(parents=True)
    (tmp_path / "top/layer/a.py").write_text("from top.layer.b import f")
    (tmp_path / "top/layer/b.py").write_text("def f():\n    from top.layer import a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path / "top")).prepare()


def loaded_by(*arguments):
    report = in_new_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "click" in modules
    return modules


def test_help_loads_no_heavy_library():
    assert not loaded_by("--help") & {"numpy", "numba", "sklearn", "pandas", "pydantic"}


def test_compare_and_report_load_no_numba(photos):
    rfbof("run", write_config(retrieval={}), "--out", "out")
    assert "numba" not in loaded_by("compare", "out", "out") | loaded_by("report", "out")


def test_train_needs_no_experiment_and_predict_no_solver(photos):
    assert "rfbof.experiment" not in loaded_by("train", photos, "-o", "model", "--preset", "fast")
    unwanted = {"rfbof.experiment", "sklearn", "pandas", "scipy.optimize", "pillow_heif"}
    assert not loaded_by("predict", "model", photos / "star") & unwanted


def test_the_estimators_need_no_experiment():
    code = (
        "import sys, rfbof; from rfbof.data.sample import draw_sample as draw; "
        "rfbof.ImageClassifier('fast').fit([draw('star', 0), draw('grid', 0)], [0, 1]); rfbof.OOBCodebook; "
        "sys.exit('rfbof.experiment' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
