"""Tables say no more than the splits show, and are ready for a paper."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rfbof.experiment import units
from rfbof.experiment.statistics import Interval, error_interval, paired_interval, verdict
from rfbof.methods import fitting
from tests.helpers import REPOSITORY, copy_sample, refusal, rfbof, rows, scenery, unavailable, write_config

QUICK = {"methods": {"whole": {"type": "global", "size": 16}}, "descriptors": None}


def images(folder, role, split="0", **point):
    own = (row for row in rows(Path(folder, "splits.csv")) if point.items() <= row.items())
    return {row["image"] for row in own if (row["role"], row["split"]) == (role, split)}


@pytest.mark.parametrize(
    ("ours", "published", "expected"),
    [
        (Interval(0.059, 0, 0.13), 0.13, "cannot tell (-0.071)"),
        (Interval(0.066, 0.045, 0.088), 0.06, "within 0.03 (+0.006)"),
        (Interval(0.349, 0.289, 0.409), 0.18, "differs by +0.169"),
    ],
)
def test_the_three_verdicts(ours, published, expected):
    assert verdict(ours, published) == expected


def test_an_override_of_the_protocol_gets_no_verdict(photos):
    def verdicts(*overrides):
        rfbof("run", config, "--out", "out", *(f"--set={override}" for override in overrides))
        rfbof("report", "out")
        return [bool(row["verdict"]) for row in rows(Path("out/summary.csv"))]

    config = write_config(reference={"kmeans": 0.1, "oob": 0.1, "tn": 0.1})
    assert verdicts() == verdicts("seed=1") == verdicts("splits.train=5") == [True] * 3
    assert verdicts("splits.train=4") == verdicts("dataset.classes=2") == [False] * 3
    assert verdicts("methods.tn.depth=2", "methods.oob=null") == [True, False]


def test_one_more_mistake_in_every_split_is_no_certain_difference():
    gaps = np.tile(np.arange(50) == 0, 3).astype(float)
    gap = paired_interval(np.full(3, 0.02), 1, gaps, np.tile(np.arange(50), 3))
    # By picture: the totals are 2.94 and 49 of −0.06, over 150, and each side gets a win among 50.
    assert gap.high - 0.02 == pytest.approx(1.96 * (8.82 / 150**2 + 2 / 50**2) ** 0.5, rel=1e-3)
    assert gap.low < 0
    assert gap.p_value > 0.5


@pytest.mark.parametrize(("n_pool", "n_test", "n_splits"), [(30, 30, 2), (60, 30, 3), (60, 50, 10), (400, 125, 10)])
@pytest.mark.parametrize("rates", [(0.03, 0.01), (0.2, 0.15)])
def test_intervals_cover_the_truth_in_simulation(n_pool, n_test, n_splits, rates):
    """A finite pool of pictures, of which each method always misses its own hard ones, and misses others by chance."""
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(600):
        is_hard = rng.random((2, n_pool)) < np.array(rates)[:, None]
        pictures = np.array([rng.permutation(n_pool)[:n_test] for _ in range(n_splits)])
        wrong = is_hard[:, pictures] | (rng.random((2, *pictures.shape)) < 0.01)
        errors, truth = wrong.mean(axis=2), 1 - 0.99 * (1 - np.array(rates))
        alone = error_interval(errors[0], 1, pictures.ravel())
        gap = paired_interval(errors[0] - errors[1], 1, np.subtract(*wrong, dtype=float).ravel(), pictures.ravel())
        covered.append([alone.low <= truth[0] <= alone.high, gap.low <= truth[0] - truth[1] <= gap.high])
    assert np.mean(covered, axis=0).min() >= 0.93


def test_a_sweep_over_training_sizes_keeps_one_test_set_and_its_heading(photos):
    config = write_config(**QUICK, sweep={"splits.train": [2, 3, 5]})
    heading = rfbof("run", config, "--out", "out").stdout.splitlines()[0]
    assert "3 classes, 2 splits of 6 to 15 training and" in heading
    for split in "01":
        train, test = ([images("out", role, split, **{"splits.train": n}) for n in "235"] for role in ("train", "test"))
        assert test[0] == test[1] == test[2]
        assert train[0] < train[1] < train[2]
        assert not train[2] & test[0]


def test_folds_repeat_with_new_partitions(photos):
    config = write_config(**QUICK, splits={"folds": 2})
    rfbof("run", config, "--out", "once")
    assert "3 repeats of 2 folds" in rfbof("run", config, "--out", "out", "--set", "splits.repeats=3").stdout
    tested = [images("out", "test", str(split)) for split in range(6)]
    assert tested[0] == images("once", "test")
    assert all(len(tested[first] | tested[first + 1]) == 24 for first in (0, 2, 4))
    assert len(set(map(frozenset, tested))) == 6


def test_compare_refuses_other_classes_or_data_and_pairs_equal_splits(photos):
    config = write_config(**QUICK)
    for name, override in {
        "a": "seed=0",
        "two": "dataset.classes=2",
        "seed": "seed=1",
        "b": "classifier.trees=29",
    }.items():
        rfbof("run", config, "--out", name, "--set", override)
    assert "different classes (3 and 2)" in refusal("compare", "a", "two")
    assert " to +" in rfbof("compare", "a", "b", "--tolerance", 1).stdout
    assert " to +" not in rfbof("compare", "a", "seed", "--tolerance", 1).stdout
    scenery(0).save(photos / "star/00.png")
    rfbof("run", config, "--out", "edited", "--set", "seed=1")
    assert "different pictures" in refusal("compare", "a", "edited")
    old = REPOSITORY / "tests/fixtures/format-1/results"
    assert "same" in rfbof("compare", old, old).stdout


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("descriptors.whiten=1", "descriptors.whiten has no effect without `pca`"),
        ("methods.v={type: vlad, trees: 9}", "methods.v.trees has no effect with `over: words`"),
        ("methods.v={type: fusion, parts: {a: {type: vlad, over: leaves, words: 9}}}", "methods.v.parts.a.words"),
        ("methods.g={type: global, scales: 3, weights: {gabor: 0}}", "weights.gabor"),
        ("methods.tn.descriptors={sample: all, max_sample: 50}", "max_sample"),
        ("dataset.background=true", "caltech101"),
        ("sweep={descriptors.whiten: [0.5, 1]}", "without `pca`"),
        ("methods.*.size=32", "no method reads"),
    ],
)
def test_a_setting_that_nothing_reads_is_refused(photos, override, words):
    assert words in refusal("run", write_config(), "--set", override)


def test_a_setting_that_one_method_or_point_reads_passes(photos):
    sweep = {"methods.kmeans.descriptors.pca": [None, 8]}
    rfbof("run", write_config(sweep=sweep), "--set", "descriptors.whiten=1", "--set", "splits.repeats=1")
    assert "local descriptors" in refusal(
        "run", write_config(methods=QUICK["methods"], sweep={"descriptors.step": [4, 8]})
    )


def test_a_star_reaches_the_methods_that_have_the_key(photos):
    fusion = {"type": "fusion", "parts": {"a": {"type": "tn"}, "b": {"type": "vlad", "words": 3}}}
    methods = {
        "kmeans": {"type": "kmeans", "words": 9, "classifier": {"type": "linear"}},
        "oob": {"type": "oob"},
        "f": fusion,
    }
    rfbof(
        "run",
        write_config(methods=methods),
        "--out",
        "out",
        "--set=methods.*.trees=7",
        "--set=methods.*.classifier.trees=9",
    )
    used = json.loads(Path("out/run.json").read_text())["config"]["methods"]
    assert (used["oob"]["trees"], used["f"]["parts"]["a"]["trees"], used["f"]["parts"]["b"]["trees"]) == (7, 7, 4)
    assert (used["oob"]["classifier"]["trees"], "trees" in used["kmeans"]) == (9, False)


@pytest.mark.parametrize("step", [(fitting, "learn_encoders"), (units, "encode_batches")], ids=["learning", "testing"])
def test_a_picture_edited_during_a_run_does_not_poison_the_cache(photos, empty_cache, monkeypatch, step):
    config, original = write_config(), getattr(*step)
    contents = {path: path.read_bytes() for path in photos.glob("star/*")}

    def after_editing(*arguments, **options):
        for seed, path in enumerate(contents):
            scenery(seed).save(path)
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(*step, after_editing)
        assert "changed while it was in use" in refusal("run", config)
    for path, content in contents.items():
        path.write_bytes(content)
    rfbof("run", config, "--out", "after")
    rfbof("run", config, "--out", "fresh", "--fresh")
    assert Path("after/diagnostics.csv").read_text() == Path("fresh/diagnostics.csv").read_text()


def test_every_plot_is_a_pdf_and_a_png_and_old_ones_go(photos):
    rfbof("run", write_config(**QUICK, retrieval={"keypoints": False}, sweep={"splits.train": [2, 4]}), "--out", "out")
    stems = {path.stem for path in Path("out/figures").iterdir()}
    assert {stem.split("-")[0] for stem in stems} == {"errors", "sweep", "confusion", "precision"}
    for stem in stems:
        assert Path(f"out/figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(f"out/figures/{stem}.png").width > 600
    Path("out/figures/mine.png").touch()
    rfbof("run", write_config(**QUICK), "--out", "out")
    assert sorted(path.name for path in Path("out/figures").glob("*.png")) == [
        "confusion-1-whole.png",
        "errors.png",
        "mine.png",
    ]


def test_the_latex_table_compiles_alone_and_in_a_paper_and_marks_the_best(sample):
    if not shutil.which("pdflatex"):
        unavailable("needs pdflatex: install texlive-latex-base")
    copy_sample(sample, Path("photos"), ["cross", "star", "triangle"])
    methods = {"[a]_$x^2$ 50% é猫\\": {"type": "kmeans", "words": 2}, "good": {"type": "tn", "trees": 8}}
    rfbof("run", write_config(methods=methods, retrieval={"keypoints": False}, reference={"good": 0.1}), "--out", ".")
    Path("paper.tex").write_text(
        r"\documentclass{article}\begin{document}\begin{table}\input{table}\end{table}\end{document}"
    )
    for name in ("table.tex", "paper.tex"):
        subprocess.run(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], check=True)
    errors = Path("table.tex").read_text().partition(r"\end{tabular}")[0]
    best = min(rows(Path("summary.csv")), key=lambda row: float(row["error_mean"]))
    assert (errors.count(r"\textbf"), f"\\textbf{{{float(best['error_mean']):.3f}" in errors) == (1, True)
    assert errors.count(r"\%") == 2  # "95% interval" and the method's name. No figure is a percentage.
