import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from sklearn.metrics import average_precision_score

from rfbof import build_index, load_index
from rfbof.classifiers.space import fit_space
from rfbof.descriptors.layout import Block
from rfbof.experiment.retrieval import score_ranking
from rfbof.search import segments
from rfbof.search.codes import fit_coder, nearest_codes
from rfbof.search.distances import Distances
from rfbof.search.ranking import Query, Ranker
from rfbof.search.segments import Segments, in_memory
from rfbof.search.settings import FILTERS
from tests.helpers import copy_sample, refusal, rfbof, rows, scenery, write_config
from tests.twins import final_nodes

LAYOUT = [Block(name="a", width=5, kind="mixed"), Block(name="b", width=37, kind="histogram", weight=2)]


@pytest.mark.kernels
@given(st.integers(2, 80), st.integers(1, 90), st.sampled_from(FILTERS), st.integers(0, 99))
def test_ranking_equals_sorting_everything(n_rows, top, by, seed):
    rng = np.random.default_rng(seed)
    vectors, query = rng.random((n_rows, 42), np.float32), rng.random(42, np.float32)
    labels, probabilities = rng.integers(-1, 4, size=n_rows), rng.permutation([0.5, 0.25, 0.25, 0])
    space = fit_space(vectors, LAYOUT)
    gaps = space.embed(vectors) - space.embed(query[None])
    distances = np.linalg.norm(gaps[:, :5], axis=1) + np.linalg.norm(gaps[:, 5:], axis=1)
    tier = {
        "none": 0 * labels,
        "hard": labels != probabilities.argmax(),
        "soft": -np.append(probabilities, -1)[labels],
        "auto": -np.append(probabilities, 0.5)[labels],
    }[by]
    ranker = Ranker(Distances(in_memory([""] * n_rows, {"labels": labels, "vectors": vectors}), space), 4)
    (found,) = ranker.rank([Query(query, probabilities)], by, top)
    assert found.rows.tolist() == np.lexsort((distances, tier))[:top].tolist()
    assert found.distances == pytest.approx(distances[found.rows], rel=1e-4)


@pytest.mark.kernels
def test_the_first_pass_equals_sorting_every_code(monkeypatch):
    monkeypatch.setattr(segments, "MOST_ROWS", 1100)
    rng = np.random.default_rng(0)
    codes, queries = (rng.integers(-127, 128, (count, 128), np.int8) for count in (6000, 130))
    labels, tiers, gone = rng.integers(-1, 30, 6000, np.int32), rng.integers(40, size=(130, 31)), np.arange(0, 6000, 3)
    stored = Segments(in_memory([""] * 6000, {"labels": labels, "codes": codes}).parts, gone)
    for query, own_tiers, found in zip(queries, tiers, nearest_codes(stored, queries, tiers, 250), strict=True):
        keys = own_tiers[labels] * 10**8 + np.square(codes - query.astype(int)).sum(axis=1)
        assert keys[found].tolist() == np.sort(np.delete(keys, gone))[:250].tolist()
        assert not np.isin(found, gone).any()


@pytest.mark.parametrize("by", FILTERS)
def test_codes_keep_the_exact_ranking_of_clustered_vectors(by):
    rng = np.random.default_rng(0)
    vectors = (rng.random((50, 42))[rng.integers(50, size=3005)] + 0.2 * rng.random((3005, 42))).astype(np.float32)
    space = fit_space(vectors, LAYOUT)
    coder = fit_coder(vectors, space)
    content = {
        "labels": rng.integers(-1, 2, 3000, np.int32),
        "vectors": vectors[5:],
        "codes": coder.codes(vectors[5:], space),
    }
    stored = in_memory([""] * 3000, content)
    queries = [Query(vector, np.array([0.3, 0.7])) for vector in vectors[:8]]
    coded, exact = (Ranker(Distances(stored, space, one), 2).rank(queries, by, 20) for one in (coder, None))
    assert [one.rows.tolist() for one in coded] == [one.rows.tolist() for one in exact]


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
    found = rows(rfbof("search", "index", photos / "rings/03.png", "--top", 9, "--filter", "soft").stdout)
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


