"""The fuzzy hypernetwork. It keeps the edge-row matrix, and computes only new edges' similarities."""

from __future__ import annotations

import math
from itertools import count

import numpy as np

from kb.engine.table import Array


def fit_predict(train: Array, labels: Array, is_category: Array, test: Array) -> Array:
    network = _DenseNetwork(train, labels, is_category)
    network.find_regions(network.best_threshold())
    threshold = network.best_threshold()
    network.find_regions(threshold)
    return network.decide(network.similarity(network.evolve(threshold), test), threshold)


class _DenseNetwork:
    def __init__(self, train: Array, labels: Array, is_category: Array) -> None:
        self.train, self.labels, self.is_category = train, labels, is_category
        self.random = np.random.default_rng(0)
        self.sigmas = np.where(is_category, 0.01, np.nanstd(train, axis=0, ddof=1))
        self.parents = np.repeat(np.argsort(labels, kind="stable"), 5)
        self.classes = labels[self.parents]
        self.present, self.starts = np.unique(self.classes, return_index=True)
        self.between = self.similarity(train, train)
        self.whole_table = self.importance(np.arange(len(train)))
        self.boundary, self.importances = np.zeros(len(train), bool), np.zeros(train.shape)

    def similarity(self, edges: Array, rows: Array) -> Array:
        total = np.zeros((len(edges), len(rows)))
        for centres, values, sigma in zip(edges.T, rows.T.copy(), self.sigmas, strict=True):
            alike = np.exp((centres[:, None] - values) ** 2 * (-0.5 / sigma**2))
            total += np.nan_to_num(alike) if np.isnan(centres).any() or np.isnan(values).any() else alike
        return np.asarray(total / np.maximum((~np.isnan(edges)).sum(axis=1), 1)[:, None]).round(9)

    def importance(self, rows: Array) -> Array:
        values, labels, apart = self.train[rows].T, self.labels[rows], np.zeros(len(self.sigmas))
        for label in np.unique(labels):
            own = values[:, labels == label]
            gaps = np.abs(own[:, :, None] - values[:, None, labels != label])
            nearest = np.fmin.reduce(gaps, axis=2, initial=np.inf) / self.sigmas[:, None]
            apart += ((1 - np.exp(-0.5 * nearest**2)) * ~np.isnan(own)).sum(axis=1)
        return (apart / len(rows)).round(9)

    def find_regions(self, threshold: float) -> None:
        near, same = self.between >= threshold, self.labels[:, None] == self.labels
        np.fill_diagonal(near, False)
        self.boundary = (near & same).any(axis=1) & (near & ~same).any(axis=1)
        for row in np.flatnonzero(self.boundary):
            self.importances[row] = self.importance(np.append(np.flatnonzero(near[row]), row))

    def breed(self, parents: Array) -> Array:
        edges, preferred = self.train[parents], self.boundary[parents, None]
        keys = (
            self.random.random(edges.shape),
            self.whole_table * preferred,
            self.importances[parents] * preferred,
        )
        drawn = np.empty(edges.shape)
        pools = np.where(self.boundary[parents], self.labels[parents], -1)
        for pool in np.unique(pools):
            rows, chosen = self.train[(self.labels == pool) | (pool < 0)], pools == pool
            low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
            drawn[chosen] = low + (high - low) * self.random.random((chosen.sum(), len(low)))
            for attribute in np.flatnonzero(self.is_category):
                drawn[chosen, attribute] = self.random.choice(np.unique(rows[:, attribute]), chosen.sum())
        ranks = np.lexsort(keys).argsort(axis=1)
        return np.where(ranks < edges.shape[1] - math.ceil(round(0.7 * edges.shape[1], 9)), drawn, edges)

    def best_threshold(self) -> float:
        similarity = self.similarity(self.breed(self.parents), self.train)
        similarity[np.arange(len(self.parents)), self.parents] = -0.01
        rows, keys = len(self.train), []
        for own in np.split(similarity, self.starts[1:]):
            cells = (own * 100 + (1 + 1e-8)).astype(np.intp) * rows + np.arange(rows)
            levels = np.bincount(cells.ravel(), minlength=102 * rows).reshape(102, rows)
            keys.append(2 * levels[:0:-1].cumsum(axis=0)[::-1] + own.max(axis=0))
        return int((self.present[np.argmax(keys, axis=0)] == self.labels).sum(axis=1).argmax()) / 100

    def decide(self, similarity: Array, threshold: float) -> Array:
        by_class = np.split(similarity, self.starts[1:])
        keys = [2 * (own >= threshold).sum(axis=0) + own.max(axis=0) for own in by_class]
        return np.asarray(self.present[np.argmax(keys, axis=0)])

    def evolve(self, threshold: float) -> Array:
        edges, new = self.breed(self.parents), np.arange(len(self.parents))
        similarity = np.empty((len(edges), len(self.train)))
        best, most_right, best_round = edges, -1, 0
        for this_round in count():
            similarity[new] = fresh = self.similarity(edges[new], self.train)
            right = np.sum(self.decide(similarity, threshold) == self.labels)
            if right > most_right:
                best, most_right, best_round = edges.copy(), int(right), this_round
            same, matches = self.classes[new, None] == self.labels, fresh >= threshold
            clashes = ((fresh >= (1 + threshold) / 2) & ~same).any(axis=1)
            new = new[clashes | (2 * (matches & same).sum(axis=1) <= matches.sum(axis=1))]
            if not len(new) or this_round >= max(100, best_round + 10):
                break
            sizes = np.bincount(self.classes)[self.classes[new]]
            firsts = np.searchsorted(self.classes, self.classes[new])
            edges[new] = self.breed(self.parents[firsts + self.random.integers(sizes)])
        return best
