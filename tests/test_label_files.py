"""Each rule for reading a label file has a row here."""

import os
import unicodedata
from pathlib import Path

import pytest

from rfbof import RfbofError
from rfbof.data import matching
from rfbof.data.layouts import open_path
from tests.helpers import listing, refusal, rfbof, touch


@pytest.fixture(autouse=True)
def pictures(in_empty_folder):
    touch("a/1.png", "b/2.png", "b/3.png")


def read(text, name="labels.csv", **settings):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
    return listing(name, **settings)


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na/1.png,007\nb/2.png,é\n",
        "\ufeffImage;Label\r\na/1.png;007\r\nb/2.png;é\r\n;\r\n",
        "sep=,\nMy pictures,\n\nFile Name, Class ,notes\n a/1.png , 007 ,x\n\nb\\2.png,e\u0301\n",
        '"label"\t"path"\n"007"\t"./a/1.png"\n"é"\t"b/2.png"',
        "a/1.png,007,,\rb/2.png,é,,\ra/1.png,007\r",
        "# Made by hand / a/1.png 007 / b/2.png   é",
        "007 a/1.png / é b/2.png",
        # The image column's rules.
        "mask,image,label / m/1.png,a/1.png,007 / m/2.png,b/2.png,é",
        "samples,label / a/1.png,007 / b/2.png,é",
        "filename,filepath,label / 1.png,a/1.png,007 / 2.png,b/2.png,é",
        "image,label / 1,007 / 2,é",
        ",id,label / 2,1,007 / 3,2,é",
        "specimen,label / 1,007 / 2,é",
        "1,007 / 2,é",
        "```csv / id,breed,Remarks / 1.0,007, / 2.0,é,blurred / ```",
        # The label column's.
        "image,class_id,width / a/1.png,007,9 / b/2.png,é,9",
        "image,label,class_name / a/1.png,0,007 / b/2.png,1,é",
        "annotation_id,annotator,choice,id,image,lead_time / 1,1,007,1,a/1.png,2.5 / 2,1,é,2,b/2.png,3.1",
        ",samples,names,patient_id / 0,a/1.png,007,x / 1,b/2.png,é,y",
        "filename,007,é / a/1.png,1,0 / b/2.png,0.0,1.0",
        "image,group / a/1.png,007 / b/2.png,é",
        # Paths from elsewhere.
        "image,label / C:\\Users\\me\\A\\1.PNG,007 / ../input/set/b/2.png,é",
        "image,label / /data/upload/7/0a1b2c3d-1.png,007 / /data/local-files/?d=b/2.png,é",
    ],
)
def test_a_label_file_as_people_save_it(text):
    assert read(text) == [("a/1.png", "007", ""), ("b/2.png", "é", "")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"file_name": "a/1.png", "label": 7} / {"label": ["é"], "file_name": "b/2.png", "extra": null}'),
        ("a.json", '[{"image": "a/1.png", "choice": "7"}, / {"image": "b/2.png", "choice": "é"}]'),
    ],
)
def test_json_records(name, text):
    assert read(text, name) == [("a/1.png", "7", ""), ("b/2.png", "é", "")]


def test_a_list_may_have_spaces_in_paths_and_labels():
    touch("my pictures/one, two.png")
    assert read("my pictures/one, two.png sea lion / a/1.png cat", "list.txt")[1] == (
        "my pictures/one, two.png",
        "sea lion",
        "",
    )


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("split", "train dev", "train test"),
        ("Usage", "Training PublicTest", "train test"),
        ("is_valid", "False True", "train test"),
        ("is_train", "1 0", "train test"),
        ("is_test", "no yes", "train test"),
        ("data source", "train test", "train test"),
        ("set", "first second", " "),
    ],
)
def test_parts(heading, cells, expected):
    first, second = cells.split()
    found = read(f"image,label,{heading} / a/1.png,x,{first} / b/2.png,x,{second}")
    assert [role for _, _, role in found] == expected.split(" ")


@pytest.mark.parametrize("placeholder", ["", "-1", "NA"])
def test_a_test_part_with_no_labels_is_left_out(placeholder):
    found = read(f"image,label,split / a/1.png,x,train / b/2.png,x,val / b/3.png,{placeholder},test")
    assert found == [("a/1.png", "x", "train"), ("b/2.png", "x", "test"), ("b/3.png", "", "other")]


