"""Cross-validate two models on any data file, with scikit-learn's own tools.

python examples/evaluate_file.py DATA
"""

import sys

from sklearn.model_selection import KFold, cross_val_score

import cmiml_numba as cm

data = cm.read_dataset(sys.argv[1])
folds = KFold(3, shuffle=True, random_state=0)
for model in (cm.CMIML(), cm.baselines.PooledFeatures()):
    scores = cross_val_score(model, data.bags, data.labels, cv=folds)
    print(f"{type(model).__name__}: average precision {scores.mean():.3f}")
