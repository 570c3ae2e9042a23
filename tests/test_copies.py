"""Edited copies come first in a search, and `duplicates` lists them and nothing else."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageEnhance, ImageFilter, ImageOps

from rfbof import build_index, find_duplicates, load_index
from rfbof.data.images import Reader, Reading
from rfbof.descriptors.keypoints import MIRRORED_BINS, Keypoints
from rfbof.search.landmarks import STORED, Unpacked, as_rebuilt, detect, learn_landmark_codebook, unpack
from scripts.edits import HARD_EDITS
from tests.helpers import refusal, rfbof, rows, scenery


def photo(seed):
    """With finer detail than `scenery`, as a photo has."""
    grain = cv2.resize(np.random.default_rng(seed).normal(0, 25, (75, 100)), (400, 300), interpolation=cv2.INTER_CUBIC)
    return Image.fromarray((np.asarray(scenery(seed).resize((400, 300))) + grain[..., None]).clip(0, 255).astype("B"))


def from_the_side(picture):
    corners = np.float32([[0, 0], [400, 0], [400, 300], [0, 300]])
    moved = corners + np.float32([[-60, -70], [20, -5], [20, 5], [-60, 70]])
    return Image.fromarray(
        cv2.warpPerspective(np.asarray(picture), cv2.getPerspectiveTransform(corners, moved), (400, 300))
    )


def groups_in(pictures, **options):
    Path("d").mkdir(exist_ok=True)
    for name, picture in pictures.items():
        picture.save(f"d/{name}.jpg", quality=90, exif=picture.info.get("exif", b""))
    found = find_duplicates(build_index("d", "index", **options).index)
    return [[Path(copy.image).stem for copy in group] for group in found.groups]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for seed in range(30):
        (folder / f"photos/{seed % 3}").mkdir(parents=True, exist_ok=True)
        photo(seed).save(folder / f"photos/{seed % 3}/{seed}.jpg", quality=90)
    return build_index(folder / "photos", folder / "index").index


@pytest.mark.kernels
@pytest.mark.parametrize("edit", HARD_EDITS, ids=lambda edit: edit.__name__)
def test_an_edited_copy_finds_its_original_and_no_other(library, edit):
    rng = np.random.default_rng(0)
    for seed, found in enumerate(library.search([edit(photo(seed), rng) for seed in range(4)], top=5)):
        assert Path(found[0].image).stem == str(seed)
        assert [match.relation for match in found] == ["copy", "", "", "", ""]


@pytest.mark.kernels
def test_another_view_comes_first_but_is_no_copy(library):
    (found,) = library.search([from_the_side(photo(7))], top=2)
    assert (Path(found[0].image).stem, found[0].relation, found[1].relation) == ("7", "scene", "")


@pytest.mark.filterwarnings("ignore:image")
def test_pictures_without_keypoints_are_searched_too(library):
    found = library.search([np.zeros((64, 64), np.uint8), photo(0).resize((20, 15)), photo(99)], top=3)
    assert [len(matches) for matches in found] == [3, 3, 3]
    assert not any(match.relation for match in found[0] + found[2])


def test_a_copy_still_comes_first_when_the_files_are_away():
    groups_in({str(seed): photo(seed) for seed in range(5)})
    shutil.move("d", "away")
    with pytest.warns(match="no longer in"):
        (found,) = load_index("index").search([photo(3).crop((0, 0, 200, 150))])
    assert (Path(found[0].image).stem, found[0].relation) == ("3", "scene")
    assert "no longer in" in refusal("duplicates", "index")


@pytest.mark.kernels
def test_landmarks_survive_packing_and_mirror_as_their_descriptors_do():
    detected = detect(Reader(photo(0)), Reading(side=400), STORED)
    codebook = learn_landmark_codebook(
        [detect(Reader(photo(seed)), Reading(side=400), STORED) for seed in range(1, 10)]
    )
    landmarks = codebook.landmarks(detected)
    unpacked = unpack(packed := codebook.packed(detected))
    assert unpacked.words.tolist() == landmarks.words.tolist()
    assert unpacked.frames[:, [0, 1, 3]] == pytest.approx(landmarks.frames[:, [0, 1, 3]], abs=0.76)
    assert unpacked.frames[:, 2] == pytest.approx(landmarks.frames[:, 2], rel=0.02)
    frames, descriptors = detected.keypoints
    mirrored = codebook.landmarks(detected._replace(keypoints=Keypoints(frames, descriptors[:, MIRRORED_BINS])))
    assert landmarks.mirrored().words.tolist() == mirrored.words.tolist()
    rebuilt = codebook.rebuilt(Unpacked(packed[None])).astype(float)
    nearest = np.square(rebuilt[:, None] - as_rebuilt(descriptors)).sum(axis=2).argmin(axis=1)
    assert np.mean(frames[nearest, 3] == landmarks.frames[:, 3]) > 0.95


def test_duplicates_lists_each_edit_with_the_largest_first():
    rng = np.random.default_rng(0)
    pictures = {str(seed): photo(seed) for seed in range(20)}
    pictures |= {edit.__name__: edit(photo(seed), rng) for seed, edit in enumerate(HARD_EDITS)}
    groups = groups_in(pictures)
    assert sorted(map(sorted, groups)) == [[str(seed), edit.__name__] for seed, edit in enumerate(HARD_EDITS)]
    assert ["0", "crop_to_quarter"] in groups
    assert ["screenshot", "5"] in groups


def test_photos_of_one_scene_and_pictures_with_one_frame_are_not_copies():
    moved = photo(0)
    moved.paste(photo(9).crop((0, 0, 70, 90)), (150, 120))
    pictures = {"scene": photo(0), "subject moved": moved, "from the side": from_the_side(photo(0))}
    pictures |= {"left": photo(1).crop((0, 0, 320, 300)), "panned": photo(1).crop((80, 0, 400, 300))}
    for seed in (2, 3):
        pictures[f"framed {seed}"] = framed = photo(4)
        framed.paste(photo(seed).resize((200, 150)), (100, 75))
        pictures[f"window {seed}"] = HARD_EDITS[-1](photo(10 + seed), np.random.default_rng(0))
    assert groups_in(pictures) == []


def test_shots_from_a_tripod_are_told_apart_by_their_times():
    pictures = {}
    for name, second in (("first", 10), ("second", 11), ("first again", 10)):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 12:00:{second}"
        pictures[name] = photo(0).reduce(2) if "again" in name else photo(0)
        pictures[name].info["exif"] = exif.tobytes()
    assert groups_in(pictures) == [["first", "first again"]]


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_whole_copies_need_no_keypoints(preset):
    pictures = {str(seed): scenery(seed).resize((36, 27)) for seed in range(40)}
    pictures |= {"smooth": (smooth := photo(50).filter(ImageFilter.GaussianBlur(6))), "smaller": smooth.reduce(2)}
    pictures["brighter"] = pictures["0"].point(lambda level: level + 3)
    assert sorted(map(sorted, groups_in(pictures, preset=preset))) == [["0", "brighter"], ["smaller", "smooth"]]


def test_the_command_lists_identical_files_deletes_nothing_and_trusts_no_stale_digest():
    groups_in({"a": photo(0), "=1+1 <b>": ImageOps.mirror(photo(0)).reduce(2), "b": photo(1), "c": photo(2)})
    for name in "abc":
        shutil.copy(f"d/{name}.jpg", f"d/{name} again.jpg")
    Path("d/link.jpg").symlink_to("c.jpg")
    rfbof("index", "d", "-o", "index")
    photo(3).save("d/b again.jpg")
    before = sorted(Path("d").iterdir())
    found = rows(rfbof("duplicates", "index", "--html", "copies.html").stdout)
    assert list(found[0])[:2] == ["group", "image"]
    assert [(row["group"], Path(row["image"]).stem, row["identical"]) for row in found] == [
        ("1", "a", "no"),
        ("1", "a again", "yes"),
        ("1", "=1+1 <b>", "no"),
        ("2", "c", "no"),
        ("2", "c again", "yes"),
    ]
    page = Path("copies.html").read_text()
    assert (page.count("<img"), page.count('href="file://'), "1+1 <b>" in page) == (5, 5, False)
    assert sorted(Path("d").iterdir()) == before


def test_one_picture_has_no_duplicates():
    assert groups_in({"only": photo(0)}) == []


def test_the_contact_sheet_links_to_files_and_marks_copies(library):
    photo(4).crop((50, 50, 300, 250)).save("query.png")
    rfbof("search", library.file.mapped.path, "query.png", "--top", 3, "--html", "matches.html")
    page = Path("matches.html").read_text()
    assert (page.count("Verified copy"), page.count('href="file://')) == (1, 4)


def product(colour):
    """A patterned thing on a white ground, equally bright in any colour."""
    planes = np.array(photo(0).convert("L").point(lambda level: 64 + level // 2).convert("YCbCr"))
    planes[..., 1:] = colour
    return ImageOps.expand(Image.fromarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)), 60, "white")


def test_one_product_in_two_colours_is_no_copy():
    assert groups_in({"red": product((175, 110)), "blue": product((105, 175)), "green": product((90, 100))}) == []


def test_a_logo_that_two_products_share_does_not_make_them_copies():
    products = {"red": product((175, 110)), "blue": product((105, 175))}
    for picture in products.values():
        picture.paste((250, 200, 0), (150, 150, 190, 190))
    assert groups_in(products) == []


def test_a_grey_page_under_two_lights_is_a_copy():
    page = np.asarray(photo(0).convert("L"))[..., None]
    lights = {"cool": [0.88, 0.94, 1], "warm": [1, 0.96, 0.85]}
    scans = {name: Image.fromarray((page * light).astype("B")) for name, light in lights.items()}
    assert list(map(sorted, groups_in(scans))) == [["cool", "warm"]]


def machine(paint):
    """Mostly bare metal, with an amber lamp, and a dark painted panel on a tenth of it."""
    planes = np.array(photo(0).convert("L").convert("YCbCr"))
    height, width, _ = planes.shape
    planes[..., 0] = 40 + planes[..., 0] // 3 * 2
    planes[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3, 1:] = paint
    planes[height // 8 : height // 6, width // 8 : width // 6, 1:] = 170, 90
    return Image.fromarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB))


def test_one_product_in_two_dark_paints_is_no_copy():
    assert groups_in({"black": machine((128, 128)), "navy": machine((122, 146)), "maroon": machine((148, 122))}) == []


@pytest.mark.parametrize(
    "edit",
    [
        ImageOps.grayscale,
        lambda picture: ImageOps.colorize(picture.convert("L"), "black", "#ffe0b0"),
        lambda picture: ImageOps.colorize(picture.convert("L"), "black", "white", mid=(180, 110, 40)),
        lambda picture: ImageOps.colorize(picture.convert("L"), "#703004", "white"),
        lambda picture: ImageEnhance.Color(picture).enhance(1.6),
        lambda picture: ImageEnhance.Brightness(picture).enhance(1.3),
        lambda picture: Image.fromarray((np.asarray(picture) * [1, 0.9, 0.7]).astype("B")),
    ],
    ids=["grey", "tinted", "sepia", "duotone", "saturated", "brighter", "warmer"],
)
def test_a_change_of_tone_is_still_a_copy(edit):
    assert list(map(sorted, groups_in({"edited": edit(photo(0)), "original": photo(0)}))) == [["edited", "original"]]
