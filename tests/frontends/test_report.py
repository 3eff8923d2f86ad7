import ast
import base64
import io
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mwee_dask
from mwee_dask.errors import InputError
from mwee_dask.frontends.report import charts, facts, gallery, matrices, pictures, write_report
from mwee_dask.job.reader import RunReader
from tests.frontends.browser import chromium, visit
from tests.frontends.stored_runs import PINNED, command, saved, submitted, subspaces

ROBUST = ("--noise", "none", "--loss", "welsch", "--alpha", "8")


def decoded(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))


class Page(HTMLParser):
    """A run's report, checked for what every report must be: self-contained, and drawn from numbers."""

    def __init__(self, run, out, damaged=False):
        super().__init__()
        self.tags, self.parts, self.images = [], [], []
        assert command("report", run.location, "--out", out) == 0
        self.source = out.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(" ".join(self.parts).split())
        assert not {"script", "link", "iframe"} & set(self.tags) and "url(" not in self.source
        assert not re.search(r"\b(nan|inf)\b", self.text)
        assert ("missing or damaged" in self.text) == damaged

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        for name, value in attrs:
            assert not name.startswith("on") and (name != "href" or value.startswith("#"))
            if name == "src":
                assert value.startswith("data:image/png;base64,")
                self.images.append(decoded(value))
            elif name in ("d", "style", "x", "y", "cy", "height"):
                assert "nan" not in value and "inf" not in value

    def handle_data(self, data):
        self.parts.append(data)


def run_of(folder, samples, *options, **arrays):
    source = saved(folder / "in.zarr", samples=samples, **arrays)
    return submitted(source, folder / "run", "--array", "samples", *options)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((24,), (), "Bars are the features"),
        ((600,), ("--layout", "signal", *ROBUST), "the welsch loss set aside"),
        ((6, 5), PINNED, "nothing was set aside"),
        ((6, 5, 3), ROBUST, "Missing values are light blue"),
        ((8, 7), ("--noise", "edges", "--loss", "squared"), "nothing was set aside"),
        ((8, 7, 3), ("--noise", "ipid-masked"), "masked as occluded"),
        ((12, 2), ("--layout", "tracks"), "Tracks in the image plane"),
        ((24,), (*PINNED, "--dictionary", 20), "atoms in the dictionary 20"),
        ((24,), (*PINNED, "--project", 12), "projected to 12 dimensions"),
        ((24,), ("--method", "tsc", "--cut", "spectral"), "3 eigenvectors"),
    ],
)
def test_each_kind_of_run_with_missing_values_and_an_empty_sample(tmp_path, shape, options, expected):
    samples, classes = subspaces(shape=shape)
    samples[5] = samples[::2, 3] = np.nan
    run = run_of(tmp_path, samples, "--clusters", 3, "--truth", "classes", *options, classes=classes)
    shutil.rmtree(tmp_path / "in.zarr")
    page = Page(run, tmp_path / "report.html")
    for words in (expected, "Cluster 2", "Label -1 went to 1 sample", "missing values", "Confusion matrix"):
        assert words in page.text
    assert page.source.count('class="chosen"') >= bool(run.attrs["pilot"]) + ("scores" in run.attrs["cut"])
    assert page.text.index(run.attrs["verdict"]["reasons"][0]) < page.text.index("Median confidence")
    if shape == (6, 5, 3):
        assert any(image.shape == (6, 5, 3) and np.ptp(image[0], axis=1).any() for image in page.images)


def test_names_stay_text_and_folders_stay_private(tmp_path):
    samples, classes = subspaces(each=8)
    names = [f'<b>x</b>"><script>{row}</script>{{{{1}}}}' for row in range(len(samples))]
    source = saved(
        tmp_path / "<u>in.zarr",
        samples=samples,
        names=names,
        classes=np.array(["<s>", "&amp;", "=1+1"])[classes],
    )
    run = submitted(source, tmp_path / "run", "--id", "names", "--truth", "classes", "--clusters", 3, *PINNED)
    page = Page(run, tmp_path / "report.html")
    assert set(names) & set(page.parts)
    assert {"<s>", "&amp;", "=1+1", "<u>in.zarr"} <= set(page.parts)
    assert not {"u", "s"} & set(page.tags) and str(tmp_path) not in page.source


def test_the_pictures_are_the_samples_and_the_map_marks_what_was_hidden(tmp_path):
    samples = subspaces(shape=(12, 10))[0]
    for row, image in enumerate(samples):
        image[row % 12, row % 9] = 15
    run = run_of(tmp_path, samples, "--clusters", 3, *ROBUST)
    found = gallery.collect(run, facts.clusters(run))
    for cluster, typical, doubtful in found.rows:
        assert not {shown.id for shown in typical} & {shown.id for shown in doubtful}
        assert all(shown.confidence < 0.7 for shown in doubtful)
        for shown in typical + doubtful:
            assert run.labels[int(shown.id)] == cluster.label
            picture = decoded(shown.drawing.image)[..., 0]
            assert np.corrcoef(picture.ravel(), samples[int(shown.id)].ravel())[0, 1] > 0.9
    assert {shown.label for shown in found.noise} == {0, 1, 2}
    for shown in found.noise:
        assert decoded(shown.heat)[int(shown.id) % 12, int(shown.id) % 9].tolist() == [0x5E, 0x1A, 0x1C]