def test_a_tint_does_not_blow_up_distances_among_grey_pictures(photos):
    for path in photos.glob("*/*"):
        Image.open(path).convert("L").save(path)
    tinted = np.asarray(Image.open(photos / "star/00.png").convert("RGB")) + np.uint8([0, 0, 1])
    (found,) = build_index(photos, "index", method="global").index.search([tinted], 24, "none")
    assert found[-1].distance < 50


def by_year(sample, count=40):
    """Five subjects, each spread evenly over three years."""
    for path in sample.glob("*/*"):
        if (number := int(path.stem)) < count:
            (folder := Path(f"years/{2020 + number % 3}")).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / f"{path.parent.name}-{path.name}")
    return Path("years")


@pytest.mark.parametrize("options", [(), ("--preset", "fast"), ("--method", "tn"), ("--method", "oob")], ids=str)
def test_years_are_searched_by_likeness_alone(sample, options):
    assert "by likeness alone" in rfbof("index", by_year(sample, 18), "-o", "index", *options).stdout
    index = load_index("index")
    queries = sorted(Path("years").glob("*/*"))[::6]
    for query, found in zip(queries, index.search(queries), strict=True):
        assert (found[0].image, found[0].relation) == (str(query.resolve()), "copy")
        unrelated = [match.distance for match in found if not match.relation]
        assert unrelated == sorted(unrelated)


def test_repeat_shots_in_each_year_do_not_make_years_classes():
    rng = np.random.default_rng(0)
    for scene in range(60):
        (folder := Path(f"years/{2020 + scene % 2}")).mkdir(parents=True, exist_ok=True)
        for shot, (left, top) in enumerate(rng.integers(4, size=(4, 2)).tolist()):
            scenery(scene).crop((left, top, left + 190, top + 140)).save(folder / f"{scene}-{shot}.jpg")
    assert not build_index("years", "index", preset="fast").index.verdict.is_used


def test_true_classes_are_filtered_and_loose_pictures_and_copies_are_not_hidden(sample):
    copy_sample(sample, Path("d"), ["cross", "grid", "rings", "star", "triangle"], 36)
    scenery(0).save("d/loose.png")
    shutil.move("d/star/00.png", "d/grid/misfiled.png")
    assert "filters by folder" in rfbof("index", "d", "-o", "index").stdout
    index = load_index("index")
    new = [sample / "rings/39.png"]
    assert [one for one in index.search(new)[0] if one.label] == index.search(new, filter="soft")[0]
    like_loose = Image.blend(scenery(0), scenery(1), 0.45)
    misfiled = ImageOps.mirror(Image.open(sample / "star/00.png"))
    firsts = [Path(found[0].image).name for found in index.search([like_loose, misfiled])]
    assert firsts == ["loose.png", "misfiled.png"]
    assert all(match.label for match in index.search([like_loose], filter="soft")[0])


def test_an_experiment_scores_what_search_returns(sample):
    for part, first, count in (("train", 0, 36), ("test", 36, 4)):
        copy_sample(sample, Path("d", part), ["cross", "grid", "star", "triangle"], count, first)
    for number, path in enumerate(sorted(Path("d/train").glob("*/00.png"))):
        ImageOps.mirror(Image.open(path)).rotate(90).save(Path("d/test", path.parent.name, f"0-copy{number}.png"))
    method = {"type": "global", "classifier": {"type": "linear"}}
    config = write_config(
        dataset={"path": "d", "look_alikes": False}, splits=None, retrieval={}, methods={"m": method}, classifier={}
    )
    rfbof("run", config, "--out", "out")
    index = build_index("d/train", "index", config={"methods": {"m": method}}).index
    samples = rows(Path("out/retrieval_samples.csv"))
    for query, by in {(row["query"], row["filter"]) for row in samples}:
        scored = [Path(row["image"]).parts[-2:] for row in samples if (row["query"], row["filter"]) == (query, by)]
        top = 1 if by == "auto" else 5  # The keypoints' words are learned from other samples.
        assert scored[:top] == [Path(match.image).parts[-2:] for match in index.search([Path("d", query)], top, by)[0]]
        assert by != "auto" or scored[0][1] == "00.png"
