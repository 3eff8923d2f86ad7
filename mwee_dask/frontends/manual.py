"""``python -m mwee_dask.frontends.manual`` rewrites the tables of docs/options.md from the declarations."""

import re
from pathlib import Path

from mwee_dask.frontends.options import Predicting, Running, Submitting
from mwee_dask.job.settings.cluster import ClusterSettings
from mwee_dask.job.settings.clustering import Clustering
from mwee_dask.job.settings.method import Method
from mwee_dask.job.settings.recipe import RecipeSettings
from mwee_dask.options import Option
from mwee_dask.storage.read_options import ReadOptions

_SETTINGS = {
    kind.__name__: kind
    for kind in (
        Clustering,
        Method,
        Running,
        Submitting,
        Predicting,
        ReadOptions,
        ClusterSettings,
        RecipeSettings,
    )
}
#: A comment that names a settings class, and the table below it.
_TABLE = re.compile(r"^(<!-- options of (\w+) -->\n)(?:\n(?:\|.*\n)+)?", re.MULTILINE)


def with_fresh_tables(page: str) -> str:
    def table(found: re.Match[str]) -> str:
        rows = "".join(map(_row, _SETTINGS[found[2]].options()))
        return f"{found[1]}\n| option | values | default | meaning |\n|---|---|---|---|\n{rows}"

    return _TABLE.sub(table, page)


def _row(declared: Option) -> str:
    values = ", ".join(f"`{value}`" for value in declared.choices or filter(None, [declared.metavar]))
    if declared.between:
        values = declared.range_text.removeprefix("from ").removeprefix("of ")
    cells = [", ".join(declared.flags), values, declared.default_text, declared.help]
    row = " | ".join(cell.replace("|", "\\|") for cell in cells)
    return "| " + re.sub(r"--[a-z][\w-]*", r"`\g<0>`", row) + " |\n"


if __name__ == "__main__":
    path = Path("docs/options.md")
    path.write_text(with_fresh_tables(path.read_text()))
