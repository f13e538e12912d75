"""Export the named models: python -m benchmarks.export FOLDER NAME..."""

import logging
import sys
import warnings
from pathlib import Path

import torch

from .exporter import export
from .recipes import recipe


def main(folder: str, *names: str) -> int:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    Path(folder).mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in names:
        torch.manual_seed(0)
        try:
            export(recipe(name), Path(folder, f"{name}.onnx"))
            print(f"exported {name}", flush=True)
        except Exception as error:  # one model that PyTorch refuses must not cost the others
            failures += 1
            print(
                f"could not export {name}: {' '.join(str(error.__cause__ or error).split())[:300]}",
                flush=True,
            )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
