"""The baseline: a normalised histogram of nearest words."""

from typing import ClassVar, Literal

from rfbof.codebooks.codebook import CodebookSettings
from rfbof.codebooks.vocabulary import WordSettings


class KMeansSettings(WordSettings, CodebookSettings):
    uses_distances: ClassVar[bool] = True

    type: Literal["kmeans"] = "kmeans"

    def vocabulary_settings(self) -> WordSettings:
        return self.only(WordSettings)
