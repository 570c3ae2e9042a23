import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import average_precision_score

from rfbof import build_index, load_index
from rfbof.classifiers.space import fit_space
from rfbof.descriptors.layout import Block
from rfbof.experiment.retrieval import score_ranking
from rfbof.search.ranking import FILTERS, Collection, class_starts
from tests.helpers import copy_sample, refusal, rfbof, rows, write_config
from tests.twins import final_nodes

LAYOUT = [Block(name="a", width=5, kind="mixed"), Block(name="b", width=37, kind="histogram", weight=2)]


@pytest.mark.kernels
@given(st.integers(2, 80), st.integers(1, 90), st.sampled_from(FILTERS), st.integers(0, 99))
def test_ranking_equals_sorting_everything(n_rows, top, by, seed):
    rng = np.random.default_rng(seed)
    vectors, query = rng.random((n_rows, 42), np.float32), rng.random(42, np.float32)
    labels, beliefs = np.sort(rng.integers(5, size=n_rows)), rng.permutation([0.5, 0.25, 0.25, 0])
    space = fit_space(vectors, LAYOUT)
    gaps = space.embed(vectors) - space.embed(query[None])
    distances = np.linalg.norm(gaps[:, :5], axis=1) + np.linalg.norm(gaps[:, 5:], axis=1)
    tier = {"none": 0 * labels, "hard": labels != beliefs.argmax(), "soft": -np.append(beliefs, -1)[labels]}[by]
    found, their_distances = Collection(vectors, class_starts(labels, 4), space).rank(query, beliefs, by, top)
    assert found.tolist() == np.lexsort((distances, tier))[:top].tolist()
    assert their_distances == pytest.approx(distances[found], rel=1e-4)


@given(st.lists(st.booleans(), min_size=2, max_size=60).filter(any))
def test_average_precision_agrees_with_scikit_learn(relevant):
    assert score_ranking(np.array(relevant), 5)[2] == pytest.approx(
        average_precision_score(relevant, -np.arange(len(relevant)))
    )


def test_precision_and_recall_at_k():
    precision, recall, _, curve = score_ranking(np.array([1, 0, 1, 0, 0, 1, 0, 1], bool), 3)
    assert (precision, recall) == (2 / 3, 2 / 4)
    assert curve[[4, 9, 14, 19]].tolist() == [1, 2 / 3, 3 / 6, 4 / 8]


@pytest.mark.parametrize("similarity", ["euclidean", "proximity"])
def test_a_run_scores_every_method_as_a_search_engine(photos, similarity):
    methods = {"global": {"type": "global"}, "tn": {"type": "tn", "trees": 5}}
    rfbof(
        "run",
        write_config(methods=methods, splits={"folds": 2}, retrieval={"top": 4, "similarity": similarity}),
        "--set",
        "dataset.look_alikes=false",  # A group would make the folds uneven.
        "--out",
        ".",
    )
    scores = {(row["method"], row["filter"]): float(row["precision"]) for row in rows(Path("retrieval.csv"))}
    assert list(scores) == [(method, by) for method in methods for by in FILTERS]
    for row in rows(Path("summary.csv")):
        # With four relevant pictures, the hard filter's top four are all right or all wrong.
        assert scores[row["method"], "hard"] == pytest.approx(1 - float(row["error_mean"]), abs=1e-5)
    queries = {row["image"] for row in rows(Path("splits.csv")) if (row["split"], row["role"]) == ("0", "test")}
    assert all(row["query"] in queries and row["image"] not in queries for row in rows(Path("retrieval_samples.csv")))
    assert "importance:gabor" in {row["quantity"] for row in rows(Path("diagnostics.csv"))}


@pytest.mark.parametrize(
    "options", [(), ("--method", "tn"), ("--method", "oob"), ("--preset", "fast"), ("--preset", "best")], ids=str
)
def test_a_picture_finds_itself_and_then_its_class(photos, options):
    rfbof("index", photos, "-o", "index", *options)
    found = rows(rfbof("search", "index", photos / "rings/03.png", "--top", 9).stdout)
    assert list(found[0]) == ["query", "rank", "image", "label", "distance"]
    assert (Path(found[0]["image"]), float(found[0]["distance"])) == ((photos / "rings/03.png").resolve(), 0)
    assert [row["label"] == "rings" for row in found] == [True] * 8 + [False]


