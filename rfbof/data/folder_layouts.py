"""Which of a dataset's folders are classes, and which are parts such as train and test, or only containers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from rfbof.core.errors import abridged
from rfbof.data import names
from rfbof.data.datasets import Example
from rfbof.data.folders import subfolders

ClassLevel = Literal["auto", "top", "inner"]

HOW_TO_LABEL = (
    "Put each class's pictures in a subfolder of its own, or give a CSV file with the columns 'image' and 'label'."
)
IF_CLASSES = "If these folders are the classes, say --class-folders top (dataset.class_folders in a config)."
NOT_A_CLASS = ("unknown", "none", "unsorted")  # As the only folder of a test part.


@dataclass
class Tree:
    """A folder that holds pictures at some depth. `path` is from the dataset's root, and ends in a slash."""

    path: str = ""
    own: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, pictures: Iterable[str]) -> "Tree":
        root = cls()
        for picture in pictures:
            tree = root
            for name in picture.split("/")[:-1]:
                tree = tree.folders.get(name) or tree.folders.setdefault(name, cls(f"{tree.path}{name}/"))
            tree.own.append(picture)
        return root

    def pictures(self) -> Iterator[str]:
        yield from self.own
        for tree in self.folders.values():
            yield from tree.pictures()

    def unwrapped(self) -> "Tree":
        """Past any only folder that just repeats its parent's name or says "images", as archives often leave."""
        if len(self.folders) != 1 or self.own:
            return self
        ((name, inner),) = self.folders.items()
        is_repeat = self.path.lower().endswith(f"/{name.lower()}/") or self.path.lower() == f"{name.lower()}/"
        is_part = names.role_of(name) and self.path
        return inner.unwrapped() if is_repeat or is_part or names.is_container(name) else self


class FolderReading(NamedTuple):
    layout: str
    examples: list[Example]  # Every picture, labelled or not.
    class_parents: list[str] = []  # noqa: RUF012  # Any folder in these is a class, even an empty one.
    doubt: str = ""  # Why the folders cannot be taken for classes.
    remark: str = ""


def _unlabelled(tree: Tree, role: str = "") -> list[Example]:
    return [Example(picture, "", role) for picture in tree.pictures()]


def _by_subfolder(tree: Tree, role: str = "") -> list[Example]:
    examples = [Example(picture, "", role) for picture in tree.own]
    for name, inner in tree.folders.items():
        label = "" if names.role_of(name) == names.UNUSED else names.as_text(name)
        examples += [Example(picture, label, role) for picture in inner.pictures()]
    return examples


def _doubtful(tree: Tree, doubt: str) -> FolderReading:
    return FolderReading("pictures in no class", _unlabelled(tree), doubt=doubt)


def _listed(folders: Iterable[str]) -> str:
    return abridged((f"{name}/" for name in folders), 6)


def _are_two_parts(first: str, second: str, tree: Tree) -> bool:
    """ "train" beside "test" is. "train" beside "test tube" is not, unless both hold class folders."""
    if names.mentioned_role(first) == names.mentioned_role(second):
        return False
    are_plain = names.role_of(first) and names.role_of(second)
    are_named_alike = names.without_role(first) == names.without_role(second)
    first_inner, second_inner = (tree.folders[name].unwrapped().folders for name in (first, second))
    holds_classes = len(first_inner) > 1 and (names.role_of(second) or first_inner.keys() & second_inner.keys())
    return bool(are_plain or are_named_alike or holds_classes)


def _parts(tree: Tree) -> dict[str, str]:
    """The role of each folder that is a part, if the dataset comes in parts."""
    roles = {name: role for name in tree.folders if (role := names.mentioned_role(name))}
    folds = [name for name in tree.folders if names.is_fold(name) and name not in roles]
    if len(folds) > 1 and all(names.role_of(name) for name in tree.folders if name not in folds):
        return dict.fromkeys(folds, names.TRAIN if roles else "") | roles
    if len(tree.folders) == 1:
        return {name: role for name, role in roles.items() if names.role_of(name) or tree.folders[name].folders}
    paired = {name for name in roles for other in roles if _are_two_parts(name, other, tree)}
    paired |= {other for name in paired for other in roles if _are_two_parts(name, other, tree)}
    are_all_plain = all(map(names.role_of, tree.folders))
    return {name: role for name, role in roles.items() if name in paired or are_all_plain}


def _in_parts(tree: Tree, parts: dict[str, str]) -> FolderReading:
    examples = [Example(picture, "", names.UNUSED) for picture in tree.own]
    class_parents = []
    for name, folder in tree.folders.items():
        role = parts.get(name, names.UNUSED)
        inner = folder.unwrapped()
        if len(inner.folders) > 1 and _parts(inner):
            return _doubtful(
                tree, f"{inner.path} is itself in parts: {_listed(inner.folders)}. Give one such folder as the dataset."
            )
        is_placeholder = role != names.TRAIN and len(inner.folders) == 1 and min(inner.folders).lower() in NOT_A_CLASS
        if role == names.UNUSED or is_placeholder:
            examples += _unlabelled(folder, role)
        else:
            examples += _by_subfolder(inner, role)
            if inner.folders and role in ("", names.TRAIN):
                class_parents.append(inner.path)
    if not any(example.label for example in examples if example.role in ("", names.TRAIN)) and (
        names.TRAIN in parts.values() or not any(example.label for example in examples)
    ):
        doubt = f"{_listed(parts)} look like parts of a dataset and not classes, and hold no class folders."
        doubt += f" {HOW_TO_LABEL}"
        return FolderReading(
            "parts with no classes", [e._replace(label="") for e in examples], doubt=f"{doubt} {IF_CLASSES}"
        )
    return FolderReading(f"class folders in {_listed(parts)}", examples, class_parents)


