"""What `train` and `evaluate` write with --csv and --html: every answer, with the likely wrong labels first."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfbof.core.spreadsheet import write_rows
from rfbof.core.threads import parallel_map
from rfbof.data.datasets import Dataset
from rfbof.data.images import Reading
from rfbof.data.screening import with_digests
from rfbof.methods.answers import Answers
from rfbof.methods.evaluation import Tested
from rfbof.methods.model import Model
from rfbof.report.class_tables import confusion_view, evaluation_table
from rfbof.report.sentences import estimate_sentences, look_alike_sentence, score_sentence

COLUMNS = ("image", "label", "predicted", "confidence", "label_confidence")
THUMBNAIL_SIDE = 280
MOST_DISAGREEMENTS = 120
MOST_GROUPS, MOST_OF_A_GROUP = 40, 10


class Shown(NamedTuple):
    path: str
    caption: str


@dataclass(frozen=True)
class Review:
    title: str
    sentences: list[str]
    answers: Answers
    reading: Reading
    look_alike_heading: str  # Of the last CSV column, which has `look_alike_cells`.
    look_alike_cells: Sequence[object]
    look_alike_title: str
    look_alikes: list[list[Shown]]

    def csv(self) -> str:
        answers = self.answers
        paths = answers.dataset.paths()
        labels = answers.labels.tolist()
        rows: list[Sequence[object]] = [(*COLUMNS, self.look_alike_heading)]
        for row in answers.surest_disagreements_first().tolist():
            shares = [answers.confidence[row], answers.label_confidence[row]]
            cells = ["" if np.isnan(share) else round(float(share), 4) for share in shares]
            rows.append((paths[row], labels[row], str(answers.predicted[row]), *cells, self.look_alike_cells[row]))
        text = io.StringIO()
        write_rows(text, rows)
        return text.getvalue()

    def page(self) -> str:
        from rfbof.report.pages import file_link, render_page, thumbnail  # Jinja is not needed to train.

        answers = self.answers
        labels = answers.labels[answers.is_answered].tolist()
        predicted = answers.predicted[answers.is_answered].tolist()
        paths = answers.dataset.paths()
        n_wrong = int(answers.is_wrong.sum())
        disagreements = [
            {
                "path": paths[row],
                "image": answers.dataset.examples[row].image,
                "label": answers.dataset.examples[row].label,
                "predicted": str(answers.predicted[row]),
                "confidence": answers.confidence[row],
            }
            for row in answers.surest_disagreements_first()[: min(n_wrong, MOST_DISAGREEMENTS)].tolist()
        ]
        groups = sorted(self.look_alikes, key=len, reverse=True)[:MOST_GROUPS]
        shown = {one["path"] for one in disagreements} | {
            one.path for group in groups for one in group[:MOST_OF_A_GROUP]
        }
        thumbnails = parallel_map(lambda path: thumbnail(path, THUMBNAIL_SIDE, self.reading), shown)
        return render_page(
            "review.html",
            review=self,
            by_class=evaluation_table("By class", labels, predicted),
            confusion_view=confusion_view(labels, predicted, sorted({*labels, *predicted})),
            n_wrong=n_wrong,
            disagreements=disagreements,
            groups=groups,
            most_of_a_group=MOST_OF_A_GROUP,
            pictures=dict(zip(shown, thumbnails, strict=True)),
            links={path: file_link(path) for path in shown},
        )


def _shown(dataset: Dataset, row: int, remark: str = "") -> Shown:
    example = dataset.examples[row]
    return Shown(dataset.paths([example])[0], f"{remark}{example.label}: {example.image}")


def training_review(model: Model, answers: Answers, look_alikes: Sequence[np.ndarray]) -> Review:
    dataset = answers.dataset
    sentences = (
        estimate_sentences(model.estimate) if model.estimate else ["There are too few pictures for an estimate."]
    )
    return Review(
        title="Held-out answers for the training pictures",
        sentences=[*sentences, "Each answer is from a model that saw neither the picture nor its look-alikes."],
        answers=answers,
        reading=model.encoder.reading,
        look_alike_heading="group",
        look_alike_cells=dataset.groups(dataset.examples).tolist(),
        look_alike_title="Look-alike groups",
        look_alikes=[[_shown(dataset, row) for row in members.tolist()] for members in look_alikes],
    )


def evaluation_review(model: Model, tested: Tested, training_part: Dataset) -> Review:
    """A look-alike is shown beside its training picture if the dataset has that. A model holds no paths."""
    scored, answers, twins = tested
    if twins:  # Digests take a read of every training file.
        training_part = with_digests(training_part)
    training_rows = {example.digest: row for row, example in enumerate(training_part.examples)}
    by_twin: dict[str, list[Shown]] = {}
    for row, digest in sorted(twins.items()):
        if digest in training_rows:
            by_twin.setdefault(digest, [_shown(training_part, training_rows[digest], "Trained on, ")])
        by_twin.setdefault(digest if digest in training_rows else "", []).append(_shown(answers.dataset, row))
    return Review(
        title="Answers for the test pictures",
        sentences=list(filter(None, [f"{score_sentence(scored)}.", look_alike_sentence(scored)])),
        answers=answers,
        reading=model.encoder.reading,
        look_alike_heading="look_alike_in_training",
        look_alike_cells=scored.has_look_alike.astype(int).tolist(),
        look_alike_title="Look-alikes of training pictures",
        look_alikes=list(by_twin.values()),
    )
