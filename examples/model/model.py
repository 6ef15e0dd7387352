"""The chance that each tumour is malignant, from its 30 measurements."""

import pickle
from pathlib import Path

FOREST = pickle.loads(Path("forest.pkl").read_bytes())


def predict(rows):
    # A forest can be wholly sure and wrong, and one such case would swamp the log loss.
    return FOREST.predict_proba(rows)[:, 1].clip(0.01, 0.99).round(4)
