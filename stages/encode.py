"""Cache every image's features, where the settings allow it. Otherwise the folder stays empty."""

from ddp.compute.token_cache import write_cache
from stages import layout
from stages.launch import launch
from stages.session import Session


def main() -> None:
    session = Session()
    encoder = session.encoder
    layout.FEATURES.parent.mkdir(parents=True, exist_ok=True)
    if encoder.cached:
        shape = (len(session.index.images), *encoder.shape)
        with session.resumable("encode", str(encoder.blocks.start)) as draft:
            write_cache(encoder.features, session.pixels(), shape, layout.FEATURES, draft, session.runtime)


if __name__ == "__main__":
    launch(main)
