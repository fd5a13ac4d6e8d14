"""The audit's constants."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class AuditSettings:
    n_trusting_rounds: int = 7  # in which the tags are taken as given
    # Where the evidence has only two levels, a flat support with no faults fits as well as a steep one with
    # some. To favour the steep one, the first support is made this much steeper, and each round's targets
    # have their log odds multiplied by the next number.
    steepening: float = 1.5
    sharpening: float = 1.2
    n_steep_rounds: int = 5
    n_noise_rounds: int = 20  # which learn the rates of faults
    n_final_rounds: int = 10  # with the bags' other tags as evidence too
    # A given tag is in doubt only far down among the bags without it. So the final rounds judge given tags by
    # a second regression, in which those bags weigh this little.
    tail_weight: float = 0.02
    # The support is fitted as if at least this share of the tags were false. Where the evidence is flat it
    # would otherwise take them for a base rate, and they would never be doubted.
    cautious_share: float = 0.07
    # Past so many cells the rounds work on a sample of the bags, but for the last few.
    most_cells: int = 150_000
    n_full_rounds: int = 2
    uses_context: bool = True  # whether a bag's other tags are evidence
