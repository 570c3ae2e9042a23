"""Opening a folder or a label file as a dataset. One whose layout is ambiguous has no classes, and says why."""

import os
import posixpath
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from rfbof.core.errors import RfbofError, abridged, bullets, warn
from rfbof.data import names
from rfbof.data.columns import ColumnChoice
from rfbof.data.datasets import Dataset, Example
from rfbof.data.folder_layouts import HOW_TO_LABEL, ClassLevel, FolderReading, empty_classes, read_folders
from rfbof.data.folders import Listing
from rfbof.data.label_files import check_spellings, read_label_file
from rfbof.data.matching import PictureFinder
from rfbof.data.table_files import TABLE_SUFFIXES, NoLabels

STANDARD_LABEL_FILES = ("metadata.csv", "metadata.jsonl", "_classes.csv")  # Hugging Face's and Roboflow's.
NOT_LABEL_FILES = frozenset(("submission", "readme", "license", "licence", "prediction", "predictions", "requirements"))
MOST_LABEL_FILES = 12  # More than this in one folder are notes on single pictures.
PACKED = {
    ".parquet": "Its pictures are inside Parquet files. Save them as files first, in a folder for each class.",
    ".arrow": "Its pictures are inside Arrow files. Save them as files first, in a folder for each class.",
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack the archive first."),
}
USE_FOLDERS = "To go by the folders alone, say --class-folders top (dataset.class_folders in a config)."


class LayoutSettings(ColumnChoice):
    image_folder: str | None = None
    class_folders: ClassLevel = "auto"


def _assemble(root: Path, examples: Sequence[Example], layout: str, empty: Iterable[str] = ()) -> Dataset:
    """A validation part is the test part where there is no other, and its labels are spelt as training's are."""
    labelled = [example for example in examples if example.label]
    has_test = any(example.role == names.TEST for example in labelled)
    roles = {} if has_test else {names.VALIDATION: names.TEST, names.TEST: names.UNUSED}
    trained = {example.label for example in labelled if example.role == names.TRAIN}
    spellings = names.respellings({example.label for example in labelled if example.role != names.TRAIN}, trained)
    examples = [e._replace(label=spellings.get(e.label, e.label), role=roles.get(e.role, e.role)) for e in examples]
    classes = {example.label for example in examples if example.label} | set(empty)
    return Dataset(root, tuple(names.in_byte_order(classes)), tuple(sorted(examples)), layout)


def _each_once(examples: Sequence[Example], listing: Listing) -> list[Example]:
    """Of a picture's several names, the first that gives it a class."""
    by_name = {example.image: example for example in examples}
    namesakes = defaultdict(list)
    for name, real in listing.pictures.items():
        namesakes[real].append(by_name[name])
    kept = []
    contested = []
    for same in namesakes.values():
        labelled = [example for example in same if example.label]
        kept.append((labelled or same)[0])
        if len({example.label for example in labelled}) > 1:
            contested.append(" = ".join(example.image for example in labelled))
    for link, first in listing.repeated_folders.items():
        if first and first.split("/")[0] != link.split("/")[0]:
            contested.append(f"{first}/ = {link}/")
    if contested:
        warn(f"Some pictures are linked from two classes, and count only under the first name:{bullets(contested, 10)}")
    return kept


def _label_files(listing: Listing, has_class_folders: bool) -> list[str]:
    """The files that may hold the labels. Beside class folders, only those whose names say so."""
    standard = [name for name in listing.other_files if posixpath.basename(name).lower() in STANDARD_LABEL_FILES]
    by_folder = defaultdict(list)
    for name in listing.other_files:
        folder, file = posixpath.split(name)
        words = names.words(file)
        is_table = file.lower().endswith(TABLE_SUFFIXES) and NOT_LABEL_FILES.isdisjoint(words)
        is_likely = not folder and not {"label", "labels"}.isdisjoint(words)
        if is_table and (is_likely or (not has_class_folders and name.count("/") <= 2)):
            by_folder[folder].append(name)
    others = [name for files in by_folder.values() if len(files) <= MOST_LABEL_FILES for name in files]
    return standard or others[: 3 * MOST_LABEL_FILES]


def _finder(root: Path, file: str, pictures: Sequence[str], settings: LayoutSettings) -> tuple[str, PictureFinder]:
    """The folder that a label file's paths start from, and a finder of its pictures. `pictures` are sorted."""
    if settings.image_folder is not None:
        folder = Path(os.path.relpath(settings.image_folder, root)).as_posix()
        return folder, PictureFinder(root / folder)
    folder = posixpath.dirname(file)
    inside = pictures[bisect_left(pictures, f"{folder}/") : bisect_left(pictures, f"{folder}0")]  # "0" follows "/".
    if folder and inside:
        return folder, PictureFinder(root / folder, [picture.removeprefix(f"{folder}/") for picture in inside])
    return "", PictureFinder(root, pictures)


