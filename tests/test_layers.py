"""Imports go one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mwee_dask"
FORBIDDEN = {
    "maths": (
        "mwee_dask.storage",
        "mwee_dask.job",
        "mwee_dask.frontends",
        "dask",
        "distributed",
        "zarr",
        "click",
    ),
    "maths/prepare": ("mwee_dask.maths.solve", "mwee_dask.maths.penalties", "mwee_dask.maths.cut"),
    "maths/penalties": ("mwee_dask.maths.prepare", "mwee_dask.maths.cut"),
    "maths/solve": ("mwee_dask.maths.penalties", "mwee_dask.maths.prepare", "mwee_dask.maths.cut"),
    "maths/cut": ("mwee_dask.maths.prepare",),
    "storage": ("mwee_dask.maths", "mwee_dask.job", "mwee_dask.frontends", "dask", "distributed", "click"),
    "job": ("mwee_dask.frontends", "click", "tqdm"),
}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_imports_nothing_above_it(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                assert not any(f"{name}.".startswith(f"{other}.") for other in FORBIDDEN[layer]), (path, name)
