"""Any descriptors, as the uint8 rows that the kernels need: optionally RootSIFT, PCA and the keypoint's position."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Floats1D, Floats2D, KeyRecord, Settings, require
from rfbof.core.seeds import generator
from rfbof.core.simd import kernel
from rfbof.core.threads import serial_libraries, slices
from rfbof.descriptors.bags import NEEDS_KEYPOINTS
from rfbof.descriptors.sampling import Sample

FIT_ROWS = 50_000
CLIPPED_SHARE = 0.0005  # At each end of a column, so that outliers do not waste the 256 levels.
SLICE_ROWS = 2048
f32, u64 = np.float32, np.uint64


class ProjectionSettings(Settings):
    root: bool = False
    pca: Count | None = None
    whiten: Annotated[float, Field(ge=0, le=1)] = 0.5
    position: Annotated[float, Field(ge=0, le=100)] = 0

    def unread(self) -> dict[str, str]:
        return super().unread() | ({} if self.pca else {"whiten": "without `pca`"})


@kernel
def _root(rows: np.ndarray) -> np.ndarray:
    """The signed square root of each row divided by its absolute sum."""
    out = np.empty(rows.shape, np.float32)
    for i in range(u64(len(rows))):
        row, total = rows[i], rows.dtype.type(0) + 0
        for k in range(u64(len(row))):
            total += abs(row[k])
        factor = f32(1 / total) if total else f32(0)
        for k in range(u64(len(row))):
            out[i, k] = np.copysign(np.sqrt(abs(f32(row[k])) * factor), f32(row[k]))
    return out


@kernel
def _quantise(values: np.ndarray, centre: np.ndarray, scale: np.ndarray, out: np.ndarray, first: int) -> None:
    for i in range(u64(len(values))):
        row, target = values[i], out[i, first:]
        for k in range(u64(len(row))):
            target[k] = np.int32(min(max((row[k] - centre[k]) * scale[k] + f32(128.5), f32(0)), f32(255)))


class Projection(KeyRecord):
    """Column k of the result is `(value − centre[k]) × scale[k] + 128`, rounded and clipped."""

    n_inputs: Count
    root: bool
    matrix: Floats2D | None
    position: bool
    centre: Floats1D
    scale: Floats1D

    @model_validator(mode="after")
    def _check(self) -> Self:
        n_inputs, n_outputs = (self.n_inputs, self.n_inputs) if self.matrix is None else self.matrix.shape
        if self.position:
            n_outputs += 2
        require(n_inputs == self.n_inputs, "projection")
        require(len(self.centre) == len(self.scale) == n_outputs, "projection")
        return self

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def keeps_bytes(self) -> bool:
        plain = not self.root and self.matrix is None and not self.position
        return plain and bool((self.scale == 1).all() and (self.centre == 128).all())

    def apply(self, descriptors: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        if descriptors.shape[1] != self.n_inputs:
            raise RfbofError(f"The codebook learned descriptors of length {self.n_inputs}, not {descriptors.shape[1]}.")
        if self.keeps_bytes and descriptors.dtype == np.uint8:
            return np.ascontiguousarray(descriptors)
        out = np.empty((len(descriptors), self.width), np.uint8)
        for rows in slices(len(descriptors), SLICE_ROWS):
            _quantise(_values(descriptors[rows], self.root, self.matrix), self.centre, self.scale, out[rows], 0)
        if self.position:
            _quantise(np.ascontiguousarray(positions), self.centre[-2:], self.scale[-2:], out, self.width - 2)
        return out


def _values(descriptors: np.ndarray, root: bool, matrix: np.ndarray | None = None) -> np.ndarray:
    values = _root(np.ascontiguousarray(descriptors)) if root else np.ascontiguousarray(descriptors, np.float32)
    return values if matrix is None else values @ matrix


def _principal_axes(values: np.ndarray, count: int, whiten: float) -> np.ndarray:
    if count > values.shape[1]:
        raise RfbofError(
            f"descriptors.pca is {count}, but the descriptors have only {values.shape[1]} values. Lower it."
        )
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values.T, bias=True)))
    variances = np.maximum(variances[::-1][:count], 1e-6 * variances[-1] + 1e-30)
    return np.ascontiguousarray(axes[:, ::-1][:, :count] / variances ** (whiten / 2), np.float32)


def _centre_and_scale(values: np.ndarray, position: float, same_scale: bool) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.quantile(values, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], axis=0)
    is_nearly_constant = low >= high
    low = np.where(is_nearly_constant, values.min(axis=0), low)
    high = np.where(is_nearly_constant, values.max(axis=0), high)
    centre = (low + high) / 2
    span = high - low
    gain = np.ones(len(span))
    if position:
        # A uniform position has variance 1/12, so this makes its spread `position` times an average column's.
        reach = position * np.sqrt(12 * values.var(axis=0, dtype=np.float64).mean()) or 1
        centre = np.append(centre, [0.5, 0.5])
        span = np.append(span, [reach, reach])
        gain = np.append(gain, [reach, reach])
    if same_scale:
        span = np.full_like(span, span.max())
    return centre, 254 * gain / np.where(span > 1e-30, span, 1)


def fit_projection(sample: Sample, settings: ProjectionSettings, seed: int, *, keep_distances: bool) -> Projection:
    """With `keep_distances` every column gets the same scale. Otherwise each float column fills the 256 levels."""
    if settings.position and sample.positions is None:
        raise RfbofError(NEEDS_KEYPOINTS)
    n_rows, n_inputs = sample.rows.shape
    are_bytes = sample.rows.dtype == np.uint8
    matrix = None
    if are_bytes and not (settings.root or settings.pca or settings.position):
        centre = np.full(n_inputs, 128)
        scale = np.ones(n_inputs)
    else:
        chosen = generator(seed, "projection").choice(n_rows, min(n_rows, FIT_ROWS), replace=False)
        rows = sample.rows[np.sort(chosen)]
        with serial_libraries():
            if settings.pca:
                matrix = _principal_axes(_values(rows, settings.root), settings.pca, settings.whiten)
            values = _values(rows, settings.root, matrix)
        # The columns of byte descriptors already have one unit, where those of floats may have any.
        centre, scale = _centre_and_scale(values, settings.position, same_scale=keep_distances or are_bytes)
    return Projection(
        n_inputs=n_inputs,
        root=settings.root,
        matrix=matrix,
        position=bool(settings.position),
        centre=centre.astype(np.float32),
        scale=scale.astype(np.float32),
    )
