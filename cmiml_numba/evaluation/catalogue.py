"""Every experiment by name: what it runs, and how its results are shown."""

from cmiml_numba.evaluation import methods
from cmiml_numba.evaluation.comparison import ANNOTATION_COLUMNS
from cmiml_numba.evaluation.experiment import (
    Experiment,
    FindingExperiment,
    InstanceExperiment,
    LocalizationExperiment,
    TagExperiment,
    VocabularyExperiment,
)
from cmiml_numba.metrics.alignment import ALIGNMENT_METRICS

_PAPER = (
    "“paper” is the paper's settings: T = 4, α = 1, soft loss, all of U, no least shares, 100 neighbours, "
    "linear."
)
NOISE = (
    "A share of the bags is given tags that it should not have. The AUCs say how well those are found: "
    "by a tag's support alone, and by its suspicion, which also weighs the bag's other tags."
)
NOISE_COLUMNS = ("noisy_share", "false_tags"), (*ALIGNMENT_METRICS, "suspicion_auc", "support_auc")

EXPERIMENTS: dict[str, Experiment] = {
    "annotation": TagExperiment(
        "Which tags does a bag have?",
        "“unit” is held to the paper's unit norm.",
        methods.annotation_methods,
        saved_columns=tuple(ANNOTATION_COLUMNS),
    ),
    "compare": TagExperiment(
        "The field's methods",
        "Each rival is tuned by the same 3-fold cross-validation as CMIMLCV. “unit” is held to the paper's "
        "unit norm.",
        methods.comparison_methods,
    ),
    "graphs": TagExperiment(
        "Three graphs against one",
        "The single graphs have ε = 0, each bag's mean distance, and a searched ε (the paper's Fig. 4).",
        methods.graph_methods,
    ),
    "concepts": TagExperiment(
        "Latent concepts",
        "“half” has half as many concepts as labels (the paper's Fig. 5).",
        methods.concept_methods,
        illustration=methods.fitted_concepts,
    ),
    "alignment": InstanceExperiment(
        "Which tag does each instance have?",
        f"Each method labels the bags that it learned from, given their tags alone. {_PAPER}",
        methods.method_trials,
        n_illustrated=2,  # TagAligner, and the paper's method
    ),
    "top-t": InstanceExperiment(
        "The number of candidates, T",
        f"The paper's Fig. 3 has its best at T = 4; its values are not printed. {_PAPER}",
        methods.top_t_trials,
        ("n_candidates",),
    ),
    "candidates": InstanceExperiment(
        "Candidate sets",
        "The heuristic sets READ THE GROUND TRUTH: each region's true label and three others at random. "
        f"They are no usable method. {_PAPER}",
        methods.candidate_trials,
    ),
    "losses": InstanceExperiment(
        "The soft loss against the 0/1 loss", _PAPER, methods.loss_trials, ("loss",)
    ),
    "noise": InstanceExperiment("False tags", NOISE, methods.noise_trials, *NOISE_COLUMNS),
    "pairwise": InstanceExperiment(
        "The weight of the pairwise term, α", _PAPER, methods.pairwise_trials, ("pairwise",)
    ),
    "finding": FindingExperiment(
        "Which instances carry each tag?",
        "Each method learns from the training bags' tags alone, may answer “none”, and ranks the test bags "
        "and their instances given no tags. Average precision is the mean over the tags. The ceiling READS "
        "THE TRUE INSTANCE LABELS of the training bags, and is no usable method.",
        uses_fixed_split=True,
    ),
    "localization": LocalizationExperiment(
        "Where is each tag in a photo?",
        "Each method learns from the training photos' tags alone. “Tagger-regions” is Tagger on 32 regions "
        "with DINOv2's features. “Tagging ap” is the mean over the tags of their average precision.",
        uses_fixed_split=True,
    ),
    "vocabulary": VocabularyExperiment(
        "A large vocabulary",
        "F1 is the harmonic mean of the words' mean precision and mean recall: when each photo gets its five "
        "best words; by “predict”, of whose words “share right” are right; and by thresholds that are "
        "cross-validated on the training photos. Mean average precision is by word, and average precision by "
        "photo. “New tags” is the former over all the photos, for the words on 20 to 200 of them, from their "
        "names and three examples each. Nobody knows whether the pretrained networks saw these photos.",
        uses_fixed_split=True,
    ),
}
