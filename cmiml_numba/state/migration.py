"""From what earlier releases stored, in a model file or in a pickle, to today's parameters and fields.

Records are written as dicts by stored name, so nothing here imports a model. The numbers are release 0.1.0's
constants: its models must keep their answers, whatever today's defaults are.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

State = dict[str, Any]


def current_parameters(name: str, parameters: Mapping[str, Any]) -> State:
    """Without Tagger's graphs and the folds that served them. A fit that has graphs still answers by them."""
    current = dict(parameters)
    if name == "Tagger":
        current.pop("cv", None)
        parts = current.get("parts", ())
        if "graphs" in parts:
            others = () if isinstance(parts, str) else tuple(part for part in parts if part != "graphs")
            current["parts"] = others if len(others) == 1 else ("instances", "pooled", "embedding")
    return current


def migrated(name: str, parameters: Mapping[str, Any], attributes: Mapping[str, Any]) -> State:
    """The attributes of an estimator of class ``name``, with the outdated ones replaced by today's fields.

    The estimators within it must have been migrated already. A missing attribute is a ValueError.
    """
    state = dict(attributes)
    # Every fit of that release set one of these two.
    if name in _MIGRATIONS and state.keys() & {"n_features_in_", "features_"}:
        try:
            _MIGRATIONS[name](parameters, state)
        except KeyError as error:
            raise ValueError(f"{name} lacks its field {error.args[0]}") from error
    return state


def _taken(state: State, names: str) -> State:
    """Remove these attributes, and return them without their trailing underscores."""
    return {name: state.pop(f"{name}_") for name in names.split()}


def _scaled(state: State, names: str) -> State:
    return {"scaling": state.pop("scaler_").scaling_, **_taken(state, names)}


def _landmarks(state: State) -> State | None:
    old = state.pop("landmarks_")
    return old and {
        "gamma": old.gamma,
        "manhattan": old.manhattan,
        "centre": old.centre_,
        "landmarks": old.landmarks_,
        "whitening": old.whitening_,
    }


def _instance_scaler(parameters: Mapping[str, Any], state: State) -> None:
    is_standard = parameters["scaling"] == "standard"
    statistics = _taken(state, "mean factor") if is_standard else {"mean": None, "factor": None}
    for stale in ("mean_", "factor_"):
        state.pop(stale, None)
    state["scaling_"] = {"kind": parameters["scaling"], **statistics}


def _photo_regions(parameters: Mapping[str, Any], state: State) -> None:
    features = state.pop("features_")
    segmentation, n_regions = ("patches", 32) if features == "dinov2" else ("ncut", 10)
    words = {"sift": ["sift_word"], "words": ["sift_word", "colour_word"]}.get(features, [])
    state["recipe_"] = {
        "features": features,
        "segmentation": segmentation if parameters["segmentation"] == "auto" else parameters["segmentation"],
        "n_regions": n_regions if parameters["n_regions"] == "auto" else parameters["n_regions"],
        "max_side": parameters["max_side"],
        "backbone": os.fspath(parameters["backbone"] or ""),
        "codebooks": {name: state.pop(f"{name}_codebook_") for name in words},
        "n_patch_features": state.pop("n_patch_features_") if features == "dinov2" else None,
        "backbone_version": None,
        "backbone_dtype": "float32",
        "own_statistics": False,
    }
    # A second fit with other features left the first one's attributes behind.
    for stale in ("sift_word_codebook_", "colour_word_codebook_", "n_patch_features_"):
        state.pop(stale, None)


def _cmiml(parameters: Mapping[str, Any], state: State) -> None:
    old = state.pop("kernels_")
    kernels = {
        "scaling": old.scaler.scaling_,
        "gamma": old.gamma,
        "epsilons": old.epsilons,
        "normalize": old.normalize,
        "bags": old.bags_,
        "norms": old.norms_,
    }
    _taken(state, "scaling gamma epsilons")
    state["predictor_"] = {"kernels": kernels, **_taken(state, "graph_weights concepts label_weights")}


