import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal

X = numbers(12, 5) - 50
FRAME = pd.DataFrame(X, columns=list("abcde"))
CLEAN = FRAME.to_csv(index=False)
BARE = CLEAN.partition("\n")[2]


@pytest.fixture
def save(tmp_path):
    def save(text, name="a.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    bom=st.sampled_from(["", "\ufeff"]),
    title=st.sampled_from([[], ["Results of 2024"], ["Run 7, raw", ""], ["Title_____"], ["# note"]]),
    header=st.sampled_from([None, list("abcde"), list(range(5))]),
    index=st.booleans(),
    blank=st.sampled_from([[], [""], ["  "], ["_____"]]),
    where=st.integers(1, 13),
)
def test_saved_forms_give_the_clean_rows(
    tmp_path_factory, marks, newline, bom, title, header, index, blank, where
):
    text = pd.DataFrame(X, columns=header).to_csv(
        sep=marks[0], decimal=marks[1], header=bool(header), index=index
    )
    lines = text.splitlines()
    lines[where:where] = blank
    path = tmp_path_factory.getbasetemp() / "form.csv"
    path.write_bytes((bom + newline.join(title + lines).replace("_____", marks[0] * (4 + index))).encode())
    assert_reads(path, X)


@pytest.mark.parametrize(
    "text",
    [
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace("\n", ",\n"),
        "a,b,c,d,e\n" + FRAME.set_axis(range(1, 13)).to_csv(header=False),
        FRAME.set_axis([f"#{row}" for row in range(12)]).to_csv(header=False),
        FRAME.set_axis(range(12)[::-1]).to_csv(),
        FRAME.assign(label=[1, 2] * 6, sample_id=range(50, 74, 2), note="a\nb").to_csv(index=False),
    ],
    ids=["savetxt", "trailing comma", "R", "hash ids", "shuffled index", "named extras"],
)
def test_other_writers(save, text):
    assert_reads(save(text), X)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows of numbers"),
        (CLEAN[:-45], "truncated"),
        ("1.5,2\n" + BARE, "has 2 fields where the others have 5"),
        (CLEAN + "\n1,2,oops,4,5\n", "row 12 (line 15), column c holds 'oops'"),
        (CLEAN + "1,2,3,4,5.5\n" * 99_000 + "1,x,3,4,5", "row 99012 (line 99014), column b holds 'x'"),
        ("#DIV/0!,2,9,4,5\n" + BARE, "line 1, column 0 holds '#DIV/0!'"),
        ("400,410,420,430,440\n" + BARE, "--header yes"),
        ("a\tb\n1,234\t2\n5\t3,456\n", "--decimal comma"),
        ("a,b\n5%,1\n7%,2\n", "'5%'"),
        (FRAME.set_axis([*"abcdefghijk", "Total"]).to_csv(), "summary"),
        (FRAME.assign(f=[0, 1] * 6).to_csv(index=False, header=False), "--truth 5"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("1," * 20_001 + "1\n", "the limit is 20,000"),
    ],
    ids=lambda value: str(value)[:20].encode("unicode_escape").decode(),
)
def test_refusals_name_the_file_and_the_cause(save, text, cause):
    path = save(text)
    message = refusal(path)
    assert message.startswith(str(path))
    assert cause in message


def test_options_settle_doubts(save):
    assert_reads(save("400,410,420,430,440\n" + BARE), X, header="yes")
    assert opened(save("400,410,420,430,440\n" + BARE), header="no").n_samples == 13
    assert_reads(save("a\tb\n1,234\t2\n5\t3,456\n"), [[1.234, 2], [5, 3.456]], decimal="comma")
    assert_reads(save(CLEAN), X[:, [4, 0, 1]], columns="e,0:2")
    assert_reads(save(CLEAN), X[:, 2:4], ignore_columns="[ab],-1")
    assert_reads(save(CLEAN), X[:, [0, 2, 1, 3]], columns=":4", layout="2x2", order="F")


