"""Random streams derived from one seed and named axes, so that no stage's draws depend on another's."""

import hashlib

import numpy as np


def derive_seed(seed: int, *axes: str | int) -> int:
    text = "\0".join(map(str, (seed, *axes)))
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:4], "little")


def generator(seed: int, *axes: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *axes))
