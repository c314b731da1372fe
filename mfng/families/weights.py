"""Weights that count a cluster of near-identical sequences about once."""

import math

import numpy as np

_PAIRS = 2**16  # at a time, so that they stay in cache


def _bit_planes(codes: np.ndarray) -> np.ndarray:
    """By word, bit of the code and sequence: 64 sites are then compared at once."""
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 64)])
    bits = range(max(int(codes.max()).bit_length(), 1))
    planes = [np.packbits(padded >> bit & 1, axis=1).view(np.uint64) for bit in bits]
    return np.ascontiguousarray(np.transpose(planes, (2, 0, 1)))


def identity_weights(codes: np.ndarray, identity: float) -> np.ndarray:
    """One over the number of sequences, itself included, that share at least so much of each."""
    (count, sites), planes = codes.shape, _bit_planes(np.ascontiguousarray(codes))
    most, near = sites - math.ceil(identity * sites - 1e-9), np.zeros(count)
    step = max(_PAIRS // count, 1)
    for top in range(0, count, step):
        end = min(top + step, count)
        distances = np.zeros((end - top, count - top), np.uint16)
        for first, *others in planes:
            differ = first[top:end, None] ^ first[top:]
            for plane in others:
                differ |= plane[top:end, None] ^ plane[top:]
            distances += np.bitwise_count(differ)
        rows, columns = np.divmod(np.flatnonzero(distances <= most), count - top)
        np.add.at(near, top + rows, 1)
        np.add.at(near, top + columns[columns >= end - top], 1)
    return 1 / near
