import os
import sys
import tempfile

from rfbof.core.threads import job_count
from rfbof.experiment.gather import processor
from scripts.bench import commands, growth, retrieval, search, stages, workload

SECTIONS = {
    "sift": stages.sift,
    "forest": stages.forest,
    "kmeans": stages.kmeans,
    "nearest": workload.nearest,
    "linear": growth.linear,
    "classifier": stages.image_forest,
    "global": retrieval.extraction,
    "million": search.million,
    "updates": search.updates,
    "startup": commands.startup,
    "train": commands.train_and_predict,
    "fashion": growth.fashion,
    "network": commands.network,
    "look-alikes": commands.look_alikes,
    "runner": commands.runner,
    "workload": workload.workload,
}
OPTIONAL = {"best": commands.best}

if __name__ == "__main__":
    print(f"{processor()}, {job_count()} cores\n")
    print("| Path | rfbof | Peer | Its time | Ratio | Notes |\n|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RFBOF_CACHE"] = scratch
        for name in sys.argv[1:] or SECTIONS:
            (SECTIONS | OPTIONAL)[name]()
