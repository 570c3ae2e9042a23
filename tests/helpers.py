import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

from rfbof.cli import main
from rfbof.data.layouts import LayoutSettings, open_path

REPOSITORY = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "rfbof"]
SMALL = {
    "dataset": {"path": "photos"},
    "splits": {"repeats": 2, "train": 5, "test": 3},
    "descriptors": {"step": 6, "sizes": [4, 6], "sample": 100},
    "classifier": {"trees": 30},
    "methods": {
        "kmeans": {"type": "kmeans", "words": 20},
        "oob": {"type": "oob", "trees": 8, "depth": 6},
        "tn": {"type": "tn", "trees": 8, "depth": 6},
    },
}


def unavailable(reason):
    if os.environ.get("RFBOF_FORBID_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def rfbof(*arguments, code=0, stdin=None):
    """Run a command in this process. Any exception but an exit fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refusal(*arguments):
    result = rfbof(*arguments, code=2)
    assert result.stderr.count("Error:") == 1
    assert not result.stdout
    return result.stderr


def in_new_process(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=True, **options)


def write_config(name="small.yaml", **changes):
    Path(name).write_text(yaml.safe_dump(SMALL | changes, sort_keys=False))
    return name


def rows(source):
    return list(csv.DictReader(io.StringIO(source.read_text() if isinstance(source, Path) else source)))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def copy_sample(sample, target, classes=("grid", "rings", "star"), count=8, first=0):
    for name in classes:
        (target / name).mkdir(parents=True)
        for path in sorted((sample / name).iterdir())[first : first + count]:
            shutil.copy(path, target / name)
    return target


def labelled(folder):
    paths = sorted(Path(folder).glob("*/*"))
    return list(map(str, paths)), [path.parent.name for path in paths]


def touch(*names):
    """Files with different contents, for what looks only at their names."""
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))


def listing(path, **settings):
    """The image, label and role of each picture."""
    return [example[:3] for example in open_path(Path(path), LayoutSettings(**settings)).examples]


def scenery(seed):
    """A picture like no other: blotches of colour at two scales."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(n, n * 4 // 3, 3)), (200, 150), interpolation=cv2.INTER_CUBIC) for n in (6, 24)
    ]
    return Image.fromarray((128 + 35 * sum(layers)).clip(0, 255).astype(np.uint8))
