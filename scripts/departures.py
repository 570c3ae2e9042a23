"""What each departure of `caltech10-forests` gives and costs. Each method runs alone and uncached, on three splits."""

import tempfile
from collections.abc import Iterator

import rfbof
from rfbof.core.yaml_file import read_yaml
from rfbof.methods.config_file import find_config

SPLITS = 3


def steps() -> Iterator[tuple[str, dict, dict[str, dict]]]:
    """Each with its descriptors and methods, and with all the steps before it."""
    final = read_yaml(find_config("caltech10-forests"))
    plain = {name: {"type": name} for name in final["methods"]}
    leaking = {name: one if name == "kmeans" else one | {"bootstrap": "descriptor"} for name, one in plain.items()}
    yield "The paper's, from 1,000 descriptors an image", {}, leaking
    yield "+ image bootstrap and panels", {}, plain
    yield "+ larger patches at 300 pixels, RootSIFT and PCA", final["descriptors"] | {"position": 0}, plain
    yield "+ position", final["descriptors"], plain
    unpooled = {name: one | {"pyramid": [1]} for name, one in final["methods"].items()}
    yield "+ deeper trees, fewer bins, more words", final["descriptors"], unpooled
    yield "+ pooling in 3×3 regions", final["descriptors"], final["methods"]


def measure(descriptors: dict, method: dict) -> str:
    config = {"dataset": {"name": "caltech101", "classes": 10}, "splits": {"repeats": SPLITS}}
    with tempfile.TemporaryDirectory() as out:
        report = rfbof.run(config | {"descriptors": descriptors, "methods": {"only": method}}, out=out, fresh=True)
    seconds = report.results.run["seconds"]
    length = report.results.tables["diagnostics"].query("quantity == 'dimensions'")["value"].mean()
    each = (seconds["total"] - seconds["check images"]) / SPLITS
    return f"{report.summary['error_mean'][0]:.3f} | {each:.1f} | {length:,.0f}"


if __name__ == "__main__":
    for step, step_descriptors, methods in steps():
        print(f"| {step} | {' | '.join(measure(step_descriptors, one) for one in methods.values())} |", flush=True)