def _tag_aligner(parameters: Mapping[str, Any], state: State) -> None:
    sharing = {
        "share": parameters["share"],
        "cohesion": parameters["cohesion"],
        "doubt_tags": bool(parameters["doubt_tags"]),
        "none_odds": 0.2,
        "share_beside_none": 0.875,
        "most_boost": 1e3,
        "n_boosting_rounds": 15,
        "n_smoothing_rounds": 3,
        "neighbour_narrowing": 2.0,
        "largest_smoothed_bag": 256,
        "least_trust": 1e-9,
    }
    judge = {"weights": state.pop("evidence_weights_"), **_taken(state, "biases careless false_rate")}
    del state["left_out_evidence_"]
    aligner = _scaled(state, "weights sharpness") | {
        "landmarks": _landmarks(state),
        "judge": judge,
        "sharing": sharing,
    }
    n_labels = len(state["label_names_"])
    # The fraction of a bag that a tag covers would follow from the bags' sizes, which were not kept.
    state["shares_"] = np.full(n_labels, np.nan)
    state["predictor_"] = {
        "aligner": aligner,
        "finder": None,
        "accounts": ["shared"] * n_labels,
        "base_logits": np.zeros(n_labels),
        "may_overlap": False,
    }


def _pooled_ridge(parameters: Mapping[str, Any], state: State) -> None:
    state["predictor_"] = _scaled(state, "weights") | {"landmarks": _landmarks(state)}


def _tagger(parameters: Mapping[str, Any], state: State) -> None:
    first = {
        "weights": state.pop("first_mix_", None),
        "own_weights": None,
        "biases": state.pop("first_biases_", None),
    }
    state["audit_"] = None
    state["mixing_"] = {
        "parts": state.pop("parts_"),
        "largest_bag": None,
        "first": None if state["context_"] is None else first,
        "final": {"weights": state.pop("mix_"), "own_weights": None, "biases": state.pop("biases_")},
    }


def _vsc_aligner(parameters: Mapping[str, Any], state: State) -> None:
    landmarks = _landmarks(state)
    state["predictor_"] = _scaled(state, "weights sigma") | {
        "landmarks": landmarks,
        "centre": state.pop("centre_", None) if landmarks else state.pop("centre_"),
        "pairwise": float(parameters["pairwise"]),
    }


def _rank_loss_sim(parameters: Mapping[str, Any], state: State) -> None:
    extra = {"landmarks": _landmarks(state), "aggregation": parameters["aggregation"]}
    state["predictor_"] = _scaled(state, "weights biases threshold") | extra


def _pooled_features(parameters: Mapping[str, Any], state: State) -> None:
    is_forest = parameters["estimator"] is None
    state["predictor_"] = _taken(state, "estimators origin frequencies") | {"is_forest": is_forest}


def _gathering(attributes: str, settings: str = "", scaled: bool = True) -> Callable[..., None]:
    """The migration of a method whose predictor is just these attributes and parameters."""

    def migrate(parameters: Mapping[str, Any], state: State) -> None:
        fields = (_scaled if scaled else _taken)(state, attributes)
        state["predictor_"] = fields | {name: parameters[name] for name in settings.split()}

    return migrate


def _random_tag(parameters: Mapping[str, Any], state: State) -> None:
    state["predictor_"] = {"n_labels": len(state["label_names_"]), "random_state": parameters["random_state"]}


_MIGRATIONS: dict[str, Callable[[Mapping[str, Any], State], None]] = {
    "CMIML": _cmiml,
    "InstanceScaler": _instance_scaler,
    "KISAR": _gathering("gamma centre prototypes weights biases"),
    "KNNAligner": _gathering("instances tags", "n_neighbors"),
    "LabelFrequency": _gathering("frequencies", scaled=False),
    "MIMLBoost": _gathering("landmarks gamma coefficients steps"),
    "MIMLSVM": _gathering("medoids centre gamma support_vectors coefficients biases", "distance"),
    "MIMLfast": _gathering("centre factor weights"),
    "MIMLkNN": _gathering("bags labels n_neighbors citing_radii weights", "distance"),
    "PhotoRegions": _photo_regions,
    "PooledFeatures": _pooled_features,
    "PooledRidge": _pooled_ridge,
    "RandomTag": _random_tag,
    "RankLossSIM": _rank_loss_sim,
    "TagAligner": _tag_aligner,
    "Tagger": _tagger,
    "VSCAligner": _vsc_aligner,
}
