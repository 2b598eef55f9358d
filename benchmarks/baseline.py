"""The best plain script: the whole cube in float32, in place, through BLAS, to the same map."""

import numpy as np
from scipy.ndimage import uniform_filter

from bandwise.models.classifier import planes
from bandwise.models.tissue import GLASS_OD, OPAQUE_OD


class WholeCube:
    """For two classes and a linear classifier. Like the kernel, it folds white in beforehand."""

    def __init__(self, model, dark, white, saturation=4095):
        stage, self.pooling = model.stages[-1], model.pooling
        self.stage, self.dark, self.saturation = stage, dark, saturation
        # The natural logarithm is NumPy's fastest.
        self.weights = (planes(stage.weights, self.pooling) / -np.log(10)).astype(np.float32)
        first = np.insert(stage.first, -1, 0, axis=1)
        layers = np.vstack([stage.whitening, first]).astype(np.float32)
        self.layers, self.bias = np.ascontiguousarray(layers[:, :-1]), layers[:, -1:]
        self.offset = np.zeros((len(self.weights), dark.size), np.float32)
        for weights, frame in zip(self.weights.T, white, strict=True):
            self.offset -= np.outer(weights, np.log(frame - dark))
        self.cube = np.empty(white.shape, np.float32)
        self.brightest = np.zeros(dark.shape, np.uint16)
        self.planes = np.empty(self.offset.shape, np.float32)
        self.scores = np.empty((len(layers), dark.size), np.float32)

    def push(self, band, frame):
        np.subtract(frame, self.dark, out=self.cube[band])
        np.maximum(self.brightest, frame, out=self.brightest)

    @np.errstate(all="ignore")
    def map(self):
        shape, window = self.dark.shape, self.pooling.window_px
        np.log(self.cube, out=self.cube)
        np.matmul(self.weights, self.cube.reshape(len(self.cube), -1), out=self.planes)
        self.planes += self.offset
        np.matmul(self.layers, self.planes, out=self.scores)
        self.scores += self.bias
        distance = np.einsum("ij,ij->j", self.scores[:-1], self.scores[:-1]).reshape(shape)
        density, score = self.planes[-1].reshape(shape), self.scores[-1].reshape(shape)

        valid = np.isfinite(distance) & (self.brightest < self.saturation) & (density < OPAQUE_OD)
        stained = valid & (density > GLASS_OD)
        tissue = stained & (distance <= 1)
        sums = [tissue, stained & ~tissue, np.where(tissue, density, 0), np.where(tissue, score, 0)]
        count, strangers, density, score = (
            uniform_filter(plane, window, np.float32, mode="constant") for plane in sums
        )
        half = 0.5 / window**2
        tissue &= (count > self.pooling.least_pixels / window**2 - half) & (
            strangers < count + half
        )
        tissue &= density <= np.float32(self.stage.densest_od) * count
        second = np.where(tissue, 1 / (1 + np.exp(-score / count)), np.float32(0.5))
        self.brightest[:] = 0
        return np.stack([1 - second, second]), np.where(tissue, second > 0.5, np.int8(-1))
