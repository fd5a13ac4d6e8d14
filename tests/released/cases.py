"""The fits whose answers are recorded."""

from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cmiml_numba as cm
import data_loaders
from cmiml_numba.data.scaling import InstanceScaler

FIXTURES = Path(__file__).parent.parent / "fixtures"
rivals = cm.baselines

MODELS = {
    "Tagger": cm.Tagger(),
    "Tagger-none": cm.Tagger(allow_none=True, scaling="standard"),
    "Tagger-instances": cm.Tagger(parts="instances", label_context=False),
    "TagAligner": cm.TagAligner(),
    "TagAligner-none": cm.TagAligner(allow_none=True, n_landmarks=60),
    "TagAligner-set": cm.TagAligner(share=0.5, cohesion=1.0, doubt_tags=False, ridge=0.3, n_landmarks=40),
    "CMIML": cm.CMIML(),
    "CMIML-landmarks": cm.CMIML(4, n_landmarks=15, normalize=False),
    "CMIMLCV": cm.CMIMLCV(scaling=("unit", "standard"), widths=(3, 1), epsilon_shares=0.75),
    "VSCAligner": cm.VSCAligner(n_landmarks=50),
    "VSCAligner-paper": cm.VSCAligner(4, 1.0, loss="soft", n_landmarks=0),
    "KISAR": rivals.KISAR(n_prototypes=30),
    "KNNAligner": rivals.KNNAligner(7),
    "LabelFrequency": rivals.LabelFrequency(),
    "MIMLBoost": rivals.MIMLBoost(8, n_landmarks=30),
    "MIMLSVM": rivals.MIMLSVM(distance="maximal"),
    "MIMLfast": rivals.MIMLfast(2, n_components=10, n_epochs=4),
    "MIMLkNN": rivals.MIMLkNN(),
    "PooledFeatures": rivals.PooledFeatures(),
    "PooledFeatures-linear": rivals.PooledFeatures(LogisticRegression(solver="newton-cholesky")),
    "RandomTag": rivals.RandomTag(random_state=3),
    "RankLossSIM": rivals.RankLossSIM(),
    "RankLossSIM-landmarks": rivals.RankLossSIM(aggregation="max", n_landmarks=30),
    "Tuned": rivals.Tuned(rivals.MIMLkNN(), {"n_citers": (2, 5)}),
    "Pipeline": make_pipeline(InstanceScaler("standard"), cm.CMIML(0, scaling="none")),
    "Photo-histograms": make_pipeline(cm.PhotoRegions("histograms", segmentation="grid"), cm.CMIML(0)),
    "Photo-words": make_pipeline(cm.PhotoRegions(n_regions=4, max_side=24), rivals.KNNAligner(5)),
}

# Later methods, whose fresh fits are recorded too.
NEWER_MODELS = {"TagFinder": cm.TagFinder(), "AutoTagger": cm.AutoTagger()}

_ALIGNER = (
    "instance_labels_ instance_probabilities_ support_ suspicion_ ridge_ sharpness_ careless_ false_rate_"
)
_CMIML = "concepts_ label_weights_ graph_weights_ objective_history_ gamma_ sparsity_ ridge_ n_concepts_"
NUMERIC_ATTRIBUTES = {
    "Tagger": "mix_ biases_ instance_labels_ aligner_.support_",
    "TagAligner": _ALIGNER,
    "CMIML": _CMIML,
    "CMIMLCV": "best_score_ best_estimator_.graph_weights_",
    "VSCAligner": "instance_labels_ confidence_ candidates_ cooccurrence_ weights_ objective_history_",
    "Tuned": "best_score_",
}


def inputs(name):
    """Training bags or photos and their tags, and new ones and theirs. Some tags are false, some absent."""
    rng = np.random.default_rng(0)
    if name.startswith("Photo"):
        tags = np.eye(3, dtype=int)[np.arange(15) % 3]
        data = [(150 * row + 100 * rng.random((24, 32, 3))).astype(np.uint8) for row in tags]
        return data[:12], pd.DataFrame(tags[:12], columns=["red", "green", "blue"]), data[12:], tags[12:]
    digits = data_loaders.load("digits")
    # Every third pixel keeps the stored models small, and the noise leaves no ties for rounding to break.
    data = [bag[:, 1::3] + rng.random((len(bag), 21)) for bag in digits.bags[:52]]
    tags = (digits.label_frame.iloc[:52] | (rng.random((52, 10)) < 0.03)).astype(int)
    tags.iloc[[5, 45]] = 0
    return data[:40], tags.iloc[:40], data[40:], tags.iloc[40:]


def answers(name, model):
    """All that a fitted model says of new bags and of its training bags, as arrays by name."""
    _, _, new, tags = inputs(name)
    found = {}
    for method in ("decision_function", "predict_proba", "instance_scores"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(new)
    for method in ("predict_instances", "predict_instance_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(new)
            found[f"{method} given tags"] = getattr(model, method)(new, tags)
    if hasattr(model, "audit"):
        audit = model.audit().sort_values(["bag_id", "label"])
        for column in ("bag_id", "label", "given", "support", "suspicion"):
            found[f"audit {column}"] = audit[column].to_numpy(dtype=float)
    for attribute in NUMERIC_ATTRIBUTES.get(type(model).__name__, "").split():
        found[attribute] = np.asarray(attrgetter(attribute)(model), dtype=float)
    return {f"{name}: {key}": value for key, value in found.items()}
