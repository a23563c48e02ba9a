"""A grid file, and the experiments that it stands for. docs/compare.md describes it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from ddp import extensions
from ddp.base.errors import DDPError
from ddp.base.settings import Settings
from ddp.config import Config
from ddp.experiments.settings import Survey, derive_settings, survey
from ddp.readers.named import is_named
from ddp.sections import DataConfig

MOST_CELLS = 1000
Order = Literal["sorted", "shuffle"] | NonNegativeInt | list[str]


def _flatten(settings: Any) -> Any:
    """Sections may be nested as in params.yaml, or keys written as on the command line."""
    if not isinstance(settings, Mapping):
        return settings or {}
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and "." not in str(key)
        flat |= {f"{key}.{name}": own for name, own in value.items()} if nested else {key: value}
    return flat


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Changes = Annotated[dict[str, Any], BeforeValidator(_flatten)]
LIST = BeforeValidator(_as_list), Field(min_length=1)


class Scenario(Settings):
    """Its name alone, or with data and settings of its own."""

    scenario: str | None = None
    title: str | None = None
    data: str | None = None
    settings: Changes = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and (unknown := values.keys() - cls.model_fields.keys()):
            raise ValueError(f"A scenario has no key {min(map(str, unknown))}. It has: {', '.join(cls.model_fields)}.")
        return {"scenario": values} if isinstance(values, str) else values


@dataclass(frozen=True)
class Cell:
    """One experiment. It gives the figures of every method."""

    scenario: str  # its title
    variant: str
    config: Config
    data: Survey

    def __str__(self) -> str:
        own = self.config.scenario
        named = {"sorted": "sorted", "shuffle": f"order {own.seed}"}
        order = "a listed order" if isinstance(own.order, list) else named[own.order]
        return ", ".join(filter(None, [self.scenario, self.variant, order, f"seed {self.config.train.seed}"]))


class Grid(Settings):
    data: str | None = None
    backbone: str | None = None
    recipe: str | None = None
    scenarios: Annotated[list[Scenario], *LIST] = Field(default_factory=lambda: [Scenario()])
    seeds: Annotated[list[NonNegativeInt | None], *LIST] = Field(default=[None])
    orders: Annotated[list[Order | None], *LIST] = Field(default=[None])
    methods: Annotated[list[str], *LIST] = Field(default=["plain", "pcd", "gate", "gated"])
    variants: Annotated[dict[str, Changes], Field(min_length=1)] = Field(default={"": {}})
    settings: Changes = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        known = [*extensions.list_modules("rules"), *extensions.list_modules("methods")]
        if unknown := [name for name in self.methods if name not in known]:
            raise ValueError(f"There is no method {unknown[0]!r}. Choose from: {', '.join(known)}.")
        for name in ("scenarios", "seeds", "orders", "methods"):
            values = getattr(self, name)
            if len(set(map(repr, values))) < len(values):
                raise ValueError(f"`{name}` lists one of its values twice.")
        if len(self.scenarios) * len(self.seeds) * len(self.orders) * len(self.variants) > MOST_CELLS:
            raise ValueError(f"The grid is past the limit of {MOST_CELLS:,} experiments.")
        return self

    def cells(self, params: Mapping[str, Any], last: Mapping[str, Any] | None = None) -> Iterator[Cell]:
        """`params` is params.yaml, and `last` has the last word. Seeds and orders that come to the same count once."""
        surveys: dict[str, Survey] = {}

        def look_at(data: DataConfig) -> Survey:
            key = data.model_dump_json()
            if key not in surveys:
                surveys[key] = survey(data)
            return surveys[key]

        titled: dict[str, Scenario] = {}
        seen = set()
        for own, variant, order, seed in product(self.scenarios, self.variants, self.orders, self.seeds):
            changes = self._switches() | _set_order(order, seed) | _set_seed(seed, self.methods)
            changes |= self.settings | own.settings | self.variants[variant] | dict(last or {})
            config = self._config(params, own, changes, look_at)
            title = own.title or (f"{own.data} {config.scenario.name}" if own.data else config.scenario.name)
            if titled.setdefault(title, own) is not own:
                raise DDPError(f"Two of the grid's scenarios are called {title!r}. Give each a `title` of its own.")
            if (key := (title, variant, config.model_dump_json())) not in seen:
                seen.add(key)
                found = look_at(config.data)
                if not is_named(Path(config.data.path)):  # an experiment's folder has only what git tracks
                    config = config.updated({"data.path": str(found.place)})
                yield Cell(title, variant, config, found)

    def _config(
        self, params: Mapping[str, Any], own: Scenario, changes: dict[str, Any], look_at: Callable[[DataConfig], Survey]
    ) -> Config:
        """With its data, backbone and recipe all named, it takes only `runtime` from params.yaml."""
        data = own.data or self.data
        backbone = changes.pop("backbone", self.backbone)
        recipe = changes.pop("recipe", self.recipe)
        if data and backbone and recipe:
            params = {"runtime": params.get("runtime") or {}}
        names = backbone and str(backbone), recipe and str(recipe)
        return derive_settings(params, data, own.scenario, *names, changes, look_at)[0]

    def _switches(self) -> dict[str, Any]:
        return {f"{name}.enabled": True for name in self.methods if _has_setting(name, "enabled")}


def _has_setting(name: str, key: str) -> bool:
    return name in extensions.list_modules("methods") and f"{name}.{key}" in Config.with_sections([name]).paths()


def _set_order(order: Order | None, seed: int | None) -> dict[str, Any]:
    if isinstance(order, int):
        return {"scenario.order": "shuffle", "scenario.seed": order}
    if order == "shuffle" and seed is not None:
        return {"scenario.order": order, "scenario.seed": seed}
    return {} if order is None else {"scenario.order": order}


def _set_seed(seed: int | None, methods: list[str]) -> dict[str, Any]:
    sections = ["train", *(name for name in methods if _has_setting(name, "seed"))]
    return {} if seed is None else {f"{section}.seed": seed for section in sections}
