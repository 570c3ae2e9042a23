"""Describing a model or an index."""

from pathlib import Path

import numpy as np

from rfbof.core.errors import RfbofError, abridged, counted, printable
from rfbof.core.storage import stored_format, stored_kind
from rfbof.methods.encoder import Encoder
from rfbof.methods.model import Model, load
from rfbof.report.class_tables import recall_table
from rfbof.report.markup import as_text
from rfbof.report.sentences import estimate_sentences
from rfbof.search.filtering import describe_verdict
from rfbof.search.index import Index, load_index

MOST_CLASSES = 50


def _encoder_facts(encoder: Encoder) -> list[str]:
    parts = (
        name if name == part.settings.type else f"{name} ({part.settings.type})" for name, part in encoder.parts.items()
    )
    facts = [f"Method: {' + '.join(parts)}, {encoder.width:,} values an image"]
    extractors = [extractor for part in encoder.parts.values() for extractor in part.settings.extractors()]
    facts += dict.fromkeys(fact for extractor in extractors for fact in extractor.facts())
    facts += [f"Deep pictures ({kind}): {low:g} to {high:g}" for kind, (low, high) in encoder.reading.ranges]
    return facts


def describe_estimate(model: Model) -> str:
    """The estimate and the recall by class, or nothing if there is none."""
    if not (estimate := model.estimate):
        return ""
    text = "".join(f"{sentence}\n" for sentence in estimate_sentences(estimate))
    if estimate.held_out:
        text += "\n" + as_text(recall_table(model.classes, estimate.held_out, estimate.correct))
    return text


def _model_facts(model: Model) -> list[str]:
    facts = [f"Classes ({len(model.classes)}): {abridged(model.classes, MOST_CLASSES)}"]
    if model.training_digests:
        facts.append(f"Trained on: {counted(len(model.training_digests), 'image')}")
    return [*facts, *_encoder_facts(model.encoder), f"Classifier: {model.classifier.type}"]


def _index_facts(index: Index) -> list[str]:
    labels = index.segments.labels[index.segments.present]
    counts = np.bincount(labels[labels >= 0], minlength=len(index.label_names))
    classes = [f"{name} ({count:,})" for name, count in zip(index.label_names, counts, strict=True) if count]
    keypoints = "none until its next update" if index.describer.plan.keypoints else "none"
    return [
        f"Holds: {counted(len(index), 'image')} in {index.root}",
        f"Classes ({len(classes)}): {abridged(classes, MOST_CLASSES) or 'none'}",
        *_encoder_facts(index.encoder),
        f"Keypoints, for finding edited copies: {'yes' if index.describer.codebook else keypoints}",
        f"Filter: {index.describer.plan.method.classifier.type if len(index.classes) > 1 else 'none'}",
        describe_verdict(index.verdict),
    ]


def describe_file(path: Path) -> str:
    if not path.is_file():
        raise RfbofError(f"There is no model or index file at {path}.")
    kind = stored_kind(path)
    estimate = ""
    version = None
    if kind == "model":
        model = load(path)
        facts = _model_facts(model)
        estimate = describe_estimate(model)
    elif kind == "index":
        index = load_index(path)
        facts = _index_facts(index)
        if index.file:
            index.file.mapped.check_whole()
            version = index.file.mapped.format
    else:
        raise RfbofError(f"{path} is not an rfbof model or index. It is damaged or of another kind.")
    version = version or stored_format(path)
    lines = [f"{path}: an rfbof {kind} in format {version}, {path.stat().st_size / 1e6:,.1f} MB", *facts]
    return "".join(f"{printable(line)}\n" for line in lines) + estimate
