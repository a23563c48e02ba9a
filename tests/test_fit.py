"""The parts of a class's fit, each against an independent computation."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from scipy.special import expit, softmax

from benchmarks.general import write_general
from ddp.base.arrays import read_arrays
from ddp.fit import background
from ddp.fit.background import Background, sum_photos
from ddp.fit.constants import Constants
from ddp.fit.fitting import fit_detector, keep_tags, weigh_answers
from ddp.fit.guess import Guess
from ddp.fit.scores import detect
from ddp.fit.vocabulary import FOLDER, Vocabulary, list_general_words, read_nouns
from ddp.fit.words import WordShares
from ddp.library.photos import Photos

WIDTH = 48
CONSTANTS = Constants()


def draw_photos(count, seed, shift=0):
    """A shift puts a class in the summary and two regions."""
    values = np.random.RandomState(seed).normal(size=(count, 7, WIDTH))
    values[:, :3, 0] += shift
    return Photos.unpack((12 * values).clip(-127, 127).astype(np.int8))


@pytest.fixture(scope="module")
def world():
    return draw_photos(600, 0)


def guess(world, yes, library=None, counts=None):
    counts = torch.ones(len(yes)) if counts is None else counts
    geometry = Background(sum_photos(world), CONSTANTS.ridge, CONSTANTS.shrinkage)
    return Guess(geometry, yes, counts, None, library or yes[:0], CONSTANTS)


def score(guessed, no, photos, presumed=False, corrections=False):
    is_asked = torch.tensor([corrections] * len(guessed.yes) + [not presumed] * len(no))
    detector = fit_detector(guessed, no, is_asked).detector
    return detect({key: torch.tensor(part)[..., None] for key, part in detector.items()}, photos)[:, 0].numpy()


def test_the_first_score_against_its_formulas(world):
    yes = draw_photos(5, 1, shift=4)

    def whitening(covariance, ridge):
        widened = covariance + (ridge + CONSTANTS.shrinkage * np.trace(covariance) / 600) * np.eye(len(covariance))
        return np.linalg.inv(widened) / np.trace(np.linalg.solve(widened, covariance))

    x, regions = world.descriptors.double().numpy()[:, :-1], world.regions.double().numpy()
    A = whitening(np.cov(x.T, bias=True), CONSTANTS.ridge)
    B = whitening(np.cov(regions.reshape(-1, WIDTH).T, bias=True) + 3e-4 * np.eye(WIDTH), 0)
    own_x, own = yes.descriptors.numpy()[:, :-1] - x.mean(0), yes.regions.numpy() - regions.mean((0, 1))

    def pool(centred, u):
        return softmax(centred @ u) @ centred

    pooled = own.mean(1)
    for _ in range(3):
        parts = pooled @ B
        others = (parts.sum(0) - parts) / 4
        scale = CONSTANTS.sharpness / np.mean([(each @ u).max() for each, u in zip(own, others, strict=True)])
        pooled = np.array([pool(each, scale * u) for each, u in zip(own, others, strict=True)])
    members = list(zip(own_x, pooled, strict=True))

    def liken(one, others):
        weight = CONSTANTS.region_weight
        return np.mean([(1 - weight) * one[0] @ A @ other[0] + weight * one[1] @ B @ other[1] for other in others])

    held_out = np.array([liken(members[i], members[:i] + members[i + 1 :]) for i in range(5)])
    level = (held_out.sum() + CONSTANTS.usual_likeness) / 6
    everyone = zip(x - x.mean(0), regions - regions.mean((0, 1)), strict=True)
    expected = [liken((whole, pool(each, scale * parts.mean(0))), members) / level for whole, each in everyone]
    guessed = guess(world, yes)
    np.testing.assert_allclose(guessed.score(world), expected, atol=2e-3)
    np.testing.assert_allclose(guessed.member_scores, held_out / level, atol=2e-3)


def test_a_burst_counts_as_one_example(world):
    yes = draw_photos(3, 1, shift=4)
    burst = yes[torch.tensor([0, 0, 0, 0, 1, 2])]
    torch.testing.assert_close(guess(world, burst).score(world), guess(world, yes).score(world), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_answers_give_the_most_probable_logits(seed):
    random = np.random.default_rng(seed)
    features, prior, answers = 2 * random.normal(size=(25, 8)), 10 * random.normal(size=25), random.integers(2, size=25)

    def solve(rows):
        def cost(weights):
            logits = prior[rows] + features[rows] @ weights
            return np.logaddexp(0, (1 - 2 * answers[rows]) * logits).sum() + weights @ weights / 2

        return prior + features @ minimize(cost, np.zeros(8)).x

    kernel = features @ features.T
    coefficients, by_others = weigh_answers(*map(torch.tensor, (kernel, prior, answers)))
    np.testing.assert_allclose(prior + kernel @ coefficients.numpy(), solve(np.arange(25)), atol=0.02)
    left_out = np.array([solve(np.delete(np.arange(25), row))[row] for row in range(25)])
    assert np.corrcoef(expit(by_others.numpy()), expit(left_out))[0, 1] > 0.9


@pytest.mark.parametrize(("count", "most_false"), [(8, 0.03), (300, 0.06)])
def test_the_first_threshold_suits_a_rare_class_and_a_common_one(world, count, most_false):
    library = Photos.join([world[:300], draw_photos(count, 2, shift=6)])
    guessed = guess(Photos.join([world, library]), draw_photos(15, 1, shift=6), library)
    assert (score(guessed, world[:0], draw_photos(200, 3, shift=6)) > 0).mean() > 0.75
    assert (score(guessed, world[:0], draw_photos(300, 4)) > 0).mean() < most_false


def test_the_library_adds_members_to_a_category_and_none_to_a_class_that_it_lacks(world):
    yes, members = draw_photos(4, 1, shift=3), draw_photos(200, 3, shift=3)
    first = guess(world, yes, Photos.join([world, draw_photos(100, 2, shift=3)]))
    before, after = (
        (own.score(members)[:, None] > own.score(draw_photos(300, 4))).mean(dtype=float)
        for own in (first, first.grow())
    )
    assert after > before + 0.02
    assert len(guess(world, draw_photos(4, 1, shift=7), world).grow().found) == 0


def test_answers_move_the_threshold_their_own_way(world):
    sure, between, unseen = draw_photos(5, 1, shift=8), draw_photos(15, 2, shift=4), draw_photos(200, 3, shift=4)
    tagged = [
        (score(guess(world, yes, world), no, unseen, corrections=True) > 0).mean()
        for yes, no in [(sure, between), (sure, sure[:0]), (Photos.join([sure, between]), sure[:0])]
    ]
    assert tagged[0] < tagged[1] / 2
    assert 1 - tagged[2] < (1 - tagged[1]) / 2


@pytest.mark.parametrize("count", [0, 1, 10])
def test_many_examples_of_which_some_show_nothing_tag_few_others(world, count):
    yes = Photos.join([draw_photos(40, 1, shift=6), draw_photos(20, 2)])
    guessed = guess(world, yes, Photos.join([world, draw_photos(80, 3, shift=6)]))
    assert (score(guessed, draw_photos(10, 5)[:count], draw_photos(300, 4)) > 0).mean() < 0.04


def test_a_presumed_no_that_shows_the_class_takes_no_part(world):
    guessed, both = guess(world, draw_photos(8, 1, shift=6), world), draw_photos(1, 2, shift=7)
    without = score(guessed, both[:0], world)
    np.testing.assert_allclose(score(guessed, both, world, presumed=True), without, atol=0.01)
    assert score(guessed, both, both) < 0 < score(guessed, both[:0], both)


def test_a_very_typical_example_leaves_every_tag_and_adds_few(world):
    library, yes = Photos.join([world, draw_photos(100, 2, shift=3)]), draw_photos(5, 1, shift=3)
    first, second = guess(world, yes, library), guess(world, Photos.join([yes, draw_photos(2, 3, shift=10)]), library)
    before, after = (fit_detector(own, yes[:0], torch.zeros(len(own.yes)).bool()).detector for own in (first, second))
    was, plain, kept = (
        detect({key: torch.tensor(part)[..., None] for key, part in own.items()}, library)[:, 0] > 0
        for own in (before, after, keep_tags(second, before, after, 0))
    )
    assert (was & ~plain).sum() > 5
    assert kept[was].all()
    assert (kept & ~was & ~plain)[:600].sum() < 20


def test_shares_against_their_formula_and_their_limit():
    random = np.random.default_rng(0)
    words = F.normalize(torch.tensor(random.normal(size=(60, 600))).float()).numpy()
    general, photos = words[:30], Photos.unpack(random.integers(-127, 128, (200, 5, 600)))
    classes = [
        {"vector": words[30 + own], "competes": np.arange(30) != own, "rivals": words[-count:]}
        | {"rival_weights": np.full(count, 0.2)}
        for own, count in enumerate((4, 20))
    ]
    tokens = torch.cat([photos.summaries[:, None], photos.regions], 1).double().numpy()
    for with_regions in (False, True):
        shares = WordShares(classes, general, with_regions)
        for column, arrays in enumerate(classes):
            own = np.exp(70 * tokens @ arrays["vector"])
            others = np.exp(70 * tokens @ general[arrays["competes"]].T).sum(-1)
            of_tokens = own / (own + others + 0.2 * np.exp(70 * tokens @ arrays["rivals"].T).sum(-1))
            best = of_tokens[np.arange(200), 1 + (own / others)[:, 1:].argmax(1)]
            expected = (of_tokens[:, 0] + best) / 2 if with_regions else of_tokens[:, 0]
            np.testing.assert_allclose(shares(photos)[:, column], expected, rtol=1e-3)
        exact, most = (
            shares(photos),
            shares.share_where(photos, photos.project(shares.own_words), lambda own: own > 0.1),
        )
        assert (most >= exact - 1e-6).all()
        torch.testing.assert_close(most[most > 0.1], exact[most > 0.1])


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*-nouns.safetensors")), ids=lambda file: read_arrays(file)[1])
@pytest.mark.parametrize(
    ("word", "rivals", "kin"),
    [
        ("beagle", {"dachshund", "corgi"}, {"beagle", "hound", "dog", "animal"}),
        ("dog", {"horse", "wolf"}, {"beagle", "puppy", "animal", "Buddy"}),
        ("petunia", {"geranium", "a tree"}, {"plant", "flower", "flowers"}),
        ("Molly", {"Toby", "Alfie"}, {"person", "cat"}),
    ],
)
def test_a_words_family_is_not_among_its_rivals(file, word, rivals, kin):
    vocabulary = Vocabulary(read_arrays(file)[0]["vectors"])
    assert len(vocabulary.nouns) == len(read_nouns())
    own = vocabulary.nouns[vocabulary.words.index(word)]
    nouns, competes = vocabulary.find_rivals(own, torch.tensor(vocabulary.general))
    found = {vocabulary.words[row] for row in (nouns[:200] @ vocabulary.nouns.T).argmax(1)}
    found |= set(np.array(list_general_words())[competes])
    assert rivals <= found
    assert not kin & found


def test_a_general_background_is_its_sums_scaled(world, dino_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "GENERAL", tmp_path)
    sums = sum_photos(world[:50])
    write_general(dino_backbone.spec, sums, "noise")
    for name, value in background.read_general_sums(dino_backbone.spec, 100).items():
        np.testing.assert_allclose(value, 2 * sums[name], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("folder", [background.GENERAL, FOLDER])
def test_the_shipped_files_are_small(folder):
    sizes = [file.stat().st_size for file in folder.glob("*.safetensors")]
    assert max(sizes) < 6e6
