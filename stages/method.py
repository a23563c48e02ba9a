"""Take a method of extensions.yaml through every task, and cache its scores. One that is off loads no torch."""

import json
import sys

from ddp.base.arrays import write_arrays
from ddp.base.files import write_json
from stages import layout
from stages.launch import launch


def is_off(name: str) -> bool:
    settings = json.loads(layout.plan(f"method-{name}").read_bytes())["settings"]
    return not settings.get(name, {}).get("enabled", True)


def main(name: str) -> None:
    from stages.learning import learn

    learn(name)


if __name__ == "__main__":
    if is_off(sys.argv[1]):
        write_arrays(layout.state(sys.argv[1]), {}, {"enabled": False})
        write_json(layout.environment("method", sys.argv[1]), {})
    else:
        launch(main)