def test_ids_labels_and_missing_values(save):
    path = save("who,a,b,kind\n007,1.5,NA,cat\n,,,\n=1+1,,2,\n<b>x</b>,-9,4,1.0\n8,5,6,1\n")
    expected = [[1.5, np.nan], [np.nan, 2], [np.nan, 4], [5, 6]]
    source = assert_reads(path, expected, id="who", truth="kind", nodata=-9)
    assert (ids_of(source), labels_of(source)) == (["007", "=1+1", "<b>x</b>", "8"], ["cat", None, "1", "1"])
    assert "left out 1 row with nothing but separators" in source.notes


def test_sorted_labels_among_pixels_are_noticed(save):
    pixels = pd.DataFrame(numbers(40, 9, dtype="u1"))
    for labels in (1, [1] * 37 + [2] * 3):
        assert "--truth 9" in refusal(save(pixels.assign(z=labels).to_csv(index=False, header=False)))
    pixels[[0, 4]] = 0
    assert_reads(save((pixels / 255).to_csv(index=False, header=False)), pixels.to_numpy() / 255)


def test_remote_tables():
    FRAME.to_csv("memory://tables/a.csv")
    FRAME.to_parquet("memory://tables/a.parquet")
    assert_reads("memory://tables/a.csv", X)
    assert_reads("memory://tables/*.parquet", X)


def test_column_that_starts_empty_is_kept(save):
    source = opened(save("a,b,c\n" + "1.5,2.5,\n" * 2000 + "1.5,2.5,3.5\n"))
    assert source.record()["columns"] == ["a", "b", "c"]


def test_shards(save, tmp_path):
    save(FRAME[:7].to_csv(), "0.csv")
    save(FRAME[:0].to_csv(), "1.csv")
    save(gzip.compress(FRAME[7:].to_csv(sep=";", decimal=",").encode()), "2.csv.gz")
    assert ids_of(assert_reads(tmp_path, X)) == list(range(12))
    save(FRAME.rename(columns={"a": "z"}).to_csv(), "3.csv")
    assert "only one has a, z" in refusal(tmp_path)


def test_parquet_columns(tmp_path):
    path, frame = tmp_path / "a.parquet", FRAME.astype("f4").set_axis(list("mnopqrstuvwx"))
    frame.assign(kind=pd.Categorical(["u", "v"] * 6)).to_parquet(path, row_group_size=5)
    source = assert_reads(path, X.astype("f4"), truth="kind")
    assert (source.dtype, ids_of(source), labels_of(source)) == ("f4", list("mnopqrstuvwx"), ["u", "v"] * 6)
    assert labels_of(opened(path, truth=f"{path}:kind")) == ["u", "v"] * 6
    path.write_bytes(path.read_bytes()[:-9])
    assert "truncated" in refusal(path)
    pq.write_table(pa.table({"a": pa.array([1, None], pa.uint8()), "b": pa.array([3, 4], pa.uint8())}), path)
    assert_reads(path, [[1, 3], [np.nan, 4]])


@pytest.mark.parametrize("type", [pa.list_(pa.float64()), pa.list_(pa.float64(), 5)])
def test_parquet_embeddings(tmp_path, type):
    for part in range(2):
        rows = slice(6 * part, 6 * part + 6)
        table = {
            "id": np.arange(12)[rows] * 3,
            "score": X[rows, 0],
            "vector": pa.array(X[rows].tolist(), type),
        }
        pq.write_table(pa.table(table), tmp_path / f"{part}.parquet", row_group_size=4)
    (tmp_path / "_SUCCESS").touch()
    source = assert_reads(tmp_path, X)
    assert ids_of(source) == list(range(0, 36, 3))
    assert any("score" in note for note in source.notes)


def test_parquet_lists_that_are_null_or_ragged(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"v": [None, [1, 2], [3, 4]]}), path)
    assert_reads(path, [[np.nan, np.nan], [1, 2], [3, 4]])
    pq.write_table(pa.table({"v": [[1.0, 2], [3], [4, 5, 6]]}), path)
    assert "row 1, column v has 1 number" in refusal(path)
