"""TN: a normalised histogram over every terminal node of every tree."""

from typing import Literal

from rfbof.codebooks.codebook import CodebookSettings
from rfbof.codebooks.vocabulary import TreeSettings


class TerminalNodeSettings(TreeSettings, CodebookSettings):
    type: Literal["tn"] = "tn"

    def vocabulary_settings(self) -> TreeSettings:
        return self.only(TreeSettings)
