"""Training a model on a dataset, and scoring one."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rfbof.core.cache import Cache, digest
from rfbof.core.checkpoints import Checkpoints
from rfbof.core.cluster import use_scheduler
from rfbof.core.threads import use_jobs
from rfbof.data.names import TEST, TRAIN
from rfbof.data.opening import DatasetSettings, locate, open_dataset
from rfbof.data.screening import content_key, despite_vanishing, distinct
from rfbof.data.summary import announce_dataset
from rfbof.methods.answers import Answers
from rfbof.methods.config_file import ConfigSource
from rfbof.methods.evaluation import Evaluation, evaluate_model
from rfbof.methods.fitting import labelled_pictures
from rfbof.methods.look_alikes import prepare
from rfbof.methods.model import Model, as_model
from rfbof.methods.presets import choose
from rfbof.methods.training import Holding, train_model
from rfbof.report.outputs import Outputs
from rfbof.report.review import evaluation_review, training_review


def train(
    dataset: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: ConfigSource | None = None,
    method: str | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    skip_unreadable: bool = False,
    estimate: bool = True,
    csv: str | os.PathLike[str] | None = None,
    html: str | os.PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    image_folder: str | os.PathLike[str] | None = None,
    class_folders: str | None = None,
) -> Model:
    """Fit a classifier on labelled pictures, as `rfbof train` does. A call that was stopped resumes from the cache.

    Parameters
    ----------
    dataset : str or path-like
        A folder, a label file, or a dataset's name. Of a dataset that comes split, only the training part is used.
    preset : {"fast", "default", "best", "pretrained"}, optional
        Trades time for accuracy. "pretrained" downloads a network. It is "default" unless `config` or `method` is
        given.
    config : str, path-like or mapping, optional
        A config, as for `run`.
    method : str, optional
        One of the config's methods or, without a config, a type such as "tn".
    overrides : sequence of str, optional
        Changes of the form "KEY=VALUE", as for `--set`.
    jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then describe the pictures. The model is the same.
    skip_unreadable : bool, default=False
        Leave out pictures that cannot be read, instead of stopping.
    estimate : bool, default=True
        Cross-validate, to estimate the error on new pictures. Copies and repeat shots are held out together.
    csv, html : str or path-like, optional
        Write a held-out answer for every training picture, or a page of them, with the surest disagreements first.
    image_column, label_column, group_column : str, optional
        A label file's columns, by heading or by number from 1, where its headings leave them in doubt.
    image_folder : str or path-like, optional
        Where a label file's pictures are. By default they are looked for beside and under it.
    class_folders : {"auto", "top", "inner"}, default="auto"
        "top" takes the dataset's subfolders for the classes, whatever their names, and "inner" those inside them.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rfbof
    >>> model = rfbof.train("sample", preset="fast")
    >>> model.estimate.n_images, model.estimate.error < 0.2
    (200, True)
    """
    place = locate(
        dataset,
        image_column=image_column,
        label_column=label_column,
        group_column=group_column,
        image_folder=image_folder,
        class_folders=class_folders,
    )
    outputs = Outputs.checked(csv, html)
    choice = partial(choose, "train", preset, config, method, overrides, place)
    _, seed, source, folder, _ = choice()
    whole = open_dataset(source, folder).labelled()
    outputs.check_nothing_is_lost(dataset, whole)
    settings = choice(n_pictures=len(whole.with_role(TRAIN).examples)).method
    settings.check_ready()
    announce_dataset(whole, whole.with_role(TRAIN))
    look_alikes = not source or source.look_alikes is not False
    holding: Holding = "everything" if outputs.are_wanted else "enough" if estimate else "nothing"

    def fit() -> Model:
        pictures = distinct(whole).with_role(TRAIN)
        pictures = pictures.keep(pictures.by_class(pictures.examples))
        settings.check_size(len(pictures.examples), len(pictures.classes))
        grouped = prepare(pictures, look_alikes, settings.pictures, Cache(), skip_unreadable=skip_unreadable)
        pictures = grouped.dataset

        labelled = labelled_pictures(pictures, pictures.examples, seed)
        checkpoints = Checkpoints(digest(content_key(pictures), settings, seed))
        with checkpoints.until_done():
            trained = train_model(settings, labelled, pictures.classes, holding, checkpoints)
        digests = tuple(example.digest for example in pictures.examples)
        model = trained.model.model_copy(update={"training_digests": digests, "gallery": grouped.gallery})
        if outputs.are_wanted:
            answers = Answers.of(pictures, model.classes, trained.held_out)
            outputs.write(training_review(model, answers, grouped.found))
        return model

    with use_jobs(jobs), use_scheduler(scheduler):
        return despite_vanishing(fit, skip_unreadable=skip_unreadable)


def evaluate(
    model: Model | str | os.PathLike[str],
    dataset: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    csv: str | os.PathLike[str] | None = None,
    html: str | os.PathLike[str] | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    image_folder: str | os.PathLike[str] | None = None,
    class_folders: str | None = None,
) -> Evaluation:
    """Score a model on labelled pictures, as `rfbof evaluate` does.

    Pictures that it was trained on are left out, unless there are no others.

    Parameters
    ----------
    model : Model or path-like
        The model, or its file.
    dataset : str or path-like
        A folder, a label file, or a dataset's name. Of a dataset that comes split, only the test part is used.
    jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.
    csv, html : str or path-like, optional
        Write the answer for every picture, or a page of them, with the surest disagreements first.
    image_column, label_column, group_column, image_folder, class_folders
        As for `train`.

    Returns
    -------
    Evaluation
        With the `error` and `balanced_accuracy`, the `labels` and what was `predicted`, and why any picture was
        `unreadable`. `has_look_alike` marks those that look like a training picture, and `without_look_alikes()`
        scores the others.

    Examples
    --------
    >>> import shutil
    >>> import rfbof
    >>> from rfbof.data.sample import sample_root
    >>> old = shutil.copytree(sample_root(), "old", ignore=shutil.ignore_patterns("3?.png"))
    >>> new = shutil.copytree(sample_root(), "new", ignore=shutil.ignore_patterns("[012]?.png"))
    >>> scored = rfbof.evaluate(rfbof.train(old, preset="fast", estimate=False), new)
    >>> len(scored.labels), scored.error < 0.2
    (50, True)
    """
    outputs = Outputs.checked(csv, html)
    model = as_model(model)
    place = locate(
        dataset,
        image_column=image_column,
        label_column=label_column,
        group_column=group_column,
        image_folder=image_folder,
        class_folders=class_folders,
    )
    whole = open_dataset(DatasetSettings.of(**place), Path()).labelled()
    outputs.check_nothing_is_lost(dataset, whole)
    pictures = whole.with_role(TEST)
    announce_dataset(whole, pictures)
    training_part = whole.keep(example for example in whole.examples if example.role == TRAIN)
    with use_jobs(jobs):
        tested = evaluate_model(model, pictures, {example.group for example in training_part.examples} - {""})
        if outputs.are_wanted:
            outputs.write(evaluation_review(model, tested, training_part))
    return tested.evaluation
