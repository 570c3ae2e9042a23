"""Growing one Gini tree on uint8 rows, with no sorting.

A node's rows stay in class order, and sixteen features are tried at once, one in each lane of a vector. For each
threshold the search needs every class's weight on the left. A large node reads it from a (class, value, feature)
histogram; a small one compares each row with every other, which is cheaper than walking 256 values. A tally packs
the bootstrap weight above the number of distinct rows, so that one addition counts both.
"""

import numpy as np

from rfbof.core.simd import convert, helper, kernel, load, minimum, prefetch, splat, store, where_less

LANES = 16
LOOKAHEAD = 24
# An entry is a row's number, weight and class in one integer.
WEIGHT_SHIFT, CLASS_SHIFT, ROW_MASK, WEIGHT_MASK = 32, 40, 2**32 - 1, 255
SMALL_WEIGHT = 2**15
SMALL_ROWS = 256
f32, i32, u64 = np.float32, np.int32, np.uint64


@helper
def _weight(entry: int) -> int:
    return (entry >> WEIGHT_SHIFT) & WEIGHT_MASK


@helper
def _add_class(sums, tally, shift, class_weight):  # type: ignore[no-untyped-def]
    left = convert(tally >> shift, np.float32)
    right = left - class_weight
    return sums[0] + tally, sums[1] + left * left, sums[2] + right * right


@helper
def _keep_better(best, sums, shift, threshold, weight, n_rows, min_leaf):  # type: ignore[no-untyped-def]
    """Minimising Gini impurity is maximising Σ L²/|L| + Σ R²/|R| over the classes' weights."""
    left = convert(sums[0] >> shift, np.float32)
    rows = convert(sums[0] & ((1 << shift) - 1), np.int32)
    score = sums[1] / left + sums[2] / (splat(weight, LANES) - left)
    score = where_less(minimum(rows, splat(i32(n_rows), LANES) - rows), min_leaf, 0, score)
    return where_less(best[0], score, score, best[0]), where_less(best[0], score, threshold, best[1])


