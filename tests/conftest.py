import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rfbof.core.files import data_folder
from rfbof.data.sample import sample_root
from rfbof.networks.libraries import library
from rfbof.networks.weights import DEFAULT_MODEL, PINS, TENSORS
from tests.helpers import copy_sample, rfbof, unavailable

REAL_DATA = data_folder().resolve()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's own cache or datasets."""
    home = tmp_path_factory.mktemp("home")
    os.environ.update(RFBOF_CACHE=str(home / "cache"), RFBOF_DATA=str(home / "data"))
    os.environ.pop("RFBOF_WEIGHTS", None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RFBOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "units"


@pytest.fixture
def caltech():
    root = REAL_DATA / "caltech101" / "101_ObjectCategories"
    if not root.is_dir():
        unavailable("needs Caltech-101: set RFBOF_DATA or run `rfbof fetch caltech101`")
    return root


@pytest.fixture(scope="session")
def sample(private_folders):
    return sample_root()


@pytest.fixture
def photos(sample):
    """Three classes of eight pictures that a test may change."""
    return copy_sample(sample, Path("photos"))


@pytest.fixture(scope="session")
def default_model(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    rfbof("train", copy_sample(sample, folder / "photos", count=16), "-o", folder / "model.rfbof", "--no-estimate")
    return folder / "model.rfbof"


@pytest.fixture
def dinov2():
    """The real weights' folder. No test downloads them."""
    hub = library("huggingface_hub")
    found = hub.try_to_load_from_cache(DEFAULT_MODEL, TENSORS, revision=PINS[DEFAULT_MODEL].revision)
    if not isinstance(found, str):
        unavailable("needs DINOv2's weights: run `rfbof fetch dinov2` once")
    return Path(found).parent
