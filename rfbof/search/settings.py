"""The choices that a search has, and a config's `retrieval`."""

from typing import Literal, get_args

from rfbof.core.schema import Count, Settings

Filter = Literal["none", "hard", "soft", "auto"]
Similarity = Literal["euclidean", "proximity"]
FILTERS: tuple[Filter, ...] = get_args(Filter)


class RetrievalSettings(Settings):
    top: Count = 20
    similarity: Similarity = "euclidean"
    keypoints: bool = True
