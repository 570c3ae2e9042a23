"""One scale of dense SIFT, with VLFeat's flat window and its polynomial for the gradient's angle.

A descriptor reads 4×4 bins, `size` pixels apart, from eight orientation planes that are interleaved as (y, x, 8)
and filtered with a triangle along both axes. A triangle's second difference has three taps, so each filter is two
running sums, whatever the size. They are in fixed point, where running sums do not drift. Rows stream through ring
buffers, which keeps the planes in the cache.
"""

import numpy as np

from rfbof.core.simd import convert, helper, join, kernel, lane_sum, load, minimum, splat, store

CONTRAST_THRESHOLD = 0.005
EPSILON = np.float32(np.finfo(np.float32).eps)
f32, u64 = np.float32, np.uint64


@helper
def _gradients(image: np.ndarray, y: int, along_x: np.ndarray, along_y: np.ndarray) -> None:
    height, width = image.shape
    row, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
    factor = f32(0.5 if 0 < y < height - 1 else 1)
    for x in range(u64(width)):
        along_y[x] = factor * (below[x] - above[x])
    for x in range(u64(width - 2)):
        along_x[x + u64(1)] = f32(0.5) * (row[x + u64(2)] - row[x])
    along_x[0], along_x[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]


@helper
def _orient(
    along_x: np.ndarray, along_y: np.ndarray, unit: float, plane: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    """Share each gradient's magnitude between orientation `plane` and the next."""
    for x in range(u64(len(along_x))):
        gx, gy = along_x[x], along_y[x]
        a = abs(gy) + EPSILON
        ratio = (gx - a if gx >= 0 else gx + a) / (abs(gx) + a)
        angle = (f32(np.pi / 4) if gx >= 0 else f32(3 * np.pi / 4)) + (
            f32(0.1821) * ratio * ratio - f32(0.9675)
        ) * ratio
        position = (f32(2 * np.pi) - angle if gy < 0 else angle) * f32(4 / np.pi)
        whole = np.floor(position)
        squared = gx * gx + gy * gy
        magnitude = np.sqrt(squared) * unit if squared >= f32(1e-8) else f32(0)
        share = (position - whole) * magnitude
        plane[x] = np.int32(whole)
        lower[x], upper[x] = np.int32(magnitude - share + f32(0.5)), np.int32(share + f32(0.5))


@helper
def _filter_row(
    plane: np.ndarray, lower: np.ndarray, upper: np.ndarray, size: int, shift: int, padded: np.ndarray, out: np.ndarray
) -> None:
    """Spread a row over its orientation planes and filter it along x. `padded` starts with 2 × size zero pixels."""
    width, first = len(plane), 3 * size
    zero = splat(np.int32(0), 8)
    for x in range(width):
        start = u64(8 * (first + x))
        store(padded, start, zero)
        padded[start + u64(plane[u64(x)] & 7)] = lower[u64(x)]
        padded[start + u64((plane[u64(x)] + 1) & 7)] = upper[u64(x)]
    for x in range(size):
        store(padded, 8 * (2 * size + x), load(padded, 8 * first, 8))
        store(padded, 8 * (first + width + x), load(padded, 8 * (first + width - 1), 8))
    slope, total = zero, zero + (1 << shift >> 1)  # The half makes the shift round to nearest.
    for x in range(-2 * size + 1, width):
        centre = 8 * (first + x - 1)
        middle = load(padded, centre, 8)
        slope += load(padded, centre + 8 * size, 8) + load(padded, centre - 8 * size, 8) - middle - middle
        total += slope
        store(out, 8 * max(x, 0), total >> shift)


@helper
def _bin_row(planes: np.ndarray, start: int, gap: int):  # type: ignore[no-untyped-def]
    left = join(load(planes, start, 8), load(planes, start + gap, 8))
    return join(left, join(load(planes, start + 2 * gap, 8), load(planes, start + 3 * gap, 8)))


@kernel
def describe_scale(
    image: np.ndarray, step: int, size: int, offset: int, window: np.ndarray, frames: np.ndarray, out: np.ndarray
) -> int:
    """Write the frames and descriptors of a blurred float32 image in [0, 1], and return how many there are."""
    height, width = image.shape
    # A gradient is under 2 and a triangle's taps sum to size², so each pass stays inside 31 bits.
    shift = int(np.ceil(np.log2(size * size)))
    unit = f32(2.0 ** (30 - shift))
    weights = load(window, 0, 128) * f32(2.0**shift / unit / size**2)
    least_mass = f32(CONTRAST_THRESHOLD * (3 * size + 1) ** 2)

    stride = 16 * ((width + 1) // 2)
    along_x, along_y = np.empty(width, np.float32), np.empty(width, np.float32)
    plane, lower, upper = np.empty(width, np.int32), np.empty(width, np.int32), np.empty(width, np.int32)
    padded = np.zeros(8 * (width + 4 * size), np.int32)
    n_rows, n_planes = 2 * size + 1, 3 * size + 1
    rows, planes = np.zeros((n_rows, stride), np.int32), np.empty((n_planes, stride), np.float32)
    slope, total = np.zeros(stride, np.int32), np.zeros(stride, np.int32)
    norms = np.empty(width, np.float32)

    count = 0
    for tick in range(height + 2 * size - 1):
        _gradients(image, min(max(tick - size, 0), height - 1), along_x, along_y)
        _orient(along_x, along_y, unit, plane, lower, upper)
        _filter_row(plane, lower, upper, size, shift, padded, rows[tick % n_rows])
        y = tick - 2 * size + 1
        newest, centre = tick % n_rows * stride, (tick + size + 1) % n_rows * stride
        oldest, target = (tick + 1) % n_rows * stride, y % n_planes * stride
        for i in range(0, stride, 16):
            middle = load(rows, centre + i, 16)
            rate = load(slope, i, 16) + load(rows, newest + i, 16) + load(rows, oldest + i, 16) - middle - middle
            value = load(total, i, 16) + rate
            store(slope, i, rate)
            store(total, i, value)
            store(planes, target + i, convert(value, np.float32))

        top = y - 3 * size
        if top < offset or (top - offset) % step:
            continue
        a, b = top % n_planes * stride, (top + size) % n_planes * stride
        c, gap = (top + 2 * size) % n_planes * stride, 8 * size
        # Two sweeps, so that the CPU overlaps neighbours' square roots instead of waiting on two in a row.
        for sweep in range(2):
            for left in range(offset, width - 3 * size, step):
                x = 8 * left
                upper_half = join(_bin_row(planes, a + x, gap), _bin_row(planes, b + x, gap))
                bins = join(upper_half, join(_bin_row(planes, c + x, gap), _bin_row(planes, target + x, gap))) * weights
                if sweep == 0:
                    norms[left] = np.sqrt(lane_sum(bins * bins)) if lane_sum(bins) >= least_mass else 0
                elif norms[left]:
                    bins = minimum(bins, f32(0.2) * norms[left])
                    bins *= f32(512) / np.sqrt(lane_sum(bins * bins))
                    store(out, 128 * count, convert(minimum(bins, 255), np.uint8))
                    frames[count, 0], frames[count, 1], frames[count, 2] = left + 1.5 * size, top + 1.5 * size, size
                    count += 1
    return count