def _parts_inside_classes(tree: Tree) -> FolderReading | None:
    """Such as cat/train/ and cat/test/."""
    classes = tree.folders.values()
    roles = {names.role_of(name) for folder in classes for name in folder.folders}
    if "" in roles or names.TRAIN not in roles or len(roles) < 2 or any(folder.own for folder in classes):
        return None
    examples = [Example(picture, "", names.UNUSED) for picture in tree.own]
    for label, folder in tree.folders.items():
        for name, part in folder.folders.items():
            if len(part.folders) > 1:
                doubt = f"{_listed(tree.folders)} each look like a whole dataset. Give one of them. {IF_CLASSES}"
                return _doubtful(tree, doubt)
            examples += [Example(picture, names.as_text(label), names.role_of(name)) for picture in part.pictures()]
    return FolderReading("class folders, each in parts", examples, [tree.path])


def _stray_part(tree: Tree) -> str | None:
    """A folder among the classes that may be a part. A train is also a vehicle, and "valid" has an opposite."""
    has_opposite = any({"invalid", "not"} & set(names.words(name)) for name in tree.folders)
    others_are_flat = sum(bool(folder.folders) for folder in tree.folders.values()) == 1
    for name, folder in tree.folders.items():
        role = names.role_of(name)
        holds_classes = len(folder.folders) > 1 and not folder.own
        if name.lower() == "train":
            is_beside_container = any(map(names.is_container, tree.folders))
            if (holds_classes and others_are_flat) or is_beside_container:
                return name
        elif role not in ("", names.UNUSED) and not (has_opposite and name.lower() == "valid"):
            return name
    return None


def _shared_subfolders(tree: Tree) -> list[str]:
    inner = [set(folder.folders) for folder in tree.folders.values()]
    is_shared = len(inner) > 1 and len(inner[0]) > 1 and all(names == inner[0] for names in inner)
    return sorted(inner[0]) if is_shared else []


def _as_classes(tree: Tree) -> FolderReading:
    if stray := _stray_part(tree):
        others = _listed(name for name in tree.folders if name != stray)
        return _doubtful(
            tree,
            f"{tree.path}{stray}/ could be a class beside {others}, or a part of the dataset. If it is a part, move it "
            f"away or give it as the dataset. {IF_CLASSES}",
        )
    if len(tree.folders) > 1 and all(names.is_container(name) or names.is_annotation(name) for name in tree.folders):
        return _doubtful(tree, f"{_listed(tree.folders)} do not look like classes. {HOW_TO_LABEL} {IF_CLASSES}")
    remark = ""
    if shared := _shared_subfolders(tree):
        remark = (
            f"Every class folder holds the same subfolders: {_listed(shared)}. If those are the classes, say "
            "--class-folders inner (dataset.class_folders in a config)."
        )
    layout = "class folders" if tree.folders else "pictures in no class"
    return FolderReading(layout, _by_subfolder(tree), [tree.path] if tree.folders else [], remark=remark)


def _inside_wrappers(tree: Tree) -> Tree:
    """Past only folders that lead to a dataset in parts, or are called "images" or the like."""
    inner = tree
    while len(inner.folders) == 1 and not inner.own and not _parts(inner):
        ((name, inner),) = inner.folders.items()
        if names.is_container(name) or _parts(inner):
            tree = inner
    return tree


def read_folders(pictures: Iterable[str], level: ClassLevel) -> FolderReading:
    tree = Tree.of(pictures)
    if level == "top":
        examples = [Example(p, names.as_text(p.split("/")[0]) if "/" in p else "") for p in tree.pictures()]
        return FolderReading("class folders", examples, [""])
    if level == "inner":
        examples = [Example(picture, "") for picture in tree.own]
        for folder in tree.folders.values():
            examples += _by_subfolder(folder)
        return FolderReading(f"class folders in {_listed(tree.folders)}", examples)
    tree = _inside_wrappers(tree)
    if parts := _parts(tree):
        return _in_parts(tree, parts)
    return _parts_inside_classes(tree) or _as_classes(tree)


def empty_classes(root: Path, reading: FolderReading) -> list[str]:
    """Folders among the classes that hold no picture. One of label files or annotations is not a class."""
    labels = {example.label for example in reading.examples}
    found = []
    for parent in reading.class_parents:
        for name in subfolders(root / parent):
            is_class = not (names.is_annotation(name) or names.role_of(name))
            if is_class and names.as_text(name) not in labels:
                found.append(names.as_text(name))
    return found
