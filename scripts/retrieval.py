"""Does `search` find what is there? Prints the tables of docs/search.md. Arguments choose among the sections."""

import itertools
import math
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import rfbof
from rfbof.core.files import cache_folder, data_folder
from rfbof.data.folders import find_images
from rfbof.data.opening import open_named
from rfbof.data.screening import file_digest
from scripts.datasets import fashion_mnist
from scripts.edits import HARD_EDITS, REPAINTS, TONES

PICTURES, FOLDERS = 9000, 12
QUERIES_PER_EDIT, PLANTED, SHOWN_PAIRS, RECOLOURED = 150, 500, 60, 100
Finder = Callable[[Sequence[Path]], list[str]]  # The first match of each query.


def library(scratch: Path, count: int = PICTURES) -> list[Path]:
    """Caltech pictures, dealt at random into folders named as years."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(open_named("caltech101", background=True).paths())[:count]
    paths = [scratch / f"library/{2010 + rng.integers(FOLDERS)}/{number}.jpg" for number in range(count)]
    for source, path in zip(chosen, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, path)
    return paths


def edited(originals: Sequence[Path], folder: Path, seed: int) -> list[Path]:
    """The edits take turns."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    paths = [folder / f"copy-of-{original.stem}.jpg" for original in originals]
    for original, path, edit in zip(originals, paths, itertools.cycle(HARD_EDITS)):
        edit(Image.open(original).convert("RGB"), rng).save(path, quality=90)
    return paths


def _by_hash(paths: Sequence[Path], bits_of: Callable[[Path], np.ndarray]) -> Finder:
    stored = np.array([bits_of(path) for path in paths])
    return lambda queries: [str(paths[(stored != bits_of(query)).sum(axis=1).argmin()]) for query in queries]


def _peers(paths: Sequence[Path]) -> dict[str, Finder]:
    """Those that are installed."""
    peers = {}
    with suppress(ImportError):
        import imagehash

        peers["ImageHash's pHash"] = _by_hash(paths, lambda path: imagehash.phash(Image.open(path)).hash.ravel())
    with suppress(ImportError):
        from imagededup.methods import PHash

        encode = PHash(verbose=False).encode_image
        peers["imagededup's PHash"] = _by_hash(
            paths, lambda path: np.unpackbits(np.frombuffer(bytes.fromhex(encode(str(path))), np.uint8))
        )
    return peers


def _share_right(found: Sequence[str], wanted: Sequence[Path]) -> np.ndarray:
    return np.array([file_digest(one) == file_digest(other) for one, other in zip(found, wanted, strict=True)])


def copies(scratch: Path) -> None:
    paths = library(scratch)
    index = rfbof.build_index(scratch / "library", scratch / "library.index").index
    print(f"Filter used: {index.verdict.is_used}, since {index.verdict.reason}.")

    def ours(by: str) -> Finder:
        return lambda queries: [matches[0].image for matches in index.search(queries, 1, by)]

    print(f"{_share_right(ours('auto')(paths), paths).sum():,} of {len(paths):,} find themselves or an identical file.")
    originals = paths[: QUERIES_PER_EDIT * len(HARD_EDITS)]
    queries = edited(originals, scratch / "queries", seed=1)
    print(f"\n| | {' | '.join(edit.__name__ for edit in HARD_EDITS)} | Mean |")
    for name, find in {"`search`": ours("auto"), "`--filter none`": ours("none"), **_peers(paths)}.items():
        by_edit = _share_right(find(queries), originals).reshape(-1, len(HARD_EDITS)).mean(axis=0)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in (*by_edit, by_edit.mean()))} |", flush=True)


