"""One self-contained HTML page about a finished run. It needs neither the input nor the network."""

import jinja2

from mwee_dask import __version__
from mwee_dask.errors import InputError
from mwee_dask.frontends.destination import open_file, replacing
from mwee_dask.frontends.report import charts, facts, gallery, matrices, pictures
from mwee_dask.job.descriptions import Run
from mwee_dask.job.planning.memory import size
from mwee_dask.job.reader import RunReader
from mwee_dask.storage.readers.files import count


def write_report(run: Run, out: str) -> str:
    """Write the page to ``out``, and return a line for the user."""
    if not out.lower().endswith((".html", ".htm")):
        raise InputError(f"--out must end in .html, which {out} does not")
    with replacing(run, out) as location:
        page = render(run).encode(errors="replace")
        with open_file(location, "wb") as file:
            file.write(page)
    return f"wrote {out} ({size(len(page))})"


def render(run: Run) -> str:
    """Everything is escaped as it enters the templates, so no name or id can become markup."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "colour": pictures.cluster_colour,
        "counted": count,
        "number": "{:,}".format,
        "percent": facts.percent,
        "score": lambda value: f"{value:.2f}" if value >= 0.01 or not value else f"{value:.1g}",
        "bytes": size,
        "value": lambda value: f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}",
        "fixed": lambda value, digits=2: f"{value:.{digits}f}",
    }
    clusters = facts.clusters(run)
    confusion, reader = matrices.confusion(run), RunReader(run)
    is_curve = reader.layout.kind == "signal" or "wavelengths" in run.attrs["input"]
    return templates.get_template("page.html").render(
        facts.describe(run),
        version=__version__,
        run=run.attrs,
        clusters=clusters,
        gallery=gallery.collect(run, clusters),
        sample_map=charts.sample_map(reader, clusters),
        curves=charts.mean_curves(run, clusters, reader.layout.size) if is_curve else None,
        ends=charts.feature_axis(run, reader.layout.size)[0][[0, -1]].tolist(),
        affinity=matrices.affinity(run),
        confusion=confusion,
        maps=matrices.maps(run, confusion),
    )
