"""Make the nouns that ship with ddp, and their vectors for some backbones.

python -m benchmarks.vocabulary WORDNET_FOLDER [BACKBONE ...]

The folder has WordNet 3.0's data.noun and index.noun, as Debian's wordnet-base does. The nouns are those of which
ImageNet has many photographs: the classes of ImageNet-1k, the common ones, and the kinds of some animals and plants.
"""

import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import torch
from timm.data import ImageNetInfo

import ddp
from ddp.base.arrays import write_arrays
from ddp.base.errors import reporting
from ddp.features.regions import quantise
from ddp.fit.vocabulary import FOLDER, list_general_words, list_tags, locate_vectors, read_nouns
from ddp.methods.names.method import TEMPLATES, embed_names

VISIBLE = {"05", "06", "13", "17", "20"}  # WordNet's files of animals, artefacts, food, natural objects and plants
WITH_EVERY_KIND = {
    "01861778": "mammal",
    "01503061": "bird",
    "11669921": "flower",
    "12205694": "herb",
    "13100677": "vine",
    "13112664": "shrub",
    "13134302": "bulbous plant",
    "13084184": "succulent",
}
BROAD = {
    "00015388": "animal",
    "00017222": "plant",
    "00021265": "food",
    "00007846": "person",
    "10287213": "man",
    "10787470": "woman",
    "09917593": "child",
    "09827683": "baby",
}
# Any given name suits a pet about as well as another, which shows that it describes nothing.
GIVEN_NAMES = """
Alfie Alice Anna Archie Bailey Barney Ben Benji Bobby Bruno Buddy Buster Casper Chloe Cleo Cooper David Duke Ella Emma
Felix Finn Frida George Gizmo Hugo Jack Jasper Kira Leo Lola Loki Louie Lucky Lucy Lulu Maggie Maria Maya Mika Millie
Mimi Minnie Missy Molly Momo Nala Nina Ollie Otto Penny Peter Rocky Rosie Roxy Sam Sasha Simba Sophie Tilly Toby Tom
Yuki Zoe
"""
NAMED = {"person", "man", "woman", "child", "baby", "animal", "dog", "cat", "domestic cat"}


def read_fields(file: Path) -> list[list[str]]:
    return [line.split(" | ")[0].split() for line in file.read_text().splitlines() if not line.startswith(" ")]


def choose_nouns(folder: Path) -> dict[str, set[str]]:
    """Each with those of them that are broader."""
    senses = {fields[0]: fields for fields in read_fields(folder / "data.noun")}
    # A line of the index ends with how many of the word's senses occur in a corpus, and then its senses.
    tails = (fields[-int(fields[2]) - 1 :] for fields in read_fields(folder / "index.noun"))
    common = {first for occurring, first, *_ in tails if occurring != "0"}

    @cache
    def find_ancestors(sense: str) -> frozenset[str]:
        fields = senses[sense]
        parents = [fields[place + 1] for place, field in enumerate(fields) if field == "@"]
        return frozenset(parents).union(*map(find_ancestors, parents))

    def read_classes(subset: str) -> tuple[set[str], set[str]]:
        """Its senses, and those of visible things among them and their ancestors."""
        own = {name[1:] for name in ImageNetInfo(subset).label_names()}
        return own, {sense for sense in own.union(*map(find_ancestors, own)) if senses[sense][1] in VISIBLE}

    famous, above_famous = read_classes("imagenet-1k")
    pictured, above_pictured = read_classes("imagenet-12k")
    kinds = {sense for sense in pictured if find_ancestors(sense) & WITH_EVERY_KIND.keys()}
    chosen = famous.union(above_famous, kinds, common & above_pictured, WITH_EVERY_KIND, BROAD)
    word = {sense: senses[sense][4].replace("_", " ").lower() for sense in chosen}
    broader: dict[str, set[str]] = defaultdict(set)
    for sense in chosen:
        broader[word[sense]] |= {word[other] for other in find_ancestors(sense) & chosen} - {word[sense]}
    return dict(sorted(broader.items()))


def main(wordnet: str, *backbones: str) -> None:
    nouns = dict.fromkeys(GIVEN_NAMES.split(), NAMED) | choose_nouns(Path(wordnet))
    lines = ("\t".join([word, *sorted(broader)]) + "\n" for word, broader in nouns.items())
    (FOLDER / "nouns.txt").write_text("".join(lines), "utf-8")
    for name in backbones:
        backbone = ddp.create(name, settings={"runtime.precision": "fp32"}).backbone
        for kind, words in (("nouns", [*list_general_words(), *read_nouns()]), ("tags", list_tags())):
            file = locate_vectors(backbone.spec, kind)
            vectors = torch.tensor(embed_names(backbone, words, TEMPLATES[:1]))
            write_arrays(file, {"vectors": quantise(vectors).numpy()}, name)
            print(f"{name}, {kind}: {len(vectors):,} words, {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
