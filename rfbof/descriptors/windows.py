"""Sliding windows: the local descriptors of a time series."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Positive, Settings
from rfbof.descriptors.bags import Bag


class WindowSettings(Settings):
    lengths: Annotated[tuple[Positive, ...], Field(min_length=1)]
    points: Count
    step: Count

    def extract(self, series: Any) -> Bag:
        """A bag of shape (windows, channels × (points + 1) + 2). Frames lie along x, so a pyramid cuts time."""
        channels = np.atleast_2d(np.asarray(series, np.float64))
        if np.ndim(series) not in (1, 2) or not channels.size or not np.isfinite(channels).all():
            raise RfbofError(
                "Pass a list of series, each (time,) or (channels, time), with no NaN. Fill or trim any gaps."
            )
        duration = channels.shape[1]
        integral = np.pad(channels.cumsum(axis=1), ((0, 0), (1, 0)))
        descriptors, frames = [], []
        for given in self.lengths:
            length = min(max(round(given * duration if given < 1 else given), 2), duration)
            starts = np.arange(0, duration - length + 1, self.step)
            edges = starts[:, None] + np.linspace(0, length, self.points + 1)
            areas = np.stack([np.interp(edges, np.arange(duration + 1), row) for row in integral], axis=1)
            values = np.diff(areas) * self.points / length
            means, centres = values.mean(axis=2), starts + (length - 1) / 2
            shapes = (values - means[..., None]).reshape(len(starts), -1)
            descriptors.append(
                np.column_stack([shapes, means, centres / duration, np.full(len(starts), length / duration)])
            )
            frames.append(np.column_stack([centres, 0 * centres, np.full(len(starts), length)]))
        return Bag(
            np.concatenate(descriptors, dtype=np.float32), np.concatenate(frames, dtype=np.float32), (1, duration)
        )
