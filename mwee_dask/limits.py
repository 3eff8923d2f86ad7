"""The largest inputs that are accepted. Anything past them is refused before memory is taken."""

#: Numbers in one sample: a colour image of 1,024 x 1,024 fits.
MAX_FEATURES = 4_194_304
#: Pixels in one image file, before any resizing: a 64-megapixel photograph fits.
MAX_IMAGE_PIXELS = 67_108_864
#: Columns of a CSV or Parquet table. A Parquet column of lists counts once.
MAX_TABLE_COLUMNS = 20_000
MAX_CLUSTERS = 100_000