@kernel
def _search_histogram(data, row_stride, columns, entries, ends, weights, weight, min_leaf, top, counts, running, shift):  # type: ignore[no-untyped-def]
    """`counts` is all zeros before and after. Values are at most `top`."""
    start = 0
    for slot, end in enumerate(ends):
        slab = counts[slot * 256 * LANES :]
        for i in range(start, end):
            if row_stride > 1:
                ahead = (entries[u64(min(i + LOOKAHEAD, len(entries) - 1))] & ROW_MASK) * row_stride
                prefetch(data, ahead)
                prefetch(data, ahead + row_stride // 2)
                prefetch(data, ahead + row_stride - 1)
            row = (entries[u64(i)] & ROW_MASK) * row_stride
            tally = _weight(entries[u64(i)]) << shift | 1
            for lane in range(len(columns)):
                slab[u64(data[u64(row + columns[lane])]) * u64(LANES) + u64(lane)] += tally
        start = end
    zero, none = splat(counts.dtype.type(0), LANES), splat(f32(0), LANES)
    running[: len(ends) * LANES] = 0
    best = none, splat(i32(0), LANES)
    for value in range(top + 1):
        sums = zero, none, none
        for slot in range(len(ends)):
            cell = (slot * 256 + value) * LANES
            left = load(running, slot * LANES, LANES) + load(counts, cell, LANES)
            store(running, slot * LANES, left)
            store(counts, cell, zero)
            sums = _add_class(sums, left, shift, weights[slot])
        best = _keep_better(best, sums, shift, value, weight, len(entries), min_leaf)
    return best


@kernel
def _search_pairs(data, row_stride, columns, entries, ends, weights, weight, min_leaf, values, tallies):  # type: ignore[no-untyped-def]
    for i, entry in enumerate(entries):
        row = (entry & ROW_MASK) * row_stride
        tallies[i] = _weight(entry) << 16 | 1
        store(values, i * LANES, splat(i32(0), LANES))
        for lane in range(len(columns)):
            values[u64(i * LANES + lane)] = data[u64(row + columns[lane])]
    zero, none = splat(i32(0), LANES), splat(f32(0), LANES)
    best = none, zero
    for i in range(len(entries)):
        threshold = load(values, i * LANES, LANES)
        sums, start = (zero, none, none), 0
        for slot, end in enumerate(ends):
            left = zero
            for j in range(start, end):
                left = where_less(threshold, load(values, j * LANES, LANES), left, left + tallies[u64(j)])
            sums, start = _add_class(sums, left, 16, weights[slot]), end
        best = _keep_better(best, sums, 16, threshold, weight, len(entries), min_leaf)
    return best


@helper
def _class_runs(entries: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> tuple[int, int]:
    """Find where each class that is present ends, and its weight. Return their number and the total weight."""
    present = start = total = 0
    while start < len(entries):
        label, end, beyond = entries[start] >> CLASS_SHIFT, start + 1, len(entries)
        while end < beyond:
            middle = (end + beyond) >> 1
            same = entries[u64(middle)] >> CLASS_SHIFT == label
            end, beyond = (middle + 1 if same else end), (beyond if same else middle)
        weight = 0
        for i in range(u64(start), u64(end)):
            weight += _weight(entries[i])
        ends[present], weights[present] = end, weight
        present, start, total = present + 1, end, total + weight
    return present, total


@helper
def _partition(
    data: np.ndarray, row_stride: int, column: int, threshold: int, entries: np.ndarray, spare: np.ndarray
) -> tuple[int, int, int]:
    """Move the left rows first, in order. Return their number, their highest value and the others' lowest."""
    n_left = n_right = below = 0
    above = 255
    for i in range(len(entries)):
        prefetch(data, (entries[u64(min(i + 2 * LOOKAHEAD, len(entries) - 1))] & ROW_MASK) * row_stride + column)
        entry = entries[u64(i)]
        value = int(np.int64(data[u64((entry & ROW_MASK) * row_stride + column)]))
        right = (threshold - value) >> 63
        entries[u64(n_left)] = spare[u64(n_right)] = entry
        n_left, n_right = n_left + 1 + right, n_right - right
        below, above = max(below, value & ~right), min(above, value | (255 & ~right))
    for i in range(u64(n_right)):
        entries[u64(n_left) + i] = spare[i]
    return n_left, below, above


@kernel
def bootstrap_entries(order: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pack the rows that were drawn. `order` lists all rows by class."""
    entries, count = np.empty(len(order) + 1, np.int64), 0
    for row in order:
        entries[count] = row | np.int64(weights[row]) << WEIGHT_SHIFT | np.int64(labels[row]) << CLASS_SHIFT
        count += weights[row] > 0
    return entries[:count]


@kernel
def grow_tree(
    data: np.ndarray,
    row_stride: int,
    columns: np.ndarray,
    top: int,
    entries: np.ndarray,
    n_classes: int,
    max_depth: int,
    min_leaf: int,
    n_tried: int,
    seed: int,
) -> np.ndarray:
    """Grow a tree on the values `data[row * row_stride + columns[feature]]`, shuffling `columns` and `entries`.

    Returns a row for each node: its left child (0 in a leaf; the right child follows the left), the column that it
    tests, the highest value that went left, the lowest that went right, its majority class, and that class's share
    of its weight in thousandths.
    """
    capacity = min(2 * (len(entries) // min_leaf) + 1, 2 << min(max_depth, 40))
    nodes, pending = np.empty((capacity, 6), np.int64), np.empty((min(max_depth, len(entries)) + 2, 4), np.int64)
    spare, ends, weights = np.empty_like(entries), np.empty(n_classes, np.int64), np.empty(n_classes, np.float32)
    counts, running = np.zeros(n_classes * 256 * LANES, np.int32), np.empty(n_classes * LANES, np.int32)
    wide_counts, wide_running = np.zeros(0, np.int64), np.empty(n_classes * LANES, np.int64)
    values, tallies = np.empty(SMALL_ROWS * LANES, np.int32), np.empty(SMALL_ROWS, np.int32)
    scores, thresholds = np.empty(LANES, np.float32), np.empty(LANES, np.int32)

    state = u64(seed)
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0, 0, len(entries), 0
    n_nodes = n_pending = 1
    while n_pending:
        n_pending -= 1
        node, start, stop = pending[n_pending, 0], pending[n_pending, 1], pending[n_pending, 2]
        depth, rows = pending[n_pending, 3], entries[start:stop]
        present, weight = _class_runs(rows, ends, weights)
        majority = 0
        for slot in range(1, present):
            majority = slot if weights[slot] > weights[majority] else majority
        nodes[node, :4], nodes[node, 4] = 0, rows[ends[majority] - 1] >> CLASS_SHIFT
        nodes[node, 5] = 1000 * weights[majority] / weight
        if present == 1 or depth == max_depth or len(rows) < 2 * min_leaf:
            continue

        best, column, threshold, tried = f32(0), 0, 0, 0
        # As in scikit-learn, more features are drawn while none of those tried can split the node.
        while tried < n_tried or (best == 0 and tried < len(columns)):
            group = columns[tried : min(tried + LANES, n_tried if tried < n_tried else len(columns))]
            for i in range(tried, tried + len(group)):
                state = state * u64(6364136223846793005) + u64(1442695040888963407)
                other = i + np.int64((state >> u64(32)) * u64(len(columns) - i) >> u64(32))
                columns[i], columns[other] = columns[other], columns[i]
            tried += len(group)
            search = data, row_stride, group, rows, ends[:present], weights, f32(weight), min_leaf
            if weight >= SMALL_WEIGHT:
                if not len(wide_counts):
                    wide_counts = np.zeros(len(counts), np.int64)
                found = _search_histogram(*search, top, wide_counts, wide_running, np.int64(32))
            elif len(rows) <= SMALL_ROWS and len(rows) * (len(rows) + 4 * present) < 4 * top * (present + 2):
                found = _search_pairs(*search, values, tallies)
            else:
                found = _search_histogram(*search, top, counts, running, np.int64(16))
            store(scores, 0, found[0])
            store(thresholds, 0, found[1])
            for lane in range(len(group)):
                if scores[lane] > best:
                    best, column, threshold = scores[lane], group[lane], thresholds[lane]
        if best == 0:
            continue

        n_left, nodes[node, 2], nodes[node, 3] = _partition(data, row_stride, column, threshold, rows, spare)
        nodes[node, 0], nodes[node, 1] = n_nodes, column
        for child, first, last in ((n_nodes + 1, start + n_left, stop), (n_nodes, start, start + n_left)):
            pending[n_pending, 0], pending[n_pending, 1] = child, first
            pending[n_pending, 2], pending[n_pending, 3] = last, depth + 1
            n_pending += 1
        n_nodes += 2
    return nodes[:n_nodes].copy()
