"""What a command says it has read, before the long work."""

from collections import Counter
from collections.abc import Iterable

from rfbof.core.errors import abridged, counted, printable
from rfbof.core.progress import announce
from rfbof.data.datasets import Dataset

MOST_CLASSES = 12


def _class_counts(dataset: Dataset) -> str:
    counts = Counter(example.label for example in dataset.examples)

    def listed(classes: Iterable[str]) -> str:
        return ", ".join(f"{name} ({counts[name]:,})" for name in classes)

    if len(dataset.classes) <= MOST_CLASSES:
        return listed(dataset.classes)
    by_size = sorted(dataset.classes, key=lambda name: -counts[name])
    return f"{listed(by_size[:4])}, … {listed(by_size[-4:])}"


def announce_dataset(whole: Dataset, used: Dataset) -> None:
    """`used` is what the command takes from the `whole` dataset. Pictures in no class have a warning of their own."""
    lines = [f"Read {whole.root} as {whole.layout}."]
    images = counted(len(used.examples), "image")
    if used.classes:
        lines.append(f"  {images} in {counted(len(used.classes), 'class', 'classes')}: {_class_counts(used)}")
    else:
        lines.append(f"  {images}")
    taken = {example.image for example in used.examples}
    left = [example for example in whole.examples if example.image not in taken]
    for role, count in Counter(example.role for example in left if example.label).items():
        lines.append(f"  Left out: {counted(count, 'image')} of the {role} part")
    if whole.other_files:
        files = counted(len(whole.other_files), "file that is not a picture", "files that are not pictures")
        lines.append(f"  Left out: {files} ({abridged(whole.other_files, 3)})")
    if not used.classes and any("/" in example.image for example in used.examples):
        lines.append(f"  {whole.why_no_classes}")
    announce("\n".join(map(printable, lines)))
