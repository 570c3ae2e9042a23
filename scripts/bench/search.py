"""Indexing, updating and searching, up to a million pictures."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np

import rfbof
from rfbof.core.files import cache_folder
from rfbof.data.opening import open_named
from rfbof.methods.encoding import encode_tables
from rfbof.search.changes import CLOCK_TICK_NS
from rfbof.search.fitting import Fitter
from rfbof.search.index import Index
from rfbof.search.index_file import write_index
from rfbof.search.landmarks import N_WORDS, PACKED
from rfbof.search.ranking import Query
from rfbof.search.segments import VECTOR_TYPE, Segment, Segments, build_segment, shrunk
from scripts.bench.measure import RFBOF, process, row, timed
from scripts.retrieval import library

SEGMENT_ROWS, BATCH = 32_000, 128


def _noisy(index: Index, count: int, rng: np.random.Generator) -> tuple[list[str], dict]:
    """The index's pictures over and over. Values move by up to a half, and half of the words are another's."""
    rows = np.arange(count) % len(index)
    content = {key: index.segments.take(key, rows) for key in ("labels", "digests", "stamps", "landmarks")}
    vectors = index.vectors[rows]
    vectors *= rng.random(vectors.shape, np.float32) + np.float32(0.5)
    content["vectors"] = shrunk(vectors, VECTOR_TYPE)
    packed = content["landmarks"].view(PACKED)[:, 0]
    is_used = np.arange(packed["words"].shape[1]) < packed["count"][:, None]
    others = rng.choice(packed["words"][is_used], is_used.shape)
    words = np.where(rng.random(is_used.shape, np.float32) < 0.5, others, packed["words"])
    order = np.argsort(np.where(is_used, words, np.uint16(N_WORDS - 1)), axis=1, kind="stable")
    packed["words"] = np.take_along_axis(words, order, axis=1)
    for field in ("frames", "remainders"):
        packed[field] = np.take_along_axis(packed[field], order[..., None], axis=1)
    return [index.images[row] for row in rows], content


def _enlarged(index: Index, count: int, path: Path) -> Index:
    rng = np.random.default_rng(0)
    sample = Segments([build_segment(*_noisy(index, SEGMENT_ROWS, rng))])
    scales = Fitter(index.describer, sample, sample.present, sample.labels, len(index.classes)).scales()

    def segments() -> Iterator[Segment]:
        for start in range(0, count, SEGMENT_ROWS):
            names, content = _noisy(index, min(SEGMENT_ROWS, count - start), rng)
            yield build_segment(names, content | {"codes": scales.coder.codes(content["vectors"], scales.space)})

    write_index(
        path, index.root, index.label_names, index.describer, scales, index.verdict, index.classifier, segments()
    )
    return rfbof.load_index(path)


def _batch(large: Index, paths: list[str]) -> None:
    vectors = encode_tables([large.encoder], paths)[0]
    queries = list(map(Query, vectors))
    flat = faiss.IndexFlatL2(vectors.shape[1])
    for _, segment in large.segments:
        flat.add(segment["vectors"].whole().astype(np.float32))
    theirs = timed(flat.search, vectors, 20, repeats=3, budget=10)[0]
    path = large.file.mapped.path
    ours, found = timed(lambda: rfbof.load_index(path).ranker().rank(queries, "none", 20))
    distances = large.ranker().distances
    exact = [np.argsort(distances.to(vector))[:20] for vector in vectors[:5]]
    recall = np.mean([np.isin(rows, ranking.rows) for rows, ranking in zip(exact, found, strict=False)])
    title = f"{len(paths)} unfiltered queries of {len(large):,}"
    row(f"{title}: opening and ranking", ours, "FAISS flat", theirs, f"{recall:.0%} of the exact top 20")
    row(f"{title}: from their files", timed(large.search, paths, 20, "none")[0], "FAISS flat", theirs)
    row(
        f"One of {len(large):,}",
        timed(large.search, paths[:1], 20, "none")[0],
        "FAISS flat",
        timed(flat.search, vectors[:1], 20)[0],
    )


def million() -> None:
    """The queries are Corel pictures. The index has many noisy copies of each, whose files are read to verify them."""
    small, big = cache_folder() / "thousand.index", cache_folder() / "million.index"
    paths = open_named("corel1k").paths()
    large = _enlarged(rfbof.build_index("corel1k", small).index, 1_000_000, big)
    process(*RFBOF, "search", big, paths[0])
    few, many = (process(*RFBOF, "search", index, paths[555], repeats=7) for index in (small, big))
    sizes = f"peak {many.gigabytes * 2**30 / 1e6:.0f} MB with mapped pages; file {big.stat().st_size / 1e9:.1f} GB"
    row("`rfbof search` of a million", many.seconds, "Of a thousand", few.seconds, sizes)
    _batch(large, paths[::7][:BATCH])
    big.unlink()


def _linked(originals: list[Path], root: Path, count: int, n_folders: int) -> None:
    folders = np.random.default_rng(0).integers(n_folders, size=count)
    for number, folder in enumerate(folders):
        path = root / f"album{folder}/{number}.jpg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(originals[number % len(originals)], path)


def updates() -> None:
    """The 100,000 files are links to 2,000 Caltech pictures, in folders at random."""
    *originals, extra = library(cache_folder(), 2001)
    seconds = {}
    for n_folders in (10, 1000):
        root, index = cache_folder() / f"in-{n_folders}", cache_folder() / f"in-{n_folders}.index"
        command = (*RFBOF, "index", root, "-o", index)
        _linked(originals, root, len(originals), n_folders)
        seconds["Indexing 2,000", n_folders] = process(*command).seconds
        _linked(originals, root, 100_000, n_folders)
        time.sleep(CLOCK_TICK_NS / 1e9)
        seconds["Adding 98,000 files of known bytes", n_folders] = process(*command).seconds
        seconds["`search` of 100,000", n_folders] = process(*RFBOF, "search", index, extra, repeats=5).seconds
        shutil.copy(extra, root / "album0")
        seconds["Adding one picture", n_folders] = process(*command).seconds
    for name in dict.fromkeys(name for name, _ in seconds):
        row(f"{name}, in 1,000 folders", seconds[name, 1000], "In 10", seconds[name, 10])
    row(
        "Adding one picture to 100,000",
        seconds["Adding one picture", 10],
        "`search`",
        seconds["`search` of 100,000", 10],
    )
