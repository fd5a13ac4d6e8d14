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
from cmiml_numba.evaluation.finding import FINDING_METRICS
from cmiml_numba.evaluation.localization import LOCALIZATION_METRICS
from cmiml_numba.evaluation.vocabulary import VOCABULARY_METRICS

PAPER_NOTE = (
    "“paper” is the paper's settings: T = 4, α = 1, soft loss, all of U, no least shares, 100 neighbours, "
    "linear."
)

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
    "alignment": InstanceExperiment(
        "Which tag does each instance have?",
        f"Each method labels the bags that it learned from, given their tags alone. {PAPER_NOTE}",
        methods.method_trials,
        n_illustrated=2,  # TagAligner, and the paper's method
    ),
    "finding": FindingExperiment(
        "Which instances carry each tag?",
        "Each method learns from the training bags' tags alone, may answer “none”, and ranks the test bags "
        "and their instances given no tags. Average precision is the mean over the tags. The ceiling READS "
        "THE TRUE INSTANCE LABELS of the training bags, and is no usable method.",
        metrics=FINDING_METRICS,
        plotted=FINDING_METRICS[0],
        varied=("case",),
        uses_fixed_split=True,
    ),
    "localization": LocalizationExperiment(
        "Where is each tag in a photo?",
        "Each method learns from the training photos' tags alone. “Tagger-regions” is Tagger on 32 regions "
        "with DINOv2's features. “Tagging ap” is the mean over the tags of their average precision.",
        metrics=LOCALIZATION_METRICS,
        uses_fixed_split=True,
    ),
    "vocabulary": VocabularyExperiment(
        "A large vocabulary",
        "F1 is the harmonic mean of the words' mean precision and mean recall: when each photo gets its five "
        "best words; by “predict”, of whose words “share right” are right; and by thresholds that are "
        "cross-validated on the training photos. Mean average precision is by word, and average precision by "
        "photo. “New tags” is the former over all the photos, for the words on 20 to 200 of them, from their "
        "names and three examples each. Nobody knows whether the pretrained networks saw these photos.",
        metrics=VOCABULARY_METRICS,
        plotted="mean_average_precision",
        uses_fixed_split=True,
    ),
}
