import numpy as np
import pandas as pd
import pytest
import scipy.io

from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal
from tests.storage.readers.test_public_files import DATA

WHOLE = numbers(12, 7, 2)
SHOWN = (np.arange(12)[:, None] + np.arange(7)) % 5 > 0
TRACKS = np.where(SHOWN[..., None], WHOLE, np.nan)
IDS, LABELS = np.arange(12) * 3 + 2, np.arange(12) % 2 + 1
NAMES = [str(label) for label in LABELS]
HOMOGENEOUS = np.concatenate([WHOLE.transpose(2, 0, 1), np.ones((1, 12, 7))])


def long_table(names="track frame x y", **more):
    """In no order."""
    tracks, frames = np.nonzero(SHOWN)
    columns = dict(zip(names.split(), (IDS[tracks], frames + 10, *WHOLE[SHOWN].T), strict=True))
    return pd.DataFrame(columns | {"body": LABELS[tracks]} | more).sample(frac=1, random_state=0)


def saved(tmp_path, frame):
    frame.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.mark.parametrize(
    "arrays",
    [
        {"y": HOMOGENEOUS * SHOWN},
        {"y": np.where(SHOWN, HOMOGENEOUS, np.nan)},
        {"points": HOMOGENEOUS, "mask": SHOWN},
        {"points": HOMOGENEOUS, "visibleSparse": SHOWN.T},
        {"points": HOMOGENEOUS, "occluded": ~SHOWN},
    ],
)
@pytest.mark.parametrize("name", ["a.mat", "a.npz"])
def test_homogeneous_points_out_of_view_are_gaps(tmp_path, name, arrays):
    path = tmp_path / name
    scipy.io.savemat(path, arrays) if name == "a.mat" else np.savez(path, **arrays)
    assert str(assert_reads(path, TRACKS).layout) == "tracks of 7 frames"


def test_of_two_sets_of_tracks_the_labelled_one_is_read(tmp_path):
    path, more = tmp_path / "a.mat", np.tile(HOMOGENEOUS, (1, 2, 1))
    data = {"yAll": more, "ySparse": HOMOGENEOUS, "visibleSparse": SHOWN}
    scipy.io.savemat(path, {"Data": data})
    assert "--array Data/yAll" in refusal(path)
    scipy.io.savemat(path, {"Data": data | {"GtLabel": LABELS}})
    assert_reads(path, TRACKS)
    assert labels_of(opened(path, truth="GtLabel")) == NAMES
    assert_reads(path, np.tile(WHOLE, (2, 1, 1)), array="Data.yAll")


def test_a_mask_applies_to_pairs_of_coordinates(tmp_path):
    np.savez(tmp_path / "a.npz", tracks=WHOLE.swapaxes(0, 1), visibility=0.1 + 0.8 * SHOWN.T)
    assert_reads(tmp_path / "a.npz", TRACKS, layout="tracks", sample_axis="1")


def test_masks_that_cannot_be_right_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", y=HOMOGENEOUS * SHOWN, mask=~SHOWN)
    assert "call it occluded" in refusal(tmp_path / "a.npz")
    np.savez(tmp_path / "a.npz", y=HOMOGENEOUS, visible=SHOWN, occluded=SHOWN)
    assert "disagree" in refusal(tmp_path / "a.npz")


def test_three_binary_images_are_no_tracks(tmp_path):
    np.save(tmp_path / "a.npy", numbers(3, 12, 7) > 100)
    assert "does not say where the samples are" in refusal(tmp_path / "a.npy")


def test_kt3dmoseg_as_its_makers_saved_it():
    if not (DATA / "kt3dmoseg.npz").exists():
        pytest.skip("needs the benchmark data")
    with np.load(DATA / "kt3dmoseg.npz") as clean:
        source = opened(DATA / "Seq005_Clip01_Tracks.mat")
        rows = source.direct.read(0, source.n_samples)
        np.testing.assert_allclose(rows.reshape(-1, 20, 2), clean["Seq005_Clip01/x"], rtol=1e-6)


@pytest.mark.parametrize(
    "names",
    ["particle frame x y", "TRACK_ID FRAME POSITION_X POSITION_Y", "trackId t X(px) Y(px)", "id frame x y"],
)
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_long_table(tmp_path, name, names):
    path, frame = tmp_path / name, long_table(names, mass=1.5)
    frame.to_csv(path) if name == "a.csv" else frame.to_parquet(path)
    source = assert_reads(path, TRACKS, truth="body")
    assert (str(source.layout), ids_of(source)) == ("tracks of 7 frames", IDS.tolist())
    assert labels_of(source) == NAMES


def test_trackmate_has_four_header_lines_and_spots_in_no_track(tmp_path):
    lines = [
        "LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME,VISIBILITY",
        "Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame,Visibility",
        "Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame,Visibility",
        ",,,(quality),(micron),(micron),(micron),(sec),,",
        "ID900,900,,1.0,5.0,5.0,0.0,0.0,0,1",
    ]
    for spot, (track, frame, x, y, _) in enumerate(long_table().itertuples(index=False)):
        lines.append(f"ID{spot},{spot},{track},1.0,{x},{y},0.0,{frame / 4},{frame},1")
    (tmp_path / "spots.csv").write_text("\n".join(lines))
    source = assert_reads(tmp_path / "spots.csv", TRACKS)
    assert ids_of(source) == IDS.tolist() and "left out 1 row" in source.notes[1]


@pytest.mark.parametrize("flags", [{"visible": SHOWN}, {"occluded": 1 - SHOWN}])
def test_a_column_may_say_which_points_are_in_view(tmp_path, flags):
    tracks, frames = np.indices(SHOWN.shape)
    columns = {"track": tracks, "frame": frames, "x": WHOLE[..., 0], "y": WHOLE[..., 1]} | flags
    assert_reads(saved(tmp_path, pd.DataFrame({key: each.ravel() for key, each in columns.items()})), TRACKS)


def test_other_names_are_given_by_options(tmp_path):
    frame = long_table("cell step u v")
    frame["cell"] = [f"c{track:02}" for track in frame["cell"]]
    source = assert_reads(saved(tmp_path, frame), TRACKS, layout="tracks", id="cell", columns="step,u,v")
    assert ids_of(source)[:2] == ["c02", "c05"]


def test_labels_in_another_table_go_by_track(tmp_path):
    pd.DataFrame({"id": IDS, "label": LABELS})[::-1].to_csv(tmp_path / "labels.csv", index=False)
    assert labels_of(opened(saved(tmp_path, long_table()), truth=str(tmp_path / "labels.csv"))) == NAMES


def test_rows_stay_samples_if_asked_or_if_no_id_repeats(tmp_path):
    frame = long_table().drop(columns="body")
    assert opened(saved(tmp_path, frame), layout="flat", columns="x,y").n_samples == len(frame)
    frame = frame.assign(track=range(len(frame)))[["track", "x", "frame", "y"]]
    assert opened(saved(tmp_path, frame)).n_samples == len(frame)


def test_faults_of_a_long_table_are_named(tmp_path):
    frame = long_table()
    assert "two points in frame" in refusal(saved(tmp_path, pd.concat([frame, frame[:1]])))
    assert "several labels" in refusal(saved(tmp_path, frame.assign(body=frame["frame"])), truth="body")
    assert "'lost'" in refusal(saved(tmp_path, frame.assign(x=["lost", *frame["x"][1:]])))
    assert "also move in z" in refusal(saved(tmp_path, frame.assign(z=frame["x"])))
    assert_reads(tmp_path / "a.csv", TRACKS, layout="tracks")
