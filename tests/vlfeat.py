"""The real VLFeat through ctypes: the oracle for dense SIFT, and its peer in the benchmarks."""

import ctypes as c
import math

import cv2
import numpy as np


class DsiftFilter(c.Structure):
    """The start of VlDsiftFilter, from vl/dsift.h. Its accessors are inline functions, so fields are set directly."""

    _fields_ = (
        ("size_and_steps", c.c_int * 4),
        ("bounds", c.c_int * 4),
        ("geometry", c.c_int * 5),
        ("use_flat_window", c.c_int),
        ("window_size", c.c_double),
        ("count", c.c_int),
        ("length", c.c_int),
        ("keypoints", c.POINTER(c.c_double)),
        ("values", c.POINTER(c.c_float)),
    )


class VLFeat:
    def __init__(self):
        self.library = c.CDLL("libvl.so.1")
        self.library.vl_dsift_new_basic.restype = c.POINTER(DsiftFilter)

    def dense_sift(self, image, step=3, sizes=(4, 6, 8, 10), least_contrast=0.005):
        """Rows of (x, y, size, contrast), and the descriptors."""
        grey, keypoints, descriptors = np.float32(image) / 255, [np.empty((0, 4))], [np.empty((0, 128), np.uint8)]
        for size in sizes:
            window = (1 + 2 * math.ceil(4 * size / 6),) * 2
            blurred = cv2.GaussianBlur(grey, window, size / 6, borderType=cv2.BORDER_REPLICATE)
            pointer = self.library.vl_dsift_new_basic(*image.shape[::-1], step, size)
            state = pointer[0]
            state.bounds[:2] = [3 * (max(sizes) - size) // 2] * 2
            state.use_flat_window, state.window_size = True, 1.5
            self.library.vl_dsift_process(pointer, c.c_void_p(blurred.ctypes.data))
            if state.count:
                found = np.ctypeslib.as_array(state.keypoints, (state.count, 4))
                values = np.ctypeslib.as_array(state.values, (state.count, 128))
                found[:, 2], kept = size, found[:, 3] >= least_contrast
                np.minimum(np.multiply(values, 512, out=values), 255, out=values)
                keypoints.append(found[kept])
                descriptors.append(values.astype(np.uint8)[kept])
            self.library.vl_dsift_delete(pointer)
        return np.concatenate(keypoints), np.concatenate(descriptors)
