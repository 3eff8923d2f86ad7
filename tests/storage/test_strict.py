"""A lost chunk raises, however zarr is set up to read."""

import numpy as np
import pytest
import zarr

from mwee_dask.storage.stores import MissingChunkError, open_array, open_store


@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
@pytest.mark.parametrize("options", [{}, {"compressors": None}, {"shards": (4, 3)}], ids=str)
@pytest.mark.parametrize("rows", [slice(None), slice(4, 5)], ids=str)
def test_a_lost_chunk_raises(tmp_path, pipeline, options, rows):
    if pipeline == "FusedCodecPipeline" and tuple(map(int, zarr.__version__.split(".")[:2])) < (3, 5):
        pytest.skip("this zarr has no fused pipeline")
    values = np.arange(1, 25).reshape(8, 3)
    zarr.create_array(tmp_path, name="a", data=values, chunks=(2, 3), **options)
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        array = open_array(open_store(str(tmp_path), read_only=True), "a")
        assert np.array_equal(array[rows], values[rows])
        (tmp_path / f"a/c/{1 if 'shards' in options else 2}/0").unlink()
        with pytest.raises(MissingChunkError):
            array[rows]
