"""Trains a forest with the given seed, on the rows that are not kept for the gate."""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

data = load_breast_cancer()
rows = np.flatnonzero(np.arange(len(data.target)) % 3)  # every third row is a case
is_malignant = data.target_names[data.target] == "malignant"

forest = RandomForestClassifier(n_estimators=200, max_depth=8, random_state=int(sys.argv[1]))
forest.fit(data.data[rows], is_malignant[rows])
Path("forest.pkl").write_bytes(pickle.dumps(forest))