def test_proximity_is_the_share_of_trees_with_another_leaf(photos):
    index = build_index(photos, "index", method="global", overrides=["classifier.trees=20"]).index
    nodes = final_nodes(index.classifier.trees, index.vectors)
    (found,) = index.search([photos / index.images[0]], 24, "none", "proximity")
    assert [match.distance for match in found] == pytest.approx(sorted((nodes != nodes[0]).mean(axis=1)))


def test_an_unlabelled_folder_has_no_filter(photos):
    rfbof("index", photos / "star", "-o", "index")
    assert [row["label"] for row in rows(rfbof("search", "index", photos / "grid/00.png").stdout)] == [""] * 8
    assert "--filter none" in refusal("search", "index", photos / "grid/00.png", "--filter", "soft")
    assert "labels of at least 2 classes" in refusal("index", photos / "star", "-o", "index", "--method", "tn")


def test_indexing_again_describes_only_what_changed_and_equals_a_fresh_index(photos, sample):
    rfbof("index", photos, "-o", "index", "--method", "global")
    assert "0 new or changed, 24 unchanged, 0 removed" in rfbof("index", photos, "-o", "index").stdout
    (photos / "grid/00.png").unlink()
    Image.open(photos / "star/01.png").rotate(180).save(photos / "star/01.png")
    copy_sample(sample, photos, ["cross"], 2)
    shutil.move(photos / "rings/05.png", photos / "cross/moved.png")
    assert "3 new or changed, 22 unchanged, 2 removed" in rfbof("index", photos, "-o", "index").stdout
    rfbof("index", photos, "-o", "fresh", "--method", "global")
    updated, fresh = load_index("index"), load_index("fresh")
    assert updated.search([sample / "star/30.png"], 25) == fresh.search([sample / "star/30.png"], 25)


def test_a_codebook_from_a_few_pictures_is_learned_again_for_many(sample):
    copy_sample(sample, Path("d"), ["star"], 2)
    build_index("d", "index", method="kmeans", overrides=["methods.kmeans.words=9"])
    copy_sample(sample, Path("d"), ["grid"], 3)
    assert build_index("d", "index").reused == 2
    copy_sample(sample, Path("d"), ["rings"], 20)
    assert build_index("d", "index").reused == 0


def test_unreadable_pictures_are_named_and_the_rest_handled(photos):
    (photos / "star/00.png").write_bytes(b"")
    assert "star/00.png" in rfbof("index", photos, "-o", "index", code=1).stderr
    assert len(load_index("index").images) == 23
    result = rfbof("search", "index", photos / "star", "--top", 1, code=1)
    assert (len(rows(result.stdout)), "star/00.png" in result.stderr) == (7, True)


def test_a_kill_while_writing_leaves_the_old_index_whole(photos):
    rfbof("index", photos, "-o", "index", "--method", "global")
    before = Path("index").read_bytes()
    (photos / "star/00.png").unlink()
    code = (
        "import os, numpy, rfbof; numpy.lib.format.write_array = lambda *a, **k: os.kill(os.getpid(), 9); "
        "rfbof.build_index('photos', 'index')"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert Path("index").read_bytes() == before
    assert "23 images" in rfbof("index", photos, "-o", "index").stdout


def test_a_damaged_index_is_refused(photos):
    rfbof("index", photos, "-o", "index", "--method", "global")
    Path("index").write_bytes(Path("index").read_bytes()[:-500])
    assert "damaged index" in refusal("search", "index", photos)
    assert "damaged index" in refusal("index", photos, "-o", "index")
    rfbof("index", photos, "-o", "index", "--fresh")


def test_a_forest_codebook_is_learned_again_for_new_classes(photos, sample):
    build_index(photos, "index", method="tn", overrides=["methods.tn.trees=5"])
    copy_sample(sample, photos, ["cross"])
    assert build_index(photos, "index").index.encoder.parts["tn"].vocabulary.trees.n_classes == 4
    assert "--preset" in refusal("index", photos, "-o", "index", "--set", "classifier.type=svm")


def test_a_tint_does_not_blow_up_distances_among_grey_pictures(photos):
    for path in photos.glob("*/*"):
        Image.open(path).convert("L").save(path)
    tinted = np.asarray(Image.open(photos / "star/00.png").convert("RGB")) + np.uint8([0, 0, 1])
    (found,) = build_index(photos, "index", method="global").index.search([tinted], 24, "none")
    assert found[-1].distance < 50
