"""The verdict, and the levels of a result."""

import csv
import shlex
import warnings

import numpy as np
import pytest

import mwee_dask
from mwee_dask import ClusteringWarning, SubspaceClustering
from mwee_dask.frontends.commands import Commands
from mwee_dask.job.verdict import Evidence, Wording, judge_clustering
from mwee_dask.layout import Layout
from tests.frontends.stored_runs import PINNED, saved, submitted, subspaces

X, CLASSES = subspaces(clusters=6)


def pinned(n_clusters):
    return SubspaceClustering(n_clusters, noise="none", loss="squared", alpha=8)


def commands_in(verdict):
    return [shlex.split(advice.partition("\n")[2]) for advice in verdict["advice"] if "\n" in advice]


def test_clear_subspaces_are_good_and_nothing_warns():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ClusteringWarning)
        model = pinned(6).fit(X)
    assert model.verdict_["grade"] == "good" and model.levels_[0] == 6
    assert model.verdict_["expected_accuracy"] == pytest.approx(model.confidence_.mean(), abs=1e-4)
    assert "need not be the classes" in model.verdict_["reasons"][-1]


@pytest.mark.parametrize(("features", "clusters"), [(2, 4), (20, "auto"), (500, 4)])
def test_noise_is_poor(features, clusters):
    with pytest.warns(ClusteringWarning, match="no structure"):
        model = SubspaceClustering(clusters).fit(np.random.default_rng(0).normal(size=(300, features)))
    assert model.verdict_["grade"] == "poor" and model.levels_ == [1]


def test_the_advice_for_a_wrong_count_can_be_pasted_anywhere(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "it's $(my) data.zarr", X=X, y=CLASSES)
    ended = command(
        "submit", "it's $(my) data.zarr", "--array", "X", "--out", "a b", "--clusters", 2, *PINNED
    )
    verdict = mwee_dask.load("a b").attrs["verdict"]
    assert "does not single out 2 clusters" in " ".join(verdict["reasons"])
    assert verdict["grade"] != "good"
    again, export = commands_in(verdict)
    assert f"  {shlex.join(again)}\n" in ended.out
    assert ended.out.index("\nverdict ") > ended.out.index("\nresult ")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert command(*export[1:]).status == 0
    result = command(*again[1:], "--json").json
    assert (result["n_clusters"], result["verdict"]["grade"], result["blocks"]["reused"]) == (6, "good", 1)
    scored = command(*again[1:], "--json", "--truth", "y").json["verdict"]
    assert scored | {"advice": None} == result["verdict"] | {"advice": None}


def test_commands_keep_switches_and_lists_and_lose_secrets():
    values = {"input": "https://me:pw@host.invalid/x.npy?token=t", "out": "/run", "clusters": "3"}
    values |= {"exclude": ("*.a", "b"), "despike": False, "grey": True, "force": True, "seed": 0}
    assert Commands(values).with_clusters(5) == (
        "mwee-dask submit https://host.invalid/x.npy --clusters 5 --seed 0 --no-despike --out /run "
        "--exclude '*.a' --exclude b --grey"
    )


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("image", {}, "photographs"),
        ("flat", {"missing_entries": 6400}, "25% of the entries are missing"),
        ("flat", {"cut": {"pool": 100, "set_aside": 15}}, "15% of the samples are outliers"),
        ("flat", {"n_clusters": 25}, "only 4.0 samples"),
    ],
)
def test_a_cause_is_named_only_where_it_is_seen(kind, changes, cause):
    plain = {"n_clusters": 2, "cluster_sizes": [100], "levels": [], "missing_entries": 0, "unclustered": 0}
    plain |= {"cut": {"pool": 100}}

    def reasons(summary, kind):
        evidence = Evidence(summary, np.full(100, 0.6), Layout(kind, (16, 16)), Wording())
        return " ".join(judge_clustering(evidence)["reasons"])

    assert cause in reasons(plain | changes, kind) and cause not in reasons(plain, "flat")


def test_levels_nest_and_hold_the_results_own_labels():
    samples = np.vstack([X, np.zeros((1, X.shape[1]), X.dtype)])
    model = pinned(3).fit(samples)
    assert (model.labels_at(3) == model.labels_).all()
    coarser = model.labels_at(1)
    for count in (2, 3, 4, 6, 20, 100):
        finer = model.labels_at(count)
        assert finer[-1] == -1 and set(finer[:-1]) == set(range(count))
        assert len(set(zip(finer[:-1], coarser[:-1], strict=True))) == count
        coarser = finer
    assert len(set(zip(model.labels_at(6)[:-1], CLASSES, strict=True))) == 6
    for bad in (0, 10_000, 2.5):
        with pytest.raises(ValueError, match="from 1 to 180"):
            model.labels_at(bad)


def test_runs_and_predictions_export_levels_and_text(tmp_path, command):
    texts = ["=1+1", 'a "b",\nc', *(f"text {number}" for number in range(2, len(X)))]
    data = saved(tmp_path / "data.zarr", X=X, words=texts)
    run = submitted(data, tmp_path / "run", "--clusters", 3, "--array", "X", "--text", "words", *PINNED)
    assert run.text.tolist() == texts and run.levels[0] == 6
    assert command("export", run.location, "--levels", "2,6", "--out", tmp_path / "out.csv").status == 0
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["label_6"]) for row in rows] == pinned(3).fit(X).labels_at(6).tolist()
    assert [row["text"] for row in rows] == ["'=1+1", *texts[1:]]
    for bad, cause in (("0", "from 1 to"), ("2;3", "such as")):
        assert (
            cause in command("export", run.location, "--levels", bad, "--out", tmp_path / "o.csv").refusal()
        )

    assert command("predict", run.location, data, "--out", tmp_path / "new").status == 0
    new = mwee_dask.load(tmp_path / "new")
    assert (new.labels_at(6) == run.labels_at(6)).all() and new.levels == run.levels
    plain = submitted(data, tmp_path / "run", "--clusters", 3, "--array", "X", *PINNED)
    assert plain.text is None and not (tmp_path / "run" / "text").exists()
