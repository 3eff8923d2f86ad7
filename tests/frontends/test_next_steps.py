"""Matching an earlier run, known labels, rejecting new samples, and the scores for each class."""

import csv

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import mwee_dask
from mwee_dask import ClusteringWarning, SubspaceClustering
from mwee_dask.job.stages import number
from mwee_dask.maths.numbering import continued
from mwee_dask.maths.scores import class_accuracies, scores
from tests.frontends.stored_runs import PINNED, saved, submitted, subspaces

X, CLASSES = subspaces(clusters=6, each=60)
EVEN = np.arange(len(X)) % 2 == 0


def pinned(n_clusters):
    return SubspaceClustering(n_clusters, noise="none", loss="squared", alpha=8)


def stored(folder, name, rows, *options):
    data = saved(folder / f"{name}.zarr", X=X[rows], y=CLASSES[rows])
    return submitted(
        data, folder / name, "--array", "X", "--truth", "y", "--clusters", "truth", *PINNED, *options
    )


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("dictionary", ["full", "30"])
def test_clusters_keep_their_numbers_and_all_that_follows_copes_with_gaps(
    tmp_path, command, monkeypatch, dictionary
):
    monkeypatch.setattr(number, "_MATCHED", 100)
    old = np.flatnonzero(EVEN & (CLASSES < 4))
    first = stored(tmp_path, "first", old)
    was = np.append(first.labels[::30], 4)
    new = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(CLASSES, [0, 2, 3, 4])))
    second = stored(tmp_path, "second", new, "--match", first.location, "--dictionary", dictionary)
    assert (second.labels == was[CLASSES[new]]).all()
    assert second.n_clusters == 4 and second.cluster_numbers == sorted(was[[0, 2, 3, 4]])
    assert second.attrs["cluster_sizes"] == np.bincount(second.labels).tolist()
    changes = {row["cluster"]: (row["change"], row["earlier"]) for row in second.attrs["match"]["changes"]}
    grown = {label: ("grew", [label]) for label in was[[0, 2, 3]]}
    assert changes == grown | {4: ("new", []), None: ("vanished", [was[1]])}
    told = command("status", second.location).out
    assert "4 is new" in told and f"{was[1]} vanished" in told
    assert not list((tmp_path / "second").rglob("match"))

    finer = second.labels_at(5)
    assert len(set(zip(finer, second.labels, strict=True))) == 5 and set(finer) - set(second.labels) == {5}
    assert set(second.labels_at(2)) == {0, 1}
    assert (
        command("predict", second.location, tmp_path / "second.zarr", "--out", tmp_path / "again").status == 0
    )
    again = mwee_dask.load(tmp_path / "again")
    assert (again.labels == second.labels).all() and again.cluster_numbers == second.cluster_numbers


def test_a_run_can_replace_the_one_that_it_matches(tmp_path):
    was = stored(tmp_path, "run", np.flatnonzero(CLASSES < 3)).labels
    data = saved(tmp_path / "more.zarr", X=X[:240][::-1])
    options = "--clusters", 4, "--match", tmp_path / "run", "--force", *PINNED
    for _ in range(2):
        assert submitted(data, tmp_path / "run", *options).labels[::-1].tolist() == [*was, *[3] * 60]


def test_a_run_of_other_features_is_refused_before_any_work(tmp_path, command):
    first, data = stored(tmp_path, "first", CLASSES < 2), saved(tmp_path / "narrow.zarr", X=X[:, :20])
    words = "submit", data, "--clusters", 2, "--out", tmp_path / "second", "--match"
    assert "earlier run's samples have 24 features" in command(*words, first.location).refusal()
    assert "does not exist" in command(*words, tmp_path / "none").refusal()
    assert not (tmp_path / "second").exists()


def test_splits_and_mergers_are_told_apart():
    labels = np.repeat([0, 0, 1, 2, 3, 4], [30, 20, 30, 20, 40, 50])
    earlier = np.repeat([2, 0, 1, 1, 3, -1], [30, 20, 30, 20, 40, 50])
    earlier[-3:] = 0  # A few of a new class pass for an earlier one.
    numbers, changes = continued(labels, earlier, np.bincount(labels), np.array([20, 50, 30, 40]))
    assert numbers.tolist() == [2, 1, 4, 3, 5]
    assert [(row["cluster"], row["change"], row["earlier"]) for row in changes] == [
        (1, "shrank", [1]),
        (2, "merged", [2, 0]),
        (3, "same", [3]),
        (4, "split", [1]),
        (5, "new", []),
    ]


def test_known_numbers_become_the_labels_and_y_is_ignored():
    classes, known = 9 - CLASSES, np.full(len(X), np.nan)
    some = np.flatnonzero((np.arange(len(X)) % 60 < 4) & (CLASSES < 5))
    known[some] = classes[some]
    model = pinned(6).fit(X, known=known)
    assert (model.labels_ == np.where(CLASSES < 5, classes, 0)).all()
    assert model.cluster_names_ == [*[""] * 5, *"56789"] and model.n_clusters_ == 6
    assert (model.predict(X) == model.labels_).all() and (model.labels_at(6) == model.labels_).all()
    assert pinned(6).fit(X, known).cluster_names_ is None
    with pytest.raises(ValueError, match="known has 5 classes"):
        pinned(4).fit(X, known=known)
    with pytest.raises(ValueError, match="known has labels of shape"):
        pinned(6).fit(X, known=known[1:])


