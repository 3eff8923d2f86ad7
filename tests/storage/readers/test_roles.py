"""What comes with the samples: ids, feature names, texts and known labels."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal, rows_of
from tests.storage.readers.writers import VECTORS, cells, genes, words

X = numbers(14, 6).round(2)
TEXTS = [f'line {row},\n"é" 1' for row in range(14)]
SEEN = np.array([-1, np.nan, 5, 7, *[-1] * 10])
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    "form", ["word2vec", "10x", "loom", "mtx", "h5ad csc", "gene order", "list in a cell"]
)
def test_ids_and_feature_names(tmp_path, form):
    source = opened(VECTORS[form](tmp_path, X))
    assert ids_of(source) == words(X)
    assert source.record().get("feature_names") == (
        None if form in ("word2vec", "list in a cell") else genes(X)
    )


def test_word_vectors_that_were_cut_short(tmp_path):
    path = VECTORS["word2vec"](tmp_path, X)
    path.write_text("".join(path.read_text().splitlines(True)[:-1]))
    assert "counts 14 rows, and it has 13" in refusal(path)
    assert ids_of(opened(VECTORS["glove"](tmp_path, X)))[:5] == ['"', "the", '12"', '"a', "1990"]


def test_shards_with_other_genes_are_refused(tmp_path):
    cells(X).write_h5ad(tmp_path / "a.h5ad")
    cells(X)[:, 1:].copy().write_h5ad(tmp_path / "b.h5ad")
    assert "b.h5ad: it lacks 1 feature" in refusal(tmp_path)


@pytest.mark.parametrize("name", [None, "sample_id"])
def test_range_index_gives_the_ids(tmp_path, name):
    pd.DataFrame({"v": list(X)}, pd.RangeIndex(1, 15, name=name)).to_parquet(tmp_path / "a.parquet")
    assert ids_of(assert_reads(tmp_path / "a.parquet", X)) == list(range(1, 15))


def test_empty_vectors_are_missing_samples(tmp_path):
    frame, expected = pd.DataFrame({"id": words(X), "v": [[], None, *X[2:].tolist()]}), X.copy()
    expected[:2] = np.nan
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for name in ("a.parquet", "a.csv"):
        assert_reads(tmp_path / name, expected)


def test_printed_vectors_that_are_short_or_no_samples(tmp_path):
    path = tmp_path / "a.csv"
    pd.DataFrame(
        {"id": words(X), "v": [np.array2string(row, threshold=3, edgeitems=2) for row in X], "s": X[:, 0]}
    ).to_csv(path)
    assert "cut short" in refusal(path)
    pd.DataFrame(X, columns=genes(X)).assign(size="[3, 4]").to_csv(path)
    assert_reads(path, X)


def test_structs_and_bytes_beside_other_columns(tmp_path):
    path, place = tmp_path / "a.parquet", [{"lat": 1.5, "lon": 2.5}] * len(X)
    for columns in ({"v": X.tolist()}, dict(zip(genes(X), X.T, strict=True))):
        pq.write_table(pa.table({"place": place, **columns}), path)
        assert_reads(path, X)
    pq.write_table(pa.table({"score": X[:, 0], "v": [row.repeat(2).tobytes() for row in X]}), path)
    assert "column v holds bytes" in refusal(path)


def test_partition_keys_are_labels_and_no_features(tmp_path):
    path = VECTORS["hive"](tmp_path, X)
    assert labels_of(assert_reads(path, X, truth="year")) == ["2020"] * 7 + ["2021"] * 7
    (path / "_delta_log").mkdir()
    (path / "_delta_log/1.json").write_text('{"remove":{"path":"year=2020/part-0.parquet"}}')
    assert "Delta table" in refusal(path)


def test_parquet_needs_no_pandas(tmp_path):
    pq.write_table(pa.table({"id": words(X), "kind": [1, 2] * 7, "v": X.tolist()}), tmp_path / "a.parquet")
    code = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *more):\n"
        "        if name == 'pandas': raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "from mwee_dask.storage.readers import ReadOptions, open_input\n"
        "data = open_input(sys.argv[1], ReadOptions(truth='kind'))\n"
        "print(next(data.blocks()).shape, next(data.ids(1))[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip() == "(14, 6) w0"


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.npz", "a.h5ad"])
def test_texts_and_known_labels(tmp_path, name):
    path, frame = tmp_path / name, pd.DataFrame(X, columns=genes(X)).assign(body=TEXTS, seen=SEEN)
    data = cells(X)
    data.obs = data.obs.assign(body=TEXTS, seen=SEEN)
    savers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".h5ad": data.write_h5ad}
    savers.get(path.suffix, lambda path: np.savez(path, X=X, body=TEXTS, seen=SEEN))(path)
    source = assert_reads(path, X, text="body", known="seen")
    assert [piece.tolist() for piece in source.texts(5)] == [TEXTS[:5], TEXTS[5:10], TEXTS[10:]]
    assert (source.known().names, source.known().codes.tolist()) == (["5", "7"], [-1, -1, 0, 1, *[-1] * 10])
    assert source.truth() is None
    assert opened(path, truth="seen").texts(5) is None


def test_known_labels_of_a_few_ids(tmp_path):
    (tmp_path / "few.csv").write_text("id,label\nw3,cat\nw1,dog\n")
    known = opened(VECTORS["list"](tmp_path, X), known=str(tmp_path / "few.csv")).known()
    assert (known.names, known.codes.tolist()) == (["cat", "dog"], [-1, 1, -1, 0, *[-1] * 10])


def test_folders_above_a_glob_are_literal(tmp_path):
    (tmp_path / "[2024]").mkdir()
    np.save(tmp_path / "[2024]/a.npy", X)
    assert_reads(tmp_path / "[2024]/*.npy", X)


@pytest.mark.parametrize("layout", ["3x2", None])
def test_pixels_that_have_names_are_aligned_and_upright(tmp_path, layout):
    cells(X)[:, [3, 0, 5, 1, 2, 4]].copy().write_h5ad(tmp_path / "a.h5ad")
    source = opened(tmp_path / "a.h5ad", order="F", layout=layout)
    source.align(genes(X), "the run")
    source.turn_upright(lambda rows: (2, 3))
    np.testing.assert_array_equal(rows_of(source), X.reshape(-1, 2, 3).transpose(0, 2, 1).reshape(-1, 6))
