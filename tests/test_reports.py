import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from rfbof.core.spreadsheet import protect, restore
from rfbof.report.markup import Table, as_latex, as_markdown
from tests.helpers import SMALL, contents, copy_sample, refusal, rfbof, rows, unavailable, write_config

AWKWARD = ("<script>alert(1)", "a|b", "$x_1$", "50%", "=1+1", 'é, "猫"')
RESULTS = Path("results/small")


@pytest.fixture
def awkward(sample):
    for number, name in enumerate(AWKWARD):
        copy_sample(sample, Path("photos"), ["star"], 6, 6 * number)
        Path("photos/star").rename(Path("photos", name))
        next(Path("photos", name).iterdir()).rename(Path("photos", name, f"{name}.png"))
    methods = {"<b>$\\bad{$": SMALL["methods"]["oob"], "=cmd": {"type": "global", "size": 32}}
    return {"methods": methods, "splits": {"folds": 2}, "retrieval": {"top": 3}}


def test_report_rebuilds_the_same_files_from_the_raw_ones(awkward):
    printed = rfbof("run", write_config(**awkward, sweep={"seed": [1, 2], "classifier.trees": [5, 9]})).stdout
    before = contents(RESULTS)
    for name in ("summary.csv", "table.md", "table.tex", "report.html", "rates.csv", "differences.csv"):
        (RESULTS / name).unlink()
    assert rfbof("report", RESULTS).stdout == printed
    assert contents(RESULTS) == before
    assert list(rows(RESULTS / "splits.csv")[0])[4:] == ["seed", "group"]
    shutil.rmtree("photos")
    rfbof("report", RESULTS)
    assert "image/jpeg" not in (RESULTS / "report.html").read_text()


def test_no_csv_cell_is_a_formula(awkward):
    rfbof("run", write_config(**awkward))
    assert {restore(row["label"]) for row in rows(RESULTS / "predictions.csv")} == set(AWKWARD)
    assert not any(
        cell.startswith("=") for path in RESULTS.glob("*.csv") for row in rows(path) for cell in row.values()
    )


@pytest.mark.parametrize("text", ["=1", "+a", "-a", "@a", " =1", "'=1", "''-", "'plain", "a=b", ""])
def test_protection_is_reversible(text):
    assert restore(protect(text)) == text
    assert not protect(text).lstrip().startswith(tuple("=+-@"))


def test_markdown_and_latex_escape_users_text():
    table = Table("t", ["name"], [[name] for name in (*AWKWARD[:4], "_a_b*", "\\input{x}")])
    cells = [line[1:-1].strip() for line in as_markdown(table).splitlines()[4:]]
    assert cells == ["&lt;script&gt;alert(1)", r"a\|b", r"\$x_1\$", "50%", r"\_a_b\*", r"\\input{x}"]
    cells = [line[:-2].strip() for line in as_latex([table]).splitlines()[10:-3]]
    assert cells[1:] == [r"a\textbar{}b", r"\$x\_1\$", r"50\%", r"\_a\_b{*}", r"\textbackslash{}input\{x\}"]


def test_pages_are_self_contained_and_names_stay_text(awkward):
    if not (chromium := shutil.which("chromium")):
        unavailable("needs chromium on the PATH")
    rfbof("run", write_config(**awkward, sweep={"classifier.trees": [5, 9]}))
    rfbof("index", "photos", "-o", "index", "--method", "global")
    rfbof("search", "index", *Path("photos").glob("*/<*"), "--top", 36, "--html", "search.html")
    rfbof("train", "photos", "-o", "model", "--method", "global", "--html", "train.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for path in (RESULTS / "report.html", Path("search.html"), Path("train.html")):
            page, problems, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda problem, found=problems: found.append(problem))
            page.on("request", lambda request, found=requests: found.append(request.url))
            page.goto(path.resolve().as_uri())
            assert (problems, requests) == ([], [path.resolve().as_uri()])
            assert all(name in page.inner_text("body") for name in AWKWARD)
            assert page.locator("script").count() == 0
            assert page.evaluate("document.images.length > 9 && [...document.images].every(i => i.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") == 375


@pytest.mark.skipif(os.name != "posix", reason="only POSIX allows such names")
def test_a_file_name_that_is_not_utf8(photos):
    (photos / "star/00.png").rename(photos / os.fsdecode(b"star/caf\xe9.png"))
    rfbof("run", write_config(splits={"folds": 2}, retrieval={}))
    rfbof("report", RESULTS)
    assert b"star/caf\xe9.png" in (RESULTS / "predictions.csv").read_bytes()
    rfbof("index", photos, "-o", "index", "--method", "global")
    assert b"caf\xe9.png" in rfbof("search", "index", photos / "star", "--html", "a.html").stdout_bytes


def test_compare_fails_on_a_run_that_was_made_worse():
    config = write_config(dataset={"name": "sample"}, splits={"repeats": 2, "train": 12, "test": 12})
    rfbof("run", config, "--out", "a")
    rfbof("run", config, "--out", "worse", "--set", "methods.kmeans.words=1")
    rfbof("run", config, "--out", "fewer", "--set", "methods={other: {type: kmeans, words: 9}}")
    assert "worse" not in rfbof("compare", "a", "a").stdout
    assert rfbof("compare", "a", "worse", code=1).stdout.count("worse") == 1
    assert "better" in rfbof("compare", "worse", "a").stdout
    rfbof("compare", "worse", "a", "--two-sided", code=1)
    rfbof("compare", "a", "worse", "--tolerance", 0.9)
    assert "missing" in rfbof("compare", "a", "fewer", code=1).stdout
    assert "no run.json" in refusal("compare", "a", "nowhere")
    Path("worse/predictions.csv").write_text("method\n")
    assert "damaged" in refusal("compare", "a", "worse")