def test_known_names_stay_on_their_samples_and_reach_exports_and_later_runs(tmp_path, command):
    names = np.where(np.arange(180) % 60 < 5, np.array(["owl", "=cat", ""])[CLASSES[:180]], "")
    names[70] = "owl"  # The user's word stands, although the data says otherwise.
    data = saved(tmp_path / "data.zarr", X=X[:180], some=names)
    plain = "--array", "X", "--clusters", 3, *PINNED
    submitted(data, tmp_path / "run", *plain)
    run = submitted(data, tmp_path / "run", *plain, "--known", "some")
    assert run.attrs["cluster_names"] == ["=cat", "owl", ""] and run.attrs["blocks"]["reused"]
    expected = np.array([1, 0, 2])[CLASSES[:180]]
    expected[70] = 1
    assert (run.labels == expected).all() and run.confidence[70] == 1
    assert len(set(zip(run.labels_at(8), run.labels, strict=True))) == 8
    assert "0 is '=cat', 1 is 'owl'" in command("status", run.location).out
    assert command("export", run.location, "--out", tmp_path / "out.csv").status == 0
    assert [row["name"] for row in rows_of(tmp_path / "out.csv")[10::59]] == ["owl", "'=cat", ""]
    later = submitted(data, tmp_path / "later", *plain, "--match", run.location)
    assert later.attrs["cluster_names"] == run.attrs["cluster_names"]
    words = "submit", data, "--out", tmp_path / "few", *plain, "--known", "some", "--clusters"
    assert "2 classes" in command(*words, 1).refusal()
    assert "needs --truth" in command(*words, "truth").refusal()


def test_samples_of_an_unseen_class_score_low_and_are_rejected():
    model, unseen = pinned(5).fit(X[EVEN & (CLASSES < 5)]), CLASSES[~EVEN] == 5
    assert roc_auc_score(~unseen, model.score_samples(X[~EVEN])) > 0.99
    with pytest.warns(ClusteringWarning, match="does not resemble"):
        labels = model.predict(X[~EVEN])
    kept = model.predict(X[~EVEN], reject=True)
    assert (labels >= 0).all() and ((kept == labels) | (kept == -1)).all()
    assert (kept[unseen] == -1).mean() > 0.9 and (kept[~unseen] == -1).mean() <= 0.05


def test_predict_says_whether_the_data_resembles_the_runs(tmp_path, command):
    run = stored(tmp_path, "run", EVEN & (CLASSES < 3))
    alike = saved(tmp_path / "alike.zarr", X=X[~EVEN & (CLASSES < 3)])
    verdict = command("predict", run.location, alike, "--out", tmp_path / "a", "--json").json["verdict"]
    assert verdict["grade"] == "good" and "data resembles" in verdict["reasons"][0]

    other = saved(tmp_path / "other.zarr", X=np.vstack([X[150:], np.zeros_like(X[:1])]))
    verdict = command("predict", run.location, other, "--out", tmp_path / "b", "--json").json["verdict"]
    assert verdict["grade"] == "poor" and "does not resemble" in verdict["reasons"][0]
    assert verdict["expected_accuracy"] < 0.2
    result = command(*verdict["advice"][0].partition("\n")[2].split()[1:], "--json").json
    rejected = mwee_dask.load(tmp_path / "b")
    assert result["unclustered"] == 1
    assert result["resemblance"] == {
        "unfamiliar": np.count_nonzero(rejected.labels < 0) - 1,
        "rejected": True,
    }
    assert (rejected.labels[30:] == -1).mean() > 0.95 and (rejected.labels[:30] >= 0).mean() > 0.9
    assert ((rejected.labels_at(2) < 0) == (rejected.labels < 0)).all()
    assert command("export", rejected.location, "--out", tmp_path / "b.csv").status == 0
    exported = [float(row["resemblance"]) for row in rows_of(tmp_path / "b.csv")]
    assert exported == pytest.approx(rejected.resemblance, abs=1e-5)


def test_kappa_and_each_classs_accuracy(tmp_path, command):
    truth = np.repeat([0, 1, 2], [10, 6, 4])
    labels = np.array([*[2] * 8, 0, -1, *[0] * 5, 2, 1, 1, 3, 0])
    assert class_accuracies(truth, labels).tolist() == [0.8, 5 / 6, 0.5]
    as_classes = np.array([1, 2, 0, 3, -1])[labels]
    assert scores(truth, labels)["kappa"] == pytest.approx(cohen_kappa_score(truth, as_classes))
    run = stored(tmp_path, "run", CLASSES > 3)
    assert run.n_clusters == 2 and run.attrs["scores"]["class_accuracy"] == {"4": 1, "5": 1}
    assert "kappa 1.0000\nby class  4: 100.0%, 5: 100.0%" in command("status", run.location).out
