"""TagFinder against attention pooling (Ilse, Tomczak and Welling, 2018). Needs ``pip install torchmil``.

The rival is torchmil's gated ABMIL, one head a tag, on a shared hidden layer. Its learning rate, weight decay
and epochs are chosen by the log loss on a fifth of the training bags, and it is then trained on all of them.
It has several ways to score an instance, and is credited with the one that is best on the TEST instances.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from slides import N_TEST, write_slides
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence
from torchmil.models import ABMIL

# The experiments are modules of the checkout, and are not installed.
sys.path.append(str(Path(__file__).parents[1]))

import data_loaders
from benchmarks.finding import CEILING, finding_methods, ranking_scores, score_method
from cmiml_numba import AutoTagger, Dataset, read

CASES = {
    "digits-20": ("digits-sparse", {"share": 1 / 20}),
    "digits-50": ("digits-sparse", {"share": 1 / 50}),
    "digits-200": ("digits-sparse", {"share": 1 / 200}),
    "hallmarks": ("hallmarks", {}),
    "slides": ("slides", {}),
}
LEARNING_RATES, WEIGHT_DECAYS = (1e-3, 5e-3), (1e-4, 3e-3)
HIDDEN, ATTENTION, BATCH = 64, 32, 16
# A search stops once this many batches have brought no better held-out loss.
PATIENCE = 250


class Attention(torch.nn.Module):
    def __init__(self, n_features: int, n_labels: int) -> None:
        super().__init__()
        self.hidden = torch.nn.Sequential(torch.nn.Linear(n_features, HIDDEN), torch.nn.ReLU())
        self.heads = torch.nn.ModuleList(ABMIL((HIDDEN,), ATTENTION, gated=True) for _ in range(n_labels))

    def forward(self, bags: list[torch.Tensor]) -> torch.Tensor:
        """(n_bags, n_labels) log odds."""
        states = pad_sequence(self.hidden(torch.cat(bags)).split([len(bag) for bag in bags]), True)
        mask = pad_sequence([torch.ones(len(bag)) for bag in bags], True)
        return torch.stack([head(states, mask) for head in self.heads], dim=1)

    def instance_scores(self, bag: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each way's (n_instances, n_labels) scores."""
        states = self.hidden(bag)
        outputs = [head(states[None], return_att=True) for head in self.heads]
        present = torch.cat([logit for logit, _ in outputs]).double().sigmoid()
        attention = torch.cat([values for _, values in outputs]).T.double()
        own = torch.cat([head.classifier(states) for head in self.heads], dim=1).double()
        return {
            "attention logit": attention,
            "instance logit": own,
            "attention × bag probability": attention.softmax(dim=0) * present,
            "attention over the bag's highest × bag probability": (attention - attention.amax(dim=0)).exp()
            * present,
            "instance probability × bag probability": own.sigmoid() * present,
        }


def epochs(bags: list[torch.Tensor], labels: torch.Tensor, rate: float, decay: float) -> Iterator[Attention]:
    """One model, after each further epoch of Adam."""
    torch.manual_seed(0)
    model = Attention(bags[0].shape[1], labels.shape[1])
    optimiser = torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True)
    while True:
        for batch in torch.randperm(len(bags)).split(BATCH):
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(model([bags[k] for k in batch]), labels[batch]).backward()
            optimiser.step()
        yield model


def search(bags: list[torch.Tensor], labels: torch.Tensor, max_epochs: int) -> tuple[float, float, int]:
    """The learning rate, weight decay and epochs with the least held-out loss."""
    order = np.random.default_rng(0).permutation(len(bags))
    held_out, kept = np.split(order, [len(bags) // 5])
    tried = []
    for rate, decay in product(LEARNING_RATES, WEIGHT_DECAYS):
        losses = []
        for model in islice(epochs([bags[k] for k in kept], labels[kept], rate, decay), max_epochs):
            with torch.no_grad():
                scores = model([bags[k] for k in held_out])
            losses.append(float(binary_cross_entropy_with_logits(scores, labels[held_out])))
            if (len(losses) - 1 - np.argmin(losses)) * len(kept) / BATCH >= PATIENCE:
                break
        tried.append((min(losses), rate, decay, int(np.argmin(losses)) + 1))
    return min(tried)[1:]


def score_attention(train: Dataset, test: Dataset, max_epochs: int) -> tuple[dict[str, float], str]:
    """The metrics, and a note of what was chosen."""
    start = time.perf_counter()
    centre = train.bags.instances.mean(axis=0)
    spread = (train.bags.instances - centre).std()
    bags, test_bags = (
        [torch.tensor((bag - centre) / spread, dtype=torch.float32) for bag in part.bags]
        for part in (train, test)
    )
    labels = torch.tensor(train.labels, dtype=torch.float32)
    rate, decay, n_epochs = search(bags, labels, max_epochs)
    searched = time.perf_counter()
    *_, model = islice(epochs(bags, labels, rate, decay), n_epochs)
    fitted = time.perf_counter()

    with torch.no_grad():
        bag_scores, by_bag = model(test_bags).numpy(), [model.instance_scores(bag) for bag in test_bags]
    results = {
        way: ranking_scores(test, torch.cat([scores[way] for scores in by_bag]).numpy(), bag_scores)
        for way in by_bag[0]
    }
    best = max(results, key=lambda way: results[way]["instance_average_precision"])
    note = (
        f"{best}; rate {rate}, decay {decay}, {n_epochs} epochs; the last fit took {fitted - searched:.1f} s"
    )
    return results[best] | {"fit_seconds": fitted - start}, note


def simulated_slides() -> list[Dataset]:
    """200 training slides of 4000 x 384 and some new ones, as in ``slides.py``, in memory."""
    parts = []
    for n_slides, seed in ((200, 1), (N_TEST, 2)):
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place, "slides")
            truth = write_slides(folder, n_slides, 4000, 384, seed)
            data = read(folder, folder / "slides.csv")
            parts.append(Dataset(data.bags.loaded(), data.label_frame, instance_tags=truth))
    return parts


def score_default(train: Dataset, test: Dataset) -> tuple[dict[str, float], str]:
    start = time.perf_counter()
    model = AutoTagger(verbose=0).fit(train)
    seconds = time.perf_counter() - start
    scores = ranking_scores(test, model.predict_instance_proba(test), model.decision_function(test))
    return scores | {"fit_seconds": seconds}, type(model.model_).__name__


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; default: all but digits-200 and slides"
    )
    methods = ["Attention", "AutoTagger", *finding_methods()]
    parser.add_argument("--method", action="append", choices=methods, help="run only this row; repeatable")
    parser.add_argument("--max-epochs", type=int, default=40, help="default: 40")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")

    print("| Data | Method | Instance AP | Bag AP | Fit with tuning, s | Chosen |\n|---|---|---|---|---|---|")
    for case in args.cases or ["digits-20", "digits-50", "hallmarks"]:
        name, options = CASES[case]
        train, test = simulated_slides() if name == "slides" else data_loaders.load_split(name, **options)
        for method in args.method or ["TagFinder", "Attention", CEILING]:
            if method == "Attention":
                scores, note = score_attention(train, test, args.max_epochs)
            elif method == "AutoTagger":
                scores, note = score_default(train, test)
            else:
                scores, note = score_method(method, train, test), ""
            instance, bag, seconds = scores.values()
            print(f"| {case} | {method} | {instance:.3f} | {bag:.3f} | {seconds:.1f} | {note} |", flush=True)


if __name__ == "__main__":
    main()
