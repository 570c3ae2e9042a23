"""The public datasets: where they come from, and what a whole copy holds."""

from dataclasses import dataclass
from pathlib import Path

from rfbof.core.files import data_folder

BACKGROUND = "BACKGROUND_Google"
COREL_CLASSES = (
    "africa", "beach", "buildings", "buses", "dinosaurs", "elephants", "flowers", "horses", "mountains", "food"
)  # fmt: skip


@dataclass(frozen=True)
class Download:
    name: str
    folder: str
    urls: tuple[str, ...]
    n_images: int
    checksums: tuple[str, ...] = ()
    pictures_digest: str | None = None
    inner_archive: str | None = None
    image_names: frozenset[str] | None = None

    @property
    def root(self) -> Path:
        return data_folder() / self.name / self.folder

    @property
    def is_present(self) -> bool:
        return self.root.is_dir() and any(self.root.iterdir())


DOWNLOADS = {
    "caltech101": Download(
        name="caltech101",
        folder="101_ObjectCategories",
        urls=(
            "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip?download=1",
            "https://s3.amazonaws.com/fast-ai-imageclas/caltech_101.tgz",
        ),
        n_images=9144,
        pictures_digest="afd3871d8faa4510a1df56c73b1c2a5f",
        checksums=(
            "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91",  # The zip.
            "af6ece2f339791ca20f855943d8b55dd60892c0a25105fcd631ee3d6430f9926",  # The tarball inside it.
        ),
        inner_archive="caltech-101/101_ObjectCategories.tar.gz",
    ),
    "corel1k": Download(
        name="corel1k",
        folder="image.orig",
        urls=("http://wang.ist.psu.edu/~jwang/test1.tar",),
        n_images=1000,
        pictures_digest="fc9b7bb1137dc254f996984422fe0433",
        image_names=frozenset(f"{number}.jpg" for number in range(1000)),
    ),
}
NAMES = (*DOWNLOADS, "sample")
