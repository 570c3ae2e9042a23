"""Write small files in today's formats to a new folder under tests/fixtures. Run it once for each format version."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

import rfbof
from rfbof.core.storage import FORMAT_VERSION
from rfbof.data.sample import CLASSES, draw_sample

DESCRIPTORS = {"step": 8, "sizes": [4, 6], "sample": 100}
TREES = {"trees": 3, "depth": 4}
WHOLE = {"type": "global", "size": 32, "regions": [1, 2], "colour_bins": [4, 2, 2]}
REDUCED = {"root": True, "pca": 6, "position": 2}
METHODS = {
    "forest.rfbof": {"type": "oob", **TREES, "bins": 4, "classifier": {"type": "forest", "trees": 60}},
    "svm.rfbof": {"type": "kmeans", "words": 12, "pyramid": [1, 2], "classifier": {"type": "svm"}},
    "linear.rfbof": {
        "type": "fusion",
        "classifier": {"type": "linear"},
        "parts": {
            "shape": {"type": "vlad", "words": 4, "order": 2, "descriptors": REDUCED},
            "colour": {"type": "tn", **TREES, "descriptors": {"type": "colour"}},
            "whole": WHOLE,
            "plain": {"type": "statistics", "descriptors": {"half_mirrored": True}},
            "patterns": {"type": "patterns", "radii": [2]},
        },
    },
    "sample.index": {**WHOLE, "classifier": {"type": "forest", "trees": 20}},
}


def main() -> None:
    folder = Path(f"tests/fixtures/format-{FORMAT_VERSION}")
    if folder.exists():
        sys.exit(f"{folder} exists. Its files must keep opening, so they are never made again.")
    folder.mkdir(parents=True)
    Image.fromarray(draw_sample("star", 30)).save(query := folder / "query.png")
    expected = {}
    with tempfile.TemporaryDirectory() as pictures:
        for shape in CLASSES[1:4]:
            Path(pictures, shape).mkdir()
            for number in range(6):
                Image.fromarray(draw_sample(shape, number)).save(Path(pictures, shape, f"{number}.png"))
        for name, method in METHODS.items():
            config = {"descriptors": DESCRIPTORS, "methods": {"only": method}}
            if name.endswith(".index"):
                index = rfbof.build_index(pictures, folder / name, config=config).index
                replace(index, root="pictures").save(folder / name)
                expected[name] = [match.distance for match in index.search([query], 5, "soft")[0]]
            else:
                (model := rfbof.train(pictures, config=config)).save(folder / name)
                expected[name] = model.predict_proba([query])[0].tolist()
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    experiment = {
        "dataset": {"name": "sample", "classes": 2},
        "splits": {"repeats": 2, "train": 3, "test": 4},
        "retrieval": {"top": 2},
    }
    rfbof.run(experiment | {"methods": {"global": WHOLE}}, out=folder / "results")


if __name__ == "__main__":
    main()
