"""A config's `dataset`, and opening what it names: a folder, a label file, or a public dataset."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import Count, Settings
from rfbof.data.catalogue import BACKGROUND, COREL_CLASSES, DOWNLOADS, NAMES
from rfbof.data.datasets import Dataset, Example
from rfbof.data.folders import find_images
from rfbof.data.layouts import LayoutSettings, open_path
from rfbof.data.names import as_file_name
from rfbof.data.sample import sample_root


class RandomClasses(Settings):
    random: Annotated[Count, Field(ge=2)]


class DatasetSettings(LayoutSettings):
    name: str | None = None
    path: str | None = None
    classes: Literal["all"] | Count | tuple[str, ...] | RandomClasses = "all"
    background: bool = False
    look_alikes: bool | None = None

    @field_validator("classes", mode="before")
    @classmethod
    def _known_form(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "all" and not value.isdigit():
            raise ValueError("should be 'all', a count, a list of names such as [ant, bass], or {random: N}")
        if isinstance(value, list) and len(set(map(str, value))) < len(value):
            raise ValueError("a class is listed twice")
        return value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either 'name' or 'path'")
        if self.name is not None and self.name not in NAMES:
            raise ValueError(f"unknown name '{self.name}'. For a folder, use 'path'. {suggest(self.name, NAMES)}")
        return self

    def unread(self) -> dict[str, str]:
        unread = {} if self.name == "caltech101" else {"background": "on a dataset other than caltech101"}
        return unread | dict.fromkeys(LayoutSettings.model_fields if self.name else (), "on a named dataset")


def named_root(name: str) -> Path:
    """The image folder of a named dataset, downloaded or drawn if it is missing."""
    if name == "sample":
        return sample_root()
    download = DOWNLOADS[name]
    if download.is_present:
        return download.root
    from rfbof.data.fetch import fetch  # pooch is slow to import.

    return fetch(download)


def _open_corel(root: Path) -> Dataset:
    examples = [Example(f"{number}.jpg", COREL_CLASSES[number // 100]) for number in range(1000)]
    if missing := {example.image for example in examples} - set(find_images(root)):
        raise RfbofError(f"{root} lacks {len(missing)} of its 1,000 images. Remove it and run `rfbof fetch corel1k`.")
    return Dataset(root, COREL_CLASSES, tuple(examples), "Corel-1k, with a class for each hundred")


def open_named(name: str, *, background: bool = False) -> Dataset:
    root = named_root(name)
    if name == "corel1k":
        return _open_corel(root)
    dataset = open_path(root, LayoutSettings(class_folders="top"))
    return dataset.with_classes(label for label in dataset.classes if background or label != BACKGROUND)


def check_class_count(count: int, classes: Sequence[str]) -> None:
    if count > len(classes):
        raise RfbofError(f"dataset.classes asks for {count} classes, and the dataset has {len(classes)}. Lower it.")


def _path(written: str, folder: Path) -> Path:
    return folder / Path(as_file_name(written)).expanduser()


def open_dataset(settings: DatasetSettings | None, folder: Path) -> Dataset:
    """A path is relative to `folder`. Random classes are drawn later, for each split."""
    if settings is None:
        raise RfbofError(
            "The config needs a 'dataset', such as 'dataset: {name: sample}' or 'dataset: {path: photos}'."
        )
    if settings.name:
        dataset = open_named(settings.name, background=settings.background)
    else:
        layout = settings.only(LayoutSettings)
        if layout.image_folder is not None:
            layout = layout.replace(image_folder=str(_path(layout.image_folder, folder)))
        dataset = open_path(_path(str(settings.path), folder), layout)
    if isinstance(settings.classes, int):
        dataset = dataset.labelled()
        check_class_count(settings.classes, dataset.classes)
        return dataset.with_classes(dataset.classes[: settings.classes])
    if isinstance(settings.classes, tuple):
        return dataset.with_classes(settings.classes)
    return dataset


def locate(place: str | os.PathLike[str], **layout: str | os.PathLike[str] | None) -> dict[str, str]:
    """What a user typed for a dataset and its layout, as a config would say it. A path that exists wins over a name."""
    if Path(place).exists():
        return {"path": os.fspath(place)} | {key: str(value) for key, value in layout.items() if value is not None}
    if str(place) in NAMES:
        return {"name": str(place)}
    raise RfbofError(f"'{place}' is not a folder, a CSV file or a dataset's name ({', '.join(NAMES)}).")
