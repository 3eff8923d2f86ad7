"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
from sklearn.datasets import make_blobs

from benchmarks.datasets import subspaces
from mwee_dask import SubspaceClustering
from mwee_dask.frontends import estimator, manual
from mwee_dask.job.settings.parts import PenaltySettings
from mwee_dask.maths.cut import cuts
from mwee_dask.maths.cut.cutters import CUTTERS
from mwee_dask.maths.cut.views import VIEWS
from mwee_dask.maths.penalties import PENALTIES
from mwee_dask.maths.scores import scores

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_commands_and_every_python_example(tmp_path, monkeypatch, command):
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    monkeypatch.chdir(tmp_path)
    lines = re.findall(r"mwee-dask (\w+ (?:jobs|runs|data)/.*)", "".join(blocks(PAGES[0], "sh")))
    assert len(lines) >= 3
    for line in lines:
        ended = command(*shlex.split(line, comments=True))
        assert ended.status == 0, ended.err
    assert command("submit", "jobs/demo.toml", "--json").json["scores"]["accuracy"] > 0.99
    shutil.copytree("runs/demo.zarr", "run.zarr")
    for page in PAGES:
        names = {"__name__": __name__}
        for example in blocks(page, "python") if page.stem != "contributing" else ():
            exec(compile(example, page.name, "exec"), names)
    assert doctest.testmod(estimator).failed == 0


def test_the_tables_of_options_are_fresh():
    page = (ROOT / "docs/options.md").read_text()
    assert page == manual.with_fresh_tables(page), "run: python -m mwee_dask.frontends.manual"
    assert manual.with_fresh_tables(page.replace("| `--cut` |", "| `--stale` |")) == page


def test_a_view_and_a_cut_are_one_file_and_one_line_each(monkeypatch):
    names = {}
    exec("".join(blocks(ROOT / "docs/contributing.md", "python")[:2]), names)
    monkeypatch.setitem(VIEWS, "sphered", names["Sphered"]())
    monkeypatch.setitem(CUTTERS, "gentle linkage", names["gentle_linkage"])
    monkeypatch.setattr(cuts, "_LISTED_CANDIDATES", 100)
    samples, truth = make_blobs(200, 10, centers=3, cluster_std=3, random_state=0)
    model = SubspaceClustering(3).fit(samples)
    assert scores(truth, model.labels_)["accuracy"] > 0.98
    assert "sphered, gentle linkage" in model.summary_["cut"]["scores"]


def test_a_penalty_is_one_file_and_one_line(monkeypatch):
    module = ModuleType("mwee_dask.maths.penalties.nonnegative")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(blocks(ROOT / "docs/contributing.md", "python")[-1], vars(module))
    monkeypatch.setitem(PENALTIES, "nonnegative", "nonnegative:NonNegative")
    declared = PenaltySettings.__dataclass_fields__["name"].metadata["option"]
    monkeypatch.setitem(vars(declared), "choices", tuple(PENALTIES))
    samples, truth = subspaces(30, 4, 3, 60, 0.02)
    model = SubspaceClustering(3, penalty="nonnegative").fit(samples)
    assert scores(truth, model.labels_)["accuracy"] == 1 and (model.coefficients_.data > 0).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
