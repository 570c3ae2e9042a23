"""Scores in words, for the terminal and the pages alike."""

from rfbof.core.errors import counted
from rfbof.methods.estimate import Estimate
from rfbof.methods.evaluation import Evaluation

NOTABLY_UNBALANCED = 0.005


def estimate_sentences(estimate: Estimate) -> list[str]:
    source = counted(estimate.n_images, "held-out image")
    if estimate.n_groups and estimate.n_groups < estimate.n_images:
        source += f" in {counted(estimate.n_groups, 'group')}"
    sentences = [
        f"Estimated error on new images: {estimate.error:.1%} (accuracy {1 - estimate.error:.1%}, balanced accuracy "
        f"{1 - estimate.balanced_error:.1%}), from {source} with everything refitted."
    ]
    if estimate.interval and estimate.balanced_interval:
        low, high = estimate.interval
        text = f"95% interval: {low:.1%} to {high:.1%} for the error"
        if abs(estimate.balanced_interval[1] - high) > NOTABLY_UNBALANCED:
            low, high = estimate.balanced_interval
            text += f", and {1 - high:.1%} to {1 - low:.1%} for the balanced accuracy"
        sentences.append(f"{text}.")
    return sentences


def score_sentence(scored: Evaluation) -> str:
    return (
        f"Error {scored.error:.1%} (accuracy {1 - scored.error:.1%}, balanced accuracy {scored.balanced_accuracy:.1%}) "
        f"on {counted(len(scored.labels), 'image')}"
    )


def look_alike_sentence(scored: Evaluation) -> str:
    """Nothing if no picture has a look-alike in training."""
    others = scored.without_look_alikes()
    count = len(scored.labels) - len(others.labels)
    if not count:
        return ""
    if not len(others.labels):
        return "Every image has a look-alike in training, so this score says little about new pictures."
    verb = "has" if count == 1 else "have"
    return f"{counted(count, 'image')} {verb} a look-alike in training. Without them: {score_sentence(others)}."