def test_groups():
    read("image,label,group / a/1.png,x,p1 / b/2.png,y,p1 / b/3.png,y,")
    assert [example.group for example in open_path(Path("labels.csv")).examples] == ["p1", "p1", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,label\n1.png,é".encode("cp1252"), "not UTF-8"),
        ("image,label\n1.png,a".encode("utf-16"), "not UTF-8"),
        ("image,label / 1.png,a / 2.png,", "line 3: the label is empty"),
        ("image,label / 1.png,a / ,a", "line 3: the image is empty"),
        ("image,label / 1.png,a,b", "line 2: there are more cells"),
        ('image,label / 1.png,"a / 2.png,b / ', "several lines"),
        ("image,label / 1.png,a / 2.png,NA", "line 3: the label 'NA' looks like a missing value"),
        ("image,label / 1.png,a / 2.png,#N/A", "missing value"),
        ("image,label / 1.png,\"['a', 'b']\"", "is a list"),
        ("image,label / 1.png,cat / 2.png,cat.", "differ only in a full stop"),
        ("image,label / 1.png,cat\0", "control character"),
        ("image,a,b" + " / 1.png,1,0" * 8 + " / Total,8,0", "line 10: 'a' holds '8'"),
        ("image,label / 1.png,Cat / 2.png,cat", "differ only in case"),
        ("image,label / 1.png,3 / 2.png,3.0", "'3' and '3.0' are the same number"),
        ("image,label,class / 1.png,a,b", "'label', 'class' could each be the label column.*--label-column"),
        ("image,breed,colour / 1.png,a,b", "columns are 'image', 'breed', 'colour'.*--label-column"),
        ("left,right,label / 1.png,2.png,a", "could each be the image column.*--image-column"),
        ("image,a,b / 1.png,1,0 / 2.png,1,1", "line 3: the picture is both 'a' and 'b'"),
        ("image,label,split / 1.png,a,train / 2.png,a,", "line 3: only some rows"),
        ("image,role / 1.png,train / 2.png,test", "no label column"),
        ("1.png train / 2.png test", "no label column"),
        ("image / 1.png / 2.png", "no label column"),
        ("image,width,height / 1.png,3,3 / 2.png,3,4", "no label column"),
        ("image,about / 1.png,a bus / 2.png,a red car / 3.png,a cow / 4.png,a hen", "no label column"),
        ("x,y / 7,8", "columns 'image' and 'label'"),
        ("", "lists no images"),
        ("id,label / 7,a / 8,b", "None of the pictures.*--image-folder"),
        ("image,label / cats/1.png,cat / dogs/1.png,dog", "both lead to a/1.png"),
    ],
)
def test_a_doubtful_file_names_the_cause(content, message):
    with pytest.raises(RfbofError, match=message):
        read(content)


def test_options_name_the_columns_and_the_folder():
    touch("other/1.png")
    text = "left,right,breed,colour / 1,3,x,red / 1,2,y,blue"
    assert read(text, image_column="Right", label_column="4", image_folder="b") == [
        ("2.png", "blue", ""),
        ("3.png", "red", ""),
    ]
    assert "Did you mean 'breed'" in refusal("train", "labels.csv", "-o", "model", "--label-column", "bread")
    assert "could be a/1.png or other/1.png" in refusal(
        "train", "labels.csv", "-o", "m", "--image-column=1", "--label-column=3"
    )


def test_the_options_reach_every_command(photos):
    lines = [f"{path.parent.name}/{path.stem},{path.parent.name},x" for path in photos.glob("*/*")]
    touch("lists/empty")
    Path("lists/rows.csv").write_text("\n".join(["which,shape,note2", *lines]))
    options = "lists/rows.csv", "--image-column", "which", "--label-column", "shape", "--image-folder", photos
    assert "3 classes" in rfbof("train", *options, "-o", "model", "--method", "global", "--no-estimate").stdout
    assert "on 24 images" in rfbof("evaluate", "model", *options).stdout
    assert "24 images" in rfbof("index", *options, "-o", "index", "--method", "global").stdout


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labels.csv", "id,label / 7,x / 8,y", "train/7.png train/8.png"),
        ("testLabels.csv", "id,label / 7,x", "test/7.png"),
        ("labels.csv", "id,label,split / 7,x,test / 8,y,train", "test/7.png train/8.png"),
        ("labels.csv", "id,label / 9,ant / 9,bee", "ant/9.png bee/9.png"),
    ],
)
def test_among_namesakes_the_file_itself_says_which(name, text, expected):
    touch("train/7.png", "train/8.png", "test/7.png", "masks/7.png", "masks/8.png", "ant/9.png", "bee/9.png")
    assert [image for image, _, _ in read(text, name)] == expected.split()


def test_pictures_in_a_folder_beside_the_files_own():
    touch("images/7.png", "meta/empty")
    assert read("id,label / 7,x", "meta/rows.csv") == [("../images/7.png", "x", "")]


def test_a_missing_picture_is_not_replaced_by_a_namesake():
    touch("backup/a/4.png")
    assert read("image,label / a/1.png,x / b/2.png,x / a/4.png,x")[1][0] == "a/4.png"


def test_decomposed_accents_on_disk():
    touch(on_disk := unicodedata.normalize("NFD", "été.png"))
    assert read("image,label / a/1.png,x / b/2.png,x / été.png,x")[2][0] == on_disk


def test_a_csv_that_we_protected_reads_back():
    touch("=1.png")
    assert read("image,label,role / '=1.png,'=1+1,test") == [("=1.png", "=1+1", "test")]


def test_ids_are_matched_with_one_walk_and_a_few_steps_a_row(monkeypatch):
    touch(*(f"many/{number}.png" for number in range(10, 2010)))
    calls = []
    for module, name in ((os, "scandir"), (matching, "_key")):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda item, name=name, f=function: calls.append(name) or f(item))
    assert len(read("\n".join(["id,label", *(f"{number},x" for number in range(10, 2010))]))) == 2000
    assert calls.count("scandir") == 4
    assert calls.count("_key") < 3 * 2000
