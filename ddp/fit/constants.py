"""The numbers by which every class is taught. docs/teaching.md has the method."""

from typing import NamedTuple


class Constants(NamedTuple):
    """benchmarks/teaching.py chooses them. A stored class depends on none until it is next taught."""

    ridge: float = 2.5e-3  # added to the descriptors' covariance
    shrinkage: float = 0.25  # times a covariance's trace over the number of photographs, added to it too
    region_weight: float = 0.4  # in a likeness, of the class's region against the whole photograph
    sharpness: float = 5  # of the softmax that finds that region
    usual_likeness: float = 0.25  # of a member to the others, which counts as one more member's

    rivals: int = 64  # the nearest nouns, which compete with a name beside the general words
    rival_weight: float = 0.2  # of each, since some are synonyms that WordNet does not list
    doubtful_rank: float = 15  # a name that ranks lower among all nouns on the examples does not mean them
    least_best_share: float = 0.3  # taken for the library's best, where those reach less
    unsure_share: float = 0.3  # of the best, from which a photograph starts to count as a member
    sure_share: float = 0.8  # of the best, from which it counts fully
    name_worth: float = 30  # in examples
    least_growth: float = 0.5  # by which members that no name found must lower the examples' mean log rank
    name_weight: float = 0.5  # in the first score, before any example
    power: float = 0.5  # of the share

    usual_threshold: float = 0.5  # of the first score, with examples alone
    name_discount: float = 0.2  # taken off that, times the name's weight
    threshold_spread: float = 0.5  # of the prior around it
    member_spread: float = 0.2  # of a new member's score around a known one's
    more_tagged: float = 3  # added to the number that a threshold tags, so that a small library decides little
    common_discount: float = 1  # taken off the threshold, times the share of the library that is above it
    bulk_width: float = 3.5  # in median deviations above the median untagged score, where that discount ends

    slope: float = 16  # from the first score to a logit. The rest are the prior spreads of what answers change.
    likeness_spread: float = 10
    offset_spread: float = 2
    slope_spread: float = 4
    name_spread: float = 6
