"""How well a run over KDD99 agrees with its labels."""

import numpy as np

from anabranch import SubspaceStream
from anabranch.stream.scores import LabelScores

ROOT_ESCALATIONS = ["buffer_overflow.", "loadmodule.", "perl.", "rootkit."]
GROUP = 1_000


def groups_of(values, size=GROUP):
    return [values[start : start + size] for start in range(0, len(values), size)]


def label_scores(names, labels) -> dict:
    scores = LabelScores()
    for truth, found in zip(
        groups_of(np.unique(names, return_inverse=True)[1]), groups_of(labels), strict=True
    ):
        scores.add(truth, found)
    return scores.summary()


def quality(values, names, **settings) -> dict:
    """A window change is right when it is confirmed within 2 groups of a change of the groups' main label."""
    stream = SubspaceStream(**settings)
    results = [stream.update(group) for group in groups_of(values)]
    labels = np.concatenate([result.labels for result in results])
    scores = np.concatenate([result.outlier_scores for result in results])
    main = [np.bincount(group).argmax() for group in groups_of(np.unique(names, return_inverse=True)[1])]
    changes = np.flatnonzero(np.diff(main)) + 1
    opened = np.flatnonzero(np.diff([result.window for result in results])) + 1
    near = np.abs(changes[:, None] - opened) <= 2
    top = np.argsort(-scores, kind="stable")[: min(1_700, (labels == -1).sum())]
    return label_scores(names, labels) | {
        "recall": near.any(axis=1).mean(),
        "precision": near.any(axis=0).sum() / max(len(opened), 1),
        "window_changes": len(opened),
        "outliers": int((labels == -1).sum()),
        "root_escalations": int(np.isin(names[top], ROOT_ESCALATIONS).sum()),
        "ids": int(labels.max()) + 1,
    }
