"""Rewrites the table of supported functions in docs/functions.md from the code."""

import importlib
from collections import defaultdict
from pathlib import Path

import tapegrad as tg
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.interop.numpy_protocols import NO_GRADIENT, UFUNC_METHODS
from tapegrad.autograd.ops.publish import FUNCTIONS

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
MARK = "<!-- The rest of this page is written by tools/list_functions.py. -->\n"
FAMILIES = {
    "Arithmetic": ("arithmetic", "casting", "synonyms"),
    "Elementary functions": ("elementary",),
    "Complex numbers": ("complex_parts",),
    "Trigonometry": ("trigonometry",),
    "Rounding": ("rounding", "neighbours"),
    "Special functions": ("special",),
    "Activations": ("activations",),
    "Comparisons and logic": ("logic", "shifting"),
    "Reductions": ("reductions", "dispersion", "factors", "scans", "cumulative"),
    "Statistics": ("statistics", "counting"),
    "Sorting": ("sorting",),
    "Selecting and writing": ("selecting",),
    "Shapes": ("shapes",),
    "Joining": ("joining",),
    "Splitting, repeating, padding": ("arranging", "window_views"),
    "Diagonals": ("diagonals",),
    "Sampled curves": ("sampled", "polynomials"),
    "Creation": ("creation",),
    "Products": ("products",),
}


def family(name: str) -> str:
    """The heading for the file that has a function, or its kernel or rule. A file not in `FAMILIES` gives its name."""
    if name.startswith("fft."):
        return "Fourier transforms"
    if name.startswith("linalg."):
        return "Linear algebra"
    function = FUNCTIONS[name]
    module = function.__module__
    if module == "tapegrad":
        op = OPS[function.__name__]
        module = (op.rules[0] if op.forward.__module__.endswith("elementwise") else op.forward).__module__
    file = "products" if ".linalg." in module else module.rpartition(".")[2]
    return next((title for title, files in FAMILIES.items() if file in files), file.replace("_", " ").capitalize())


def page() -> str:
    rows = defaultdict(list)
    for name in FUNCTIONS:
        if not name.startswith("scipy."):
            rows[family(name)].append(name)
    for part in sorted([*tg.scipy.__all__, "sparse.linalg"]):
        module = importlib.import_module(f"tapegrad.scipy.{part}")
        rows[f"`{module.__name__}`"] = [name for name in module.__all__ if name != "linalg"]
    rows["[Transforms](transforms.md)"] = [
        name for name, x in vars(tg).items() if getattr(x, "__module__", "").startswith("tapegrad.autograd.transforms.")
    ]
    rows["Methods of ufuncs"] = [*UFUNC_METHODS, "add.at", "subtract.at"]
    rows["Computed by NumPy, with no gradient and not compiled"] = [*NO_GRADIENT]
    titles = [*FAMILIES, *(title for title in rows if title not in FAMILIES)]
    lines = [f"| {title} | {', '.join(f'`{name}`' for name in sorted(rows[title]))} |\n" for title in titles]
    guide = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return f"{guide}{MARK}\n| family | functions |\n| --- | --- |\n{''.join(lines)}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
