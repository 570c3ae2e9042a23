from pathlib import Path

import numpy as np
import pytest

from rfbof import RfbofError
from rfbof.experiment.plan import load_plan
from rfbof.methods.config_file import shipped_folder

CLEAN = "dataset: {name: sample}\nmethods:\n  a: {type: tn, trees: 1000, classifier: {type: linear, penalty: 0.001}}\n"


def plan(text, *overrides):
    Path("c.yaml").write_bytes(text.encode())
    return load_plan("c.yaml", overrides)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("0.001", "1e-3").replace("1000", "1e3"),
        CLEAN.replace("1000", "'1_000'").replace("{name: sample}", "sample"),
        "---\n# A comment.\n" + CLEAN + "sweep:\n",
        CLEAN.replace("type: tn, trees: 1000", "<<: {type: tn, trees: 5}, trees: 1000"),
    ],
)
def test_ordinary_variations_mean_the_same(text):
    assert plan(text).base.as_written() == plan(CLEAN).base.as_written()


def test_class_names_stay_text():
    assert plan("dataset: {path: 010, classes: [no, on, 007, 1.10]}").base.dataset.classes == (
        "no",
        "on",
        "007",
        "1.10",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datset: sample", "unknown key 'datset'. Did you mean 'dataset'?"),
        ("descriptors: {stpe: 2}", "^descriptors: unknown key 'stpe'. Did you mean 'step'?"),
        ("methods: {a: {type: oob, bin: 2}}", "methods.a: unknown key 'bin'. Did you mean 'bins'?"),
        ("methods: {a: {type: kmean}}", "methods.a: unknown type 'kmean'. Did you mean 'kmeans'?"),
        ("methods: {a: {words: 3}}", "methods.a: the key 'type' is required"),
        ("methods: {a: {type: tn, trees: many}}", "methods.a.trees: should be a valid integer .got 'many'"),
        ("methods: {a: {type: tn, classifier: {tres: 1}}}", "methods.a.classifier: unknown key 'tres'"),
        ("methods: {a: {type: fusion, parts: {b: {type: tn, depth: 0}}}}", "methods.a.parts.b.depth"),
        ("methods: {a: {type: global, weights: {gabour: 0}}}", "methods.a.weights: .* 'gabor'"),
        ("descriptors: {sample: most}", "descriptors.sample: .*integer, or .*'all'"),
        ("descriptors: {sizes: [4, x]}", "descriptors.sizes.1"),
        ("dataset: {name: caltec101}", "Did you mean 'caltech101'?"),
        ("dataset: {name: sample, classes: {randon: 3}}", "dataset.classes: .* Did you mean 'random'?"),
        ("splits: {folds: 5, train: 3}", "splits: give either"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is repeated"),
        ("reference: {kmean: 0.1}", "Did you mean 'kmeans'?"),
        ("sweep: {methods.obb.bins: [2, 3]}", "Did you mean 'oob'?"),
        ("sweep: {methods.oob.bins: [2, 0]}", "methods.oob.bins"),
        (
            "methods: {a: {type: tn, descriptors: {step: 2}}}\nsweep: {descriptors.step: [3]}",
            "methods.a.descriptors.step",
        ),
        ("sweep: {methods.tt: [null]}", "no such method"),
        ("descriptors: {pca: off}", "null turns a setting off"),
        ("a: [1", "not valid YAML"),
        ("splits:\n\ttrain: 3", "line 2.*Use spaces"),
        ("", "should hold keys"),
        pytest.param("#" * 1_000_001, "limit of 1 MB", id="large"),
        pytest.param("[" * 5000, "limit of", id="deep"),
        ("a: &a [*a]", "limit of"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)),
            "200,000 values",
        ),
        (
            f"sweep: {{seed: {list(range(101))}, splits.train: {list(range(1, 101))}}}",
            "10,100 points and the limit is 10,000",
        ),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(RfbofError, match=message):
        plan(text)


def test_a_method_overrides_shared_settings_key_by_key():
    methods = plan(
        "descriptors: {step: 5, sample: all}\nclassifier: {trees: 9}\n"
        "methods: {a: {type: tn, descriptors: {sample: 7}, classifier: {depth: 2}}, "
        "b: {type: tn, classifier: {type: svm}}}"
    ).base.as_written()["methods"]
    assert [(m["descriptors"]["step"], m["descriptors"]["sample"]) for m in methods.values()] == [(5, 7), (5, "all")]
    assert (methods["a"]["classifier"]["trees"], methods["b"]["classifier"]["kernel"]) == (9, "chi2")


def test_set_replaces_what_it_would_clash_with():
    config = load_plan(
        "caltech5", ["splits.folds=3", "dataset.path=x", "classifier.type=linear", "descriptors.sizes=[4, 8]"]
    ).base
    assert (config.splits.count, config.dataset.name, config.dataset.classes) == (3, None, 5)
    assert config.resolved_methods["tn"].parts[0][1].descriptors.extractor.sizes == (4, 8)


def test_a_sweep_is_the_product_of_its_lists():
    points = plan("sweep: {seed: [1, 2], methods.oob.bins: [4, 8]}").points
    assert [(c.seed, c.resolved_methods["oob"].parts[0][1].bins) for _, c in points] == [(1, 4), (1, 8), (2, 4), (2, 8)]


@pytest.mark.parametrize("path", sorted(shipped_folder().rglob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_are_valid_and_their_resolved_form_means_the_same(path):
    original = load_plan(path)
    assert [point.resolved_methods for _, point in load_plan(original.base.as_written()).points] == [
        point.resolved_methods for _, point in original.points
    ]


def test_a_classifiers_settings_survive_its_type_in_any_order():
    points = plan("sweep: {classifier.kernel: [chi2, hellinger], classifier.type: [svm]}").points
    assert [config.resolved_methods["tn"].classifier.kernel for _, config in points] == ["chi2", "hellinger"]
    assert plan("seed: 1", "classifier.C=3", "classifier.type=svm").base.resolved_methods["tn"].classifier.C == 3


def test_set_wins_over_a_sweep():
    ((_, config),) = plan("sweep: {splits.train: [2, 3], seed: [1, 2]}", "splits.folds=4", "seed=9").points
    assert (config.splits.folds, config.seed) == (4, 9)


def test_a_config_from_python_may_hold_paths_and_numpy_values():
    points = load_plan(
        {"dataset": {"path": Path("x")}, "sweep": {"seed": np.arange(2)}}, "methods.*.pyramid=[2]"
    ).points
    assert [(config.seed, config.resolved_methods["oob"].parts[0][1].n_cells) for _, config in points] == [
        (0, 4),
        (1, 4),
    ]


def test_overrides_heed_inherited_types_and_not_their_order():
    methods = {"a": {"type": "vlad", "classifier": {"C": 10}}, "b": {"type": "tn"}}
    config = {"dataset": "sample", "classifier": {"type": "svm"}, "methods": methods}

    def first(*overrides):
        return load_plan(config, overrides).base.resolved_methods["a"]

    assert first("methods.a.classifier.type=svm").classifier.C == 10
    assert first("methods.a.classifier.type=forest").classifier.type == "forest"
    assert first("methods.*.trees=3", "methods.*.over=leaves").part_settings[0].trees == 3
