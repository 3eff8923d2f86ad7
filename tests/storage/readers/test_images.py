import numpy as np
import pytest
from PIL import Image

from tests.storage.readers.reading import assert_reads, ids_of, labels_of, numbers, opened, refusal, rows_of
from tests.storage.readers.writers import save_raster

GREY, COLOUR = numbers(4, 6, 8, dtype="u1"), numbers(4, 6, 8, 3, dtype="u1")


def save(folder, images, suffix=".png", **options):
    names = [f"{'ab'[index // 2]}/{index}{suffix}" for index in range(len(images))]
    for name, pixels in zip(names, images, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.ascontiguousarray(pixels)).save(folder / name, **options)
    return names


@pytest.mark.parametrize(
    ("images", "suffix"),
    [
        (GREY, ".pgm"),
        (GREY, ".gif"),
        (COLOUR, ".PNG"),
        (GREY * np.uint16(300), ".png"),
        (GREY / np.float32(7), ".tif"),
    ],
)
def test_folder(tmp_path, images, suffix):
    names = save(tmp_path, images, suffix)
    (tmp_path / "a/notes.info").write_text("x")
    (tmp_path / "a/._0.png").write_text("x")
    source = assert_reads(tmp_path, images, truth="folders")
    assert (source.layout.shape, source.dtype) == (images.shape[1:], images.dtype)
    assert (ids_of(source), labels_of(source)) == (names, list("aabb"))
    assert source.notes == ["left out 1 file of other kinds: a/notes.info"]


def test_mixed_sizes(tmp_path):
    save(tmp_path, [*GREY[:3], GREY[3].repeat(2, 0).repeat(2, 1)])
    assert "b/3.png (12x16)" in refusal(tmp_path)
    assert_reads(tmp_path, GREY, resize="6x8")
    assert_reads(tmp_path, GREY[:3], exclude=("3.*",))
    assert_reads(tmp_path, GREY[:2], exclude=("b",))


def test_grey_among_colour(tmp_path):
    as_colour = GREY[..., None].repeat(3, 3)
    save(tmp_path, [*as_colour[:3], GREY[3]])
    assert_reads(tmp_path, as_colour)
    assert_reads(tmp_path, GREY, grey=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_camera_orientation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path, np.rot90(GREY, axes=(1, 2)), suffix, exif=exif)
    assert assert_reads(tmp_path, GREY).layout.shape == (6, 8)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"text", "not an image"),
        (b"P5 8 6 255 abc", "truncated"),
        (b"P5 9000 9000 255 ", "the limit is 67,108,864"),
        (b"P5 90000 90000 255 ", "the limit, 67,108,864"),
        (b"P5 3000 3000 255 ", "--resize"),
        (b"P5 8 6 65535 " + bytes(96), "differ in depth"),
    ],
)
def test_bad_file_is_named(tmp_path, data, cause):
    save(tmp_path, GREY)
    (tmp_path / "odd.pgm").write_bytes(data)
    message = refusal(tmp_path)
    assert "odd.pgm" in message
    assert cause in message


def test_frames_are_not_dropped(tmp_path):
    save(tmp_path, GREY, ".tif", save_all=True, append_images=[Image.fromarray(GREY[0])])
    assert "several frames" in refusal(tmp_path)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_lies_under_transparent_pixels_does_not_count(tmp_path, mode):
    shown = GREY > 100
    for index, (pixels, opaque) in enumerate(zip(GREY, shown, strict=True)):
        image = Image.fromarray(np.where(opaque, pixels, 3) if mode == "P" else pixels).convert(mode)
        if mode != "P":
            image.putalpha(Image.fromarray(opaque))
        image.save(tmp_path / f"{index}.png", **{"transparency": 3} if mode == "P" else {})
    assert_reads(tmp_path, np.where(shown, GREY, 128), grey=True)


def test_cmyk_is_read_as_colour(tmp_path):
    for index, pixels in enumerate(COLOUR):
        Image.fromarray(pixels).convert("CMYK").save(tmp_path / f"{index}.tif")
    assert_reads(tmp_path, COLOUR)


@pytest.mark.parametrize(
    ("bands", "dtype", "profile"),
    [
        (4, "u2", {"photometric": "rgb"}),
        (3, "u2", {"photometric": "rgb"}),
        (4, "u1", {}),
        (2, "u1", {}),
        (13, "i2", {"interleave": "band"}),
        (3, "f4", {}),
        (1, "f8", {}),
        (1, "i1", {}),
        (1, "u1", {"nodata": 7}),
        (3, "u2", {"driver": "PNG"}),
    ],
)
def test_chips_keep_their_bands_depth_and_no_data(tmp_path, bands, dtype, profile):
    chips = (numbers(4, 6, 8, bands) * (150 if "2" in dtype else 1)).astype(int).astype(dtype)
    chips[0, 0, 0] = 7
    (tmp_path / "a").mkdir()
    for index, chip in enumerate(chips):
        save_raster(tmp_path / f"a/{index}.{profile.get('driver', 'tif')}", chip, **profile)
    assert_reads(tmp_path, np.where(chips == profile.get("nodata"), np.nan, chips))
    assert rows_of(opened(tmp_path, resize="3x4")).shape == (4, 12 * bands)