def _read_label_files(
    root: Path, files: Sequence[str], folders: FolderReading, settings: LayoutSettings
) -> tuple[list[Example], str]:
    """The rows of every file that labels pictures, and what was read. One that cannot be used stops the reading."""
    folder_roles = {example.image: example.role for example in folders.examples}
    examples: list[Example] = []
    labelled_in: dict[str, str] = {}
    used: dict[str, str] = {}
    passed_over = []
    pictures = sorted(folder_roles)
    for file in files:
        prefix, finder = _finder(root, file, pictures, settings)
        try:
            rows, used[file] = read_label_file(root / file, settings.only(ColumnChoice), finder)
        except NoLabels as error:  # Such as the list of a test part, or of the classes' names.
            passed_over.append(error)
            continue
        file_role = names.mentioned_role(Path(file).stem) if len(files) > 1 else ""
        for row in rows:
            image = posixpath.normpath(posixpath.join(prefix, row.image))
            if labelled_in.setdefault(image, file) != file:
                raise RfbofError(
                    f"Both {labelled_in[image]} and {file} label {image}. Give one of them as the dataset."
                )
            examples.append(row._replace(image=image, role=row.role or file_role or folder_roles.get(image, "")))
    if not used:
        raise min(passed_over, key=lambda error: "no label column" not in str(error))
    check_spellings(root, [example.label for example in examples])
    return examples, f"the labels in {abridged(used, 4)} ({next(iter(used.values()))})"


def _agreeing(rows: list[Example], folders: FolderReading, both: str) -> list[Example]:
    """Where there are class folders too, the file must sort the pictures as they do. Their names are kept."""
    folder_labels = {example.image: example.label for example in folders.examples if example.label}
    pairs = {(folder_labels[row.image], row.label) for row in rows if row.image in folder_labels}
    if not len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}):
        raise RfbofError(f"{both} give different classes. For the file's, give that file as the dataset.")
    listed = {row.image for row in rows}
    unlisted = [example for example in folders.examples if example.label and example.image not in listed]
    return [row._replace(label=folder_labels.get(row.image, row.label)) for row in rows] + unlisted


def _with_unlisted(rows: list[Example], examples: Sequence[Example], listing: Listing) -> list[Example]:
    """The folder's other pictures belong to the dataset too, in no class."""
    listed = {listing.pictures.get(row.image) for row in rows}
    return rows + [e._replace(label="") for e in examples if listing.pictures[e.image] not in listed]


def _without_classes(root: Path, examples: Sequence[Example], reason: str) -> Dataset:
    """Enough for `index`. What needs classes raises the reason."""
    unlabelled = [example._replace(label="") for example in examples]
    return replace(_assemble(root, unlabelled, "pictures in no class"), why_no_classes=reason)


def _from_listing(root: Path, listing: Listing, settings: LayoutSettings) -> Dataset:
    folders = read_folders(listing.pictures, settings.class_folders)
    examples = _each_once(folders.examples, listing)
    labels = {example.label for example in examples} - {""}
    has_class_folders = len(labels) > 1
    files = _label_files(listing, has_class_folders) if settings.class_folders == "auto" else []
    about_files = ""
    if files:
        try:
            rows, layout = _read_label_files(root, files, folders, settings)
            if has_class_folders:
                rows = _agreeing(rows, folders, f"{root}'s folders and {layout}")
            return _assemble(root, _with_unlisted(rows, examples, listing), layout)
        except NoLabels as error:
            about_files = f" {error}"
        except RfbofError as error:
            return _without_classes(root, examples, f"{error} {USE_FOLDERS}" if has_class_folders else str(error))
    if not labels:
        problem = f"In {root}, {folders.doubt}" if folders.doubt else f"{root} has no class folders. {HOW_TO_LABEL}"
        return _without_classes(root, examples, problem + about_files)
    if folders.remark:
        warn(folders.remark)
    return _assemble(root, examples, folders.layout, empty_classes(root, folders))


def _from_folder(root: Path, settings: LayoutSettings) -> Dataset:
    listing = Listing(root)
    if not listing.pictures:
        packed = (PACKED.get(posixpath.splitext(name)[1].lower()) for name in listing.other_files)
        raise RfbofError(f"There are no pictures in {root}. {next(filter(None, packed), '')}".strip())
    dataset = _from_listing(root, listing, settings)
    return replace(dataset, other_files=tuple(name for name in listing.other_files if name not in dataset.layout))


def open_path(path: Path, settings: LayoutSettings | None = None) -> Dataset:
    settings = settings or LayoutSettings()
    if path.is_dir():
        return _from_folder(path, settings)
    if not path.is_file():
        raise RfbofError(f"There is no folder or CSV file at {path}.")
    if path.suffix.lower() not in TABLE_SUFFIXES:
        remedy = PACKED.get(path.suffix.lower(), "Give a folder with a subfolder for each class, or a .csv file.")
        raise RfbofError(f"{path} is not a dataset. {remedy}")
    root = path.parent if settings.image_folder is None else Path(settings.image_folder)
    if not root.is_dir():
        raise RfbofError(f"There is no folder of pictures at {root}.")
    examples, description = read_label_file(path, settings.only(ColumnChoice), PictureFinder(root))
    return _assemble(root, examples, f"the labels in {path.name} ({description})")
