import os
import sys
import tempfile

from rfbof.core.threads import job_count
from rfbof.experiment.gather import processor
from scripts.bench import commands, retrieval, search, stages

SECTIONS = {
    "sift": stages.sift,
    "forest": stages.forest,
    "kmeans": stages.kmeans,
    "classifier": stages.image_forest,
    "global": retrieval.extraction,
    "million": search.million,
    "updates": search.updates,
    "startup": commands.startup,
    "train": commands.train_and_predict,
    "network": commands.network,
    "look-alikes": commands.look_alikes,
    "runner": commands.runner,
    "workload": commands.workload,
}
OPTIONAL = {"workload5": lambda: commands.workload(5), "best": commands.best}

if __name__ == "__main__":
    print(f"{processor()}, {job_count()} cores\n")
    print("| Path | rfbof | Peer | Its time | Ratio | Notes |\n|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RFBOF_CACHE"] = scratch
        for name in sys.argv[1:] or SECTIONS:
            (SECTIONS | OPTIONAL)[name]()
