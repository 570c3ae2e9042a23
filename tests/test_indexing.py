"""An index is updated in proportion to the change, and is never lost by accident."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from rfbof import RfbofError, build_index, load_index
from rfbof.core import mapped_file
from rfbof.search import changes, codes, describer, draft, writing
from rfbof.search.indexing import sole_writer
from tests.helpers import REPOSITORY, copy_sample, refusal, rfbof, rows, scenery


@pytest.fixture
def as_if_large(monkeypatch):
    """Small indexes are mapped, have codes and are appended to, and a file's stamp is trusted at once."""
    monkeypatch.setattr(mapped_file, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(codes, "FEW_ROWS", 0)
    monkeypatch.setattr(codes, "FEW_VALUES", 0)
    monkeypatch.setattr(writing, "ALWAYS_REFITTED", 0)
    monkeypatch.setattr(writing, "REFIT_SHARE", 0.5)
    monkeypatch.setattr(changes, "CLOCK_TICK_NS", -1)


@pytest.fixture
def opened(monkeypatch):
    """The names of the pictures whose bytes an update reads."""
    names = []
    digest = changes.file_digest
    monkeypatch.setattr(changes, "file_digest", lambda path: names.append(Path(path).name) or digest(path))
    return names


def first(query, by="auto"):
    return Path(load_index("index").search([query], 1, by)[0][0].image).name


def test_indexing_again_describes_only_what_changed_and_equals_a_fresh_index(photos, sample):
    rfbof("index", photos, "-o", "index", "--method", "global")
    assert "0 new or changed, 24 unchanged, 0 removed" in rfbof("index", photos, "-o", "index").stdout
    (photos / "grid/00.png").unlink()
    Image.open(photos / "star/01.png").rotate(180).save(photos / "star/01.png")
    copy_sample(sample, photos, ["cross"], 2)
    shutil.move(photos / "rings/05.png", photos / "cross/moved.png")
    assert "3 new or changed, 22 unchanged, 2 removed" in rfbof("index", photos, "-o", "index").stdout
    rfbof("index", photos, "-o", "fresh", "--method", "global")
    updated, fresh = load_index("index"), load_index("fresh")
    assert updated.search([sample / "star/30.png"], 25, "soft") == fresh.search([sample / "star/30.png"], 25, "soft")


def test_a_codebook_from_a_few_pictures_is_learned_again_for_many(sample):
    copy_sample(sample, Path("d"), ["star"], 2)
    build_index("d", "index", method="kmeans", overrides=["methods.kmeans.words=9"])
    copy_sample(sample, Path("d"), ["grid"], 3)
    assert build_index("d", "index").reused == 2
    copy_sample(sample, Path("d"), ["rings"], 20)
    assert build_index("d", "index").reused == 0


def test_unreadable_pictures_are_named_and_the_rest_handled(photos):
    (photos / "star/00.png").write_bytes(b"")
    assert "star/00.png" in rfbof("index", photos, "-o", "index", code=1).stderr
    assert len(load_index("index").images) == 23
    result = rfbof("search", "index", photos / "star", "--top", 1, code=1)
    assert (len(rows(result.stdout)), "star/00.png" in result.stderr) == (7, True)


def test_a_kill_while_writing_leaves_the_old_index_whole(photos):
    rfbof("index", photos, "-o", "index", "--method", "global")
    before = Path("index").read_bytes()
    (photos / "star/00.png").unlink()
    code = (
        "import os, rfbof.core.mapped_file as m, rfbof; m.Writer.commit = lambda *a: os.kill(os.getpid(), 9); "
        "rfbof.build_index('photos', 'index')"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert Path("index").read_bytes() == before
    assert "23 images" in rfbof("index", photos, "-o", "index").stdout


def test_a_damaged_index_is_refused(photos):
    rfbof("index", photos, "-o", "index", "--method", "global")
    Path("index").write_bytes(Path("index").read_bytes()[:-500])
    assert "damaged index" in refusal("search", "index", photos)
    assert "damaged index" in refusal("index", photos, "-o", "index")
    rfbof("index", photos, "-o", "index", "--fresh")


def test_a_forest_codebook_is_learned_again_for_new_classes(photos, sample):
    build_index(photos, "index", method="tn", overrides=["methods.tn.trees=5"])
    copy_sample(sample, photos, ["cross"])
    assert build_index(photos, "index").index.encoder.parts["tn"].vocabulary.trees.n_classes == 4
    (photos / "empty").mkdir()
    assert build_index(photos, "index").described == 0
    assert "--preset" in refusal("index", photos, "-o", "index", "--set", "descriptors.step=9")


def test_an_override_keeps_the_indexs_other_settings(photos):
    build_index(photos, "index", preset="fast")
    assert build_index(photos, "index", overrides=["classifier.type=svm"]).described == 0
    plan = build_index(photos, "index", overrides=["seed=1"]).index.describer.plan
    assert (plan.method.classifier.type, plan.seed, plan.keypoints, plan.method.parts[0][0]) == (
        "svm",
        1,
        False,
        "global",
    )


def test_a_renamed_class_leaves_no_rival_behind(photos, as_if_large):
    build_index(photos, "index", preset="fast")
    shutil.move(photos / "grid", photos / "lattice")
    index = build_index(photos, "index").index
    assert (len(index.segments.parts), sorted(index.classes)) == (2, ["lattice", "rings", "star"])
    for by in ("hard", "soft"):
        found = index.search(sorted(photos.glob("lattice/*")), 8, by)
        assert {match.label for matches in found for match in matches} == {"lattice"}


def test_a_small_change_is_appended_and_only_its_files_are_read(photos, as_if_large, opened):
    build_index(photos, "index")
    before, reader = Path("index").read_bytes(), load_index("index")
    opened.clear()
    assert build_index(photos, "index").described == 0
    assert (Path("index").read_bytes(), opened) == (before, [])

    (photos / "new").mkdir()
    scenery(0).save(photos / "new/added.png")
    shutil.move(photos / "star/00.png", "removed.png")
    shutil.move(photos / "grid/01.png", photos / "rings/renamed.png")
    update = build_index(photos, "index")
    assert (update.described, update.reused, update.removed, sorted(opened)) == (1, 23, 2, ["added.png", "renamed.png"])
    after = Path("index").read_bytes()
    assert after[64 : len(before)] == before[64:]
    assert sorted(update.index.images) == sorted(str(path.relative_to(photos)) for path in photos.glob("*/*"))
    assert first(scenery(0).crop((20, 20, 150, 120))) == "added.png"
    assert first(photos / "rings/renamed.png") == "renamed.png"
    for by in ("auto", "none", "hard", "soft"):
        found = update.index.search(["removed.png"], 50, by)[0]
        assert len(found) == 24
        assert not any(match.image.endswith("star/00.png") for match in found)
    assert update.index.search([scenery(0)], 1, "hard")[0][0].label == "new"
    assert reader.search(["removed.png"], 1)[0][0].image.endswith("star/00.png")
    update.index.save("saved")
    assert load_index("saved").search(["removed.png"]) == update.index.search(["removed.png"])


def test_many_small_changes_end_in_a_rewrite(photos, as_if_large):
    counts = []
    for seed in range(5):
        for number in range(4):
            scenery(4 * seed + number).save(photos / f"{seed}-{number}.png")
        counts.append(len(build_index(photos, "index", preset="fast").index.segments.parts))
    assert counts == [1, 2, 3, 4, 1]


def test_an_edit_that_keeps_the_size_and_time_is_noticed(as_if_large):
    Path("d").mkdir()
    for seed in range(4):
        scenery(seed).save(f"d/{seed}.bmp")
    build_index("d", "index", preset="fast")
    status = Path("d/0.bmp").stat()
    scenery(9).save("d/0.bmp")
    os.utime("d/0.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert build_index("d", "index").described == 1


@pytest.mark.parametrize("suffix", ["png", "bmp"])
@pytest.mark.parametrize("options", [(), ("--preset", "best")], ids=str)
def test_another_folder_is_refused_even_with_the_same_names_and_sizes(suffix, options):
    for folder, offset in (("mine", 0), ("other", 50)):
        Path(folder).mkdir()
        for number in range(6):
            scenery(offset + number).save(f"{folder}/{number}.{suffix}")
    rfbof("index", "mine", "-o", "index", "--preset", "fast")
    before = Path("index").read_bytes()
    assert "--fresh" in refusal("index", "other", "-o", "index", *options)
    assert Path("index").read_bytes() == before
    assert "6 new or changed" in rfbof("index", "other", "-o", "index", "--fresh").stdout


def test_a_subfolder_or_a_failing_disk_is_refused(photos):
    rfbof("index", photos, "-o", "index", "--preset", "fast")
    assert "--fresh" in refusal("index", photos / "star", "-o", "index")
    for path in sorted(photos.glob("*/*"))[:13]:
        path.write_bytes(b"")
    assert "--fresh" in refusal("index", photos, "-o", "index")
    assert len(load_index("index")) == 24


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_folder_updates_without_describing(photos, as_if_large, move):
    build_index(photos, "index", preset="fast")
    move(photos, "elsewhere")
    assert build_index("elsewhere", "index").described == 0
    assert load_index("index").root == str(Path("elsewhere").resolve())
    shutil.move("elsewhere/star", "elsewhere/stars")
    shutil.move("elsewhere/grid", "elsewhere/grids")
    assert build_index("elsewhere", "index").reused == 24


def test_pictures_edited_in_place_are_no_loss(photos):
    build_index(photos, "index", preset="fast")
    for path in photos.glob("*/*"):
        Image.open(path).reduce(2).save(path)
    assert build_index(photos, "index").described == 24


def test_a_second_writer_waits_and_then_sees_the_first_ones_work(photos):
    with ThreadPoolExecutor(1) as pool:
        with sole_writer(Path("index").resolve()):
            waiting = pool.submit(build_index, photos, "index")
            build_index(photos, "other", preset="fast")
            time.sleep(0.3)
            assert not Path("index").exists()
            shutil.move("other", "index")
        assert (waiting.result().described, waiting.result().reused) == (0, 24)


@pytest.mark.parametrize("step", [(describer, "learn_encoders"), (changes, "file_digest"), (changes, "encode_batches")])
def test_a_picture_that_vanishes_midway_is_named_and_skipped(photos, monkeypatch, step):
    original = getattr(*step)

    def after_deleting(*arguments, **options):
        (photos / "star/03.png").unlink(missing_ok=True)
        return original(*arguments, **options)

    monkeypatch.setattr(*step, after_deleting)
    assert "star/03.png" in rfbof("index", photos, "-o", "index", code=1).stderr
    assert len(load_index("index")) == 23


def test_a_picture_edited_midway_is_described_again(photos, monkeypatch):
    path, encode = photos / "star/03.png", changes.encode_batches
    content = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(changes, "encode_batches", lambda *a, **k: scenery(0).save(path) or encode(*a, **k))
        build_index(photos, "index", preset="fast")
    path.write_bytes(content)
    assert build_index(photos, "index").index.search([path], 1)[0][0].distance == 0


@pytest.mark.parametrize("fresh", [False, True])
def test_a_killed_index_resumes_and_equals_an_unbroken_one(photos, sample, fresh):
    if fresh:
        build_index(photos, "index", preset="fast")
    code = f"""
import os, rfbof
from rfbof.search import changes, draft
changes.PICTURES_PER_THREAD, draft.CHECKPOINT_SECONDS = 5, 0
save = draft.Draft.save
draft.Draft.save = lambda self: os.kill(os.getpid(), 9) if len(self) > 10 else save(self)
rfbof.build_index('photos', 'index', jobs=1, fresh={fresh})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    assert Path("index").exists() == fresh
    resumed = build_index(photos, "index", fresh=fresh)
    assert (resumed.described, resumed.reused) == (14, 10)
    query = [sample / "star/30.png"]
    assert resumed.index.search(query) == build_index(photos, "unbroken").index.search(query)
    assert not list(Path().glob("*.draft"))


def test_a_draft_of_another_method_is_not_used(photos, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(draft, "CHECKPOINT_SECONDS", 0)
        patch.setattr(draft.Draft, "discard", lambda self: None)
        build_index(photos, "index", preset="fast")
    assert Path(".index.draft").exists()
    assert build_index(photos, "index", preset="default").described == 24


def test_a_stopped_append_leaves_the_index_as_it_was(photos, as_if_large, monkeypatch):
    build_index(photos, "index", preset="fast")
    scenery(0).save(photos / "new.png")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(mapped_file.Writer, "commit", lambda *arguments: 1 / 0)
        build_index(photos, "index")
    assert len(load_index("index")) == 24
    assert len(build_index(photos, "index").index) == 25
    assert first(scenery(0)) == "new.png"


@pytest.mark.kernels
def test_damage_to_a_mapped_index_is_refused_or_harmless_and_info_finds_it(photos, as_if_large):
    query = [photos / "star/00.png"]
    expected = build_index(photos, "index").index.search(query)
    content = Path("index").read_bytes()
    manifest = json.loads(mapped_file.MappedFile(Path("index")).manifest)
    extents = [manifest[key] for key in ("describer", "scales", "filter")] + list(manifest["segments"][0].values())
    refusals = Counter()
    for place in (14, 20, len(content) - 5, *(extent["offset"] + 3 for extent in extents)):
        damaged = bytearray(content)
        damaged[place] ^= 4
        Path("damaged").unlink(missing_ok=True)
        Path("damaged").write_bytes(damaged)
        assert "damaged" in refusal("info", "damaged")
        try:
            assert load_index("damaged").search(query) == expected
            refusals[False] += 1
        except RfbofError:
            refusals[True] += 1
    assert refusals[True] >= 10


def test_format_1_searches_at_once_and_gains_keypoints_at_its_next_update(sample):
    for name in ("grid", "rings", "star"):
        Path("pictures", name).mkdir(parents=True)
        for number in range(6):
            shutil.copy(sample / name / f"{number:02}.png", f"pictures/{name}/{number}.png")
    shutil.copy(REPOSITORY / "tests/fixtures/format-1/sample.index", "index")
    assert first("pictures/star/2.png") == "2.png"
    assert "until its next update" in rfbof("info", "index").stdout
    scenery(0).save("pictures/new.png")
    assert "holds 19 images" in rfbof("index", "pictures", "-o", "index").stdout
    (found,) = load_index("index").search([scenery(0).rotate(25).crop((30, 20, 170, 130))], 1)
    assert (Path(found[0].image).name, found[0].relation) == ("new.png", "copy")
    assert "in format 2" in rfbof("info", "index").stdout


def test_pictures_that_only_gain_keypoints_count_as_unchanged(photos):
    assert not build_index(photos, "index", preset="fast").index.describer.codebook
    update = build_index(photos, "index", preset="fast", overrides=["retrieval.keypoints=true"])
    assert (update.described, update.reused, bool(update.index.describer.codebook)) == (0, 24, True)
