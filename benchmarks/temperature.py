"""Choose the `fast` recipe's `pcd.tau_max` for each backbone, on `train` → `val`.

python -m benchmarks.temperature DATA BACKBONE... [--scenarios B4-C2 B0-C4] [--precision bf16]

Of the values that lower neither the last CF1 nor the last OF1 in any scenario, it takes the one with the best mean F1.
"""

import argparse
from pathlib import Path
from statistics import mean

from scipy.special import logit

import ddp
from benchmarks.choose import learn_scenario
from ddp.base.errors import reporting
from ddp.data.scenario import parse_scenario
from ddp.decide.metrics import Ranking
from ddp.methods.prompts.inference import score_rows
from ddp.sections import ScenarioConfig
from ddp.tagger.tagger import Tagger

TAUS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7)


def rank_margins(tagger: Tagger, data: Path, scenario: str) -> Ranking:
    """The prompts' margins on `val`, after the last task."""
    base, increment = parse_scenario(scenario)
    model, images, rows, labels = learn_scenario(tagger, data, ScenarioConfig(base=base, increment=increment))
    s = score_rows(tagger.config.prompts, model.bank, images, rows, tagger.runtime)
    return Ranking(s[..., 0] - s[..., 1], labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("backbones", nargs="+")
    parser.add_argument("--scenarios", nargs="+", default=["B4-C2", "B0-C4"])
    parser.add_argument("--precision", default="auto", help="as runtime.precision")
    arguments = parser.parse_args()
    settings = {"runtime.cache_gb": 100, "runtime.precision": arguments.precision}
    print("| Backbone | τ_max |", *(f"{scenario}: CF1 / OF1 |" for scenario in arguments.scenarios))
    for backbone in arguments.backbones:
        tagger = ddp.create(backbone, "fast", settings)
        rankings = [rank_margins(tagger, arguments.data, scenario) for scenario in arguments.scenarios]
        f1 = {}
        for tau in TAUS:
            metrics = [ranking.above(tau * logit(tagger.config.pcd.threshold)).metrics for ranking in rankings]
            f1[tau] = [each[name] for each in metrics for name in ("CF1", "OF1")]
            print(f"| {backbone} | {tau} |", *(f"{each['CF1']:.1f} / {each['OF1']:.1f} |" for each in metrics))
        harmless = [tau for tau in TAUS if all(own >= plain for own, plain in zip(f1[tau], f1[1], strict=True))]
        print(f"{backbone}: τ_max = {max(harmless, key=lambda tau: mean(f1[tau]))}", flush=True)


if __name__ == "__main__":
    with reporting():
        main()