def test_the_affinity_is_sorted_and_the_confusions_are_counted(tmp_path, monkeypatch):
    samples, classes = subspaces()
    order = np.random.default_rng(0).permutation(90)
    classes[:4] = 1
    run = run_of(
        tmp_path, samples[order], "--clusters", 3, "--truth", "classes", *PINNED, classes=classes[order]
    )
    image = matrices.affinity(run)["image"]
    ink = (255 - decoded(image)[..., 0]).reshape(3, 30, 3, 30).sum(axis=(1, 3))
    assert np.trace(ink) > 0.9 * ink.sum()
    monkeypatch.setattr(matrices, "CHUNK", 37)
    assert matrices.affinity(run)["image"] == image
    confusion = matrices.confusion(run)
    assert [[count for count, _ in cells] for *_, cells in confusion.rows] == [
        [26, 0, 0],
        [4, 30, 0],
        [0, 0, 30],
    ]
    assert confusion.mistakes == [("1", confusion.columns[0], 4, 34)]


def test_a_cube_shows_its_labels_as_a_map(tmp_path):
    cube = subspaces()[0].reshape(9, 10, 24)
    cube[4, 4] = np.nan
    run = run_of(tmp_path, cube, "--feature-axis", 2, "--clusters", "auto", *PINNED)
    page = Page(run, tmp_path / "report.html")
    colours = ["#" + pixel.tobytes().hex() for pixel in page.images[0].reshape(-1, 3)]
    assert colours == [pictures.cluster_colour(label) for label in run.labels]
    assert "best supported first" in page.text and "Mean of each cluster" in page.text


@pytest.mark.parametrize(("clusters", "each"), [(1, 1), (1, 20), (500, 3)])
def test_one_cluster_and_many(tmp_path, clusters, each):
    samples, classes = subspaces(clusters, each, (8, 8), dimension=1)
    options = ("--clusters", clusters, "--truth", "classes", "--cut", "spectral", "--sample-axis", 0, *PINNED)
    page = Page(run_of(tmp_path, samples, *options, classes=classes), tmp_path / "report.html")
    assert f"in.zarr: {clusters} cluster" in page.text and len(page.source) < 1e6
    assert clusters == 1 or "The 484 other clusters" in page.text


def test_a_prediction_and_runs_that_have_lost_files(tmp_path):
    samples = subspaces()[0]
    run, out = run_of(tmp_path, samples[::2], "--clusters", 3, *PINNED), tmp_path / "report.html"
    assert (
        command(
            "predict",
            run.location,
            saved(tmp_path / "new.zarr", x=samples[1:20:2]),
            "--out",
            tmp_path / "next",
        )
        == 0
    )
    predicted = mwee_dask.load(tmp_path / "next")
    text = Page(predicted, out).text
    assert (
        "assigned to the clusters of run" in text
        and "2 clusters got no sample" in text
        and "Affinity" in text
    )
    shutil.rmtree(tmp_path / "run/work")
    assert "Typical" in Page(predicted, out, damaged=True).text
    assert "Affinity" in Page(run, out, damaged=True).text

    (tmp_path / "index.html").write_text("<p>mine</p>")
    for name, cause in [
        ("index.html", "not written by"),
        ("run/a.html", "the run"),
        ("a.pdf", "must end in"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_report(run, str(tmp_path / name))


def test_a_merged_class_shows_in_the_map_and_the_typical_samples(tmp_path):
    samples, classes = subspaces()
    run = run_of(tmp_path, samples, "--clusters", 2, *PINNED)
    merged = int(np.argmax(run.attrs["cluster_sizes"]))
    assert len(set(classes[run.describe(4)[merged].typical])) == 2
    path = charts.sample_map(RunReader(run), facts.clusters(run))["groups"][merged][1]
    first, second = np.array(re.findall(r"M(\d+) (\d+)", path), float).reshape(2, 30, 2)
    assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 3 * first.std(axis=0).max()
    assert "--clusters 3" in (page := Page(run, tmp_path / "report.html")).text
    assert str(tmp_path) not in page.source


def test_a_run_of_format_1_has_no_verdict(tmp_path):
    run = mwee_dask.load(Path(__file__).parents[1] / "storage/format-1/run.zarr")
    text = Page(run, tmp_path / "report.html").text
    assert "No verdict" in text and "share of weight" in text and "Map of the samples" in text
    assert run.means.shape == (3, 20) and len(run.bases) == 3


def test_in_a_browser_it_fits_a_phone_follows_the_theme_and_runs_no_text(tmp_path):
    samples, classes = subspaces(each=12)
    texts = [f"<img src=x onerror=document.title=1> topic{label} {'w' * 90}" for label in classes]
    names = np.char.add("a_long_name_" * 9, classes.astype(str))
    options = ("--text", "texts", "--truth", "classes", "--clusters", 3, *PINNED)
    out = tmp_path / "report.html"
    Page(run_of(tmp_path, samples, *options, texts=texts, classes=names), out)
    with chromium() as browser:
        for width, theme, media, paper in [
            (375, "dark", "screen", "rgb(20, 24, 30)"),
            (1200, "light", "screen", "rgb(255, 255, 255)"),
            (720, "dark", "print", "rgb(255, 255, 255)"),
        ]:
            visit(browser, out, width, theme, media)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            assert browser.execute_script("return getComputedStyle(document.body).backgroundColor") == paper
            assert browser.execute_script("return [...document.images].every(image => image.naturalWidth)")
            assert browser.find_element("id", "verdict").location["y"] < 300
        assert "<img src=x" in browser.find_element("css selector", ".sentence").text
        assert re.fullmatch(r"topic\d", browser.find_element("css selector", ".traits").text)


def test_the_report_reads_no_working_file_itself():
    inside = ("mwee_dask.job.stages", "mwee_dask.job.model", "mwee_dask.job.records")
    for path in Path(facts.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                home = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                assert not any(f"{home}{alias.name}".startswith(inside) for alias in node.names), path