def _pair_sheet(pairs: np.ndarray) -> Image.Image:
    sheet = Image.new("RGB", (6 * 320, 130 * math.ceil(len(pairs) / 6)), "grey")
    for number, pair in enumerate(pairs):
        for side, path in enumerate(pair):
            corner = 320 * (number % 6) + 150 * side, 130 * (number // 6)
            sheet.paste(ImageOps.contain(Image.open(path), (148, 124)), corner)
    return sheet


def duplicates(scratch: Path) -> None:
    print("| Pictures | Planted | Found | Other pairs | Seconds |")
    for count in (PICTURES // 4, PICTURES):
        folder = scratch / f"planted-{count}"
        originals = library(folder, count)[: PLANTED * count // PICTURES]
        planted = edited(originals, folder / "library/copies", seed=2)
        index = rfbof.build_index(folder / "library", folder / "index").index
        start = time.perf_counter()
        groups = rfbof.find_duplicates(index).groups
        seconds = time.perf_counter() - start
        pairs = {frozenset(pair) for group in groups for pair in itertools.combinations([c.image for c in group], 2)}
        wanted = {frozenset(map(str, pair)) for pair in zip(originals, planted, strict=True)}
        others = sorted(map(sorted, pairs - wanted))
        print(f"| {len(index):,} | {len(wanted)} | {len(pairs & wanted)} | {len(others)} | {seconds:.1f} |", flush=True)
    _pair_sheet(np.random.default_rng(0).permutation(others)[:SHOWN_PAIRS]).save(sheet := cache_folder() / "pairs.png")
    print(f"A sample of the other pairs is in {sheet}.")


def colours(scratch: Path) -> None:
    """How often a picture is listed with an edit of its colours. Only those that have some colour are edited."""
    pictures = [Image.open(path).convert("RGB") for path in library(scratch, 2 * RECOLOURED)]
    colourful = [one for one in pictures if np.quantile(np.ptp(one, axis=2), 0.95) > 40][:RECOLOURED]
    for name, edit in (TONES | REPAINTS).items():
        (folder := scratch / name).mkdir()
        for number, picture in enumerate(colourful):
            picture.save(folder / f"{number}.png", compress_level=1)
            edit(picture).save(folder / f"{number}.jpg", quality=80)
        groups = rfbof.find_duplicates(rfbof.build_index(folder, scratch / f"{name}.index").index).groups
        joined = sum(len(group) - len({Path(copy.image).stem for copy in group}) for group in groups)
        print(f"{name}: {joined / len(colourful):.0%} of {len(colourful)} are listed", flush=True)


def buildings(scratch: Path) -> None:
    root = data_folder() / "buildings50"
    index = rfbof.build_index(root / "train", scratch / "buildings.index").index
    queries = [root / "test" / name for name in find_images(root / "test")]
    for by in ("auto", "none", "soft"):
        found = [matches[0].label for matches in index.search(queries, 1, by)]
        right = sum(label == query.parent.name for label, query in zip(found, queries, strict=True))
        print(f"buildings50, {by}: {right} of {len(queries)}")
    print(f"Groups of copies among its {len(index)} indexed views: {len(rfbof.find_duplicates(index).groups)}")


def corel(scratch: Path) -> None:
    """Even pictures are indexed in class folders, and odd ones are the queries."""
    dataset = open_named("corel1k")
    for example in dataset.examples[::2]:
        (scratch / "corel" / example.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(dataset.root / example.image, scratch / "corel" / example.label)
    index = rfbof.build_index(scratch / "corel", scratch / "corel.index").index
    queries = dataset.examples[1::2]
    for by in ("auto", "none", "soft"):
        found = zip(queries, index.search(dataset.paths(queries), 20, by), strict=True)
        precision = np.mean([match.label == query.label for query, matches in found for match in matches])
        print(f"Corel, {by}: precision at 20 is {precision:.4f}")


def codes(scratch: Path) -> None:
    """How much of the exact top 20 the first pass keeps, on pictures that are all distinct."""
    fashion_mnist(scratch, "train", 30_000)
    index = rfbof.build_index(
        scratch / "train", scratch / "fashion.index", overrides=["retrieval.keypoints=false"]
    ).index
    queries = [path for path, _ in fashion_mnist(scratch, "t10k", 50)]
    found = zip(index.search(queries, 20, "none"), index.search(queries, len(index) // 4, "none"), strict=True)
    kept = np.mean([match in quick for quick, exact in found for match in exact[:20]])
    print(f"Of the exact top 20 among {len(index):,} Fashion-MNIST pictures, codes keep {kept:.1%}")


SECTIONS = {section.__name__: section for section in (buildings, corel, codes, copies, duplicates, colours)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", rfbof.RfbofWarning)
    with tempfile.TemporaryDirectory() as temporary:
        for chosen in sys.argv[1:] or SECTIONS:
            SECTIONS[chosen](Path(temporary))
