"""Runs the notebooks in `colab/` and stores their outputs in them.

python -m experiments.notebooks [--names=jax_fits,multilabel]
"""

import base64
import io
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nbclient
import nbformat
from absl import app, flags
from nbformat import NotebookNode
from PIL import Image

FOLDER = Path(__file__).parents[1] / "colab"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
# These notebooks draw their examples. The OCR words and the horses state no licence, so the stored
# pictures must come from the generated data that the notebooks fall back on.
ON_GENERATED_DATA = ("handwriting", "segmentation")


def read(name: str) -> NotebookNode:
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def executed(name: str, *, generated: bool) -> NotebookNode:
    """The notebook with new outputs. If `generated` is true, it finds no named data set."""
    notebook = read(name)
    variables = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as empty:
        client = nbclient.NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        client.execute(cwd=empty, env=variables | ({"JSSVM_DATA": empty} if generated else {}))
    notebook.metadata = read(name).metadata  # without the kernel's version
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = _with_palette(output.data["image/png"])
    return notebook


def _with_palette(png: str) -> str:
    """A copy of a picture in 256 colours, which is much smaller. Both are PNG files in base64."""
    picture, smaller = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(smaller, "PNG", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def printed(notebook: NotebookNode, stream: str = "stdout") -> str:
    """All that the notebook's cells wrote to a stream."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == stream)


def main(arguments: Sequence[str]) -> int:
    if unknown := [*arguments[1:], *(name for name in CHOSEN.value if name not in NAMES)]:
        raise app.UsageError(f"unexpected {unknown[0]!r}: use --names with {', '.join(NAMES)}")
    warned = False
    for name in CHOSEN.value:
        notebook = executed(name, generated=name in ON_GENERATED_DATA)
        print(f"{name}:\n{printed(notebook)}")
        if warnings := printed(notebook, "stderr"):
            print(f"{name} was not stored, because it wrote to stderr:\n{warnings}")
            warned = True
        else:
            nbformat.write(notebook, FOLDER / f"{name}.ipynb")
    return int(warned)


if __name__ == "__main__":
    CHOSEN = flags.DEFINE_list("names", NAMES, "The notebooks to run.")
    app.run(main)
