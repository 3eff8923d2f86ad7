"""The same samples in every format and variant, each written by that format's own library.

A writer gets a folder and the values, and returns the path to read, alone or with options.
"""

import gzip
import json

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import rasterio
import scipy.io
import scipy.sparse as sp
import xarray as xr
import zarr

PLACE = {"crs": "EPSG:32610", "transform": rasterio.Affine(20, 0, 567000, 0, -20, 4140000)}


def words(X):
    return [f"w{row}" for row in range(len(X))]


def genes(X):
    return [f"g{column}" for column in range(X.shape[1])]


def at(name, write):
    def writer(folder, X):
        write(folder / name, X)
        return folder / name

    return writer


def text(lines):
    return at("a.txt", lambda path, X: path.write_text("\n".join(lines(X)) + "\n"))


def spaced(row):
    return " ".join(map(repr, row.tolist()))


def in_cells(show, **options):
    def write(path, X):
        frame = pd.DataFrame({"id": words(X), "score": X[:, 0], "vector": [show(row) for row in X]})
        frame.to_csv(path, index=False, **options)

    return at("a.csv", write)


def column(make):
    return at("a.parquet", lambda path, X: pq.write_table(pa.table({"id": words(X), "v": make(X)}), path))


def spark_vectors(X):
    """Spark ML stores each row as dense or sparse, whichever is smaller."""
    fields = {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    cells = [
        {"type": 1, "values": row.tolist()}
        if number % 2
        else {
            "type": 0,
            "size": len(row),
            "indices": row.nonzero()[0].tolist(),
            "values": row[row != 0].tolist(),
        }
        for number, row in enumerate(X)
    ]
    return pa.array(cells, pa.struct(fields))


def hive(path, X):
    table = pa.table(
        {"year": 2020 + 2 * np.arange(len(X)) // len(X), **dict(zip(genes(X), X.T, strict=True))}
    )
    pyarrow.dataset.write_dataset(
        table, path, format="parquet", partitioning=["year"], partitioning_flavor="hive"
    )
    (path / "_temporary/0").mkdir(parents=True)
    pq.write_table(table, path / "_temporary/0/part-0.parquet")
    (path / "_SUCCESS").touch()


def reordered_shards(path, X):
    path.mkdir()
    frame = pd.DataFrame(X, columns=genes(X))
    frame[:3].to_parquet(path / "0.parquet")
    frame[:0].to_parquet(path / "1.parquet")
    frame.iloc[3:, ::-1].to_parquet(path / "2.parquet")


def hugging_face(path, X):
    path.mkdir()
    table = pa.table({"text": words(X), "embedding": X.tolist()})
    for name in ("data-00000-of-00001.arrow", "cache-0123.arrow"):
        with pa.ipc.new_stream(path / name, table.schema) as stream:
            stream.write_table(table, max_chunksize=4)
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}))


def hdf5(fill):
    def write(path, X):
        with h5py.File(path.with_name("part.h5"), "w") as part:
            part["data"] = X
            part.create_dataset("chunked", data=X, chunks=(2, 2))
        with h5py.File(path, "w") as file:
            file["steps"] = np.arange(500.0)
            fill(file, X)

    return at("a.h5", write)


def virtual(file, X, source="part.h5", rows=None):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:2] = h5py.VirtualSource(source, "data", X.shape)[:2]
    layout[2:rows] = h5py.VirtualSource(source, "chunked", X.shape)[2:rows]
    file.create_virtual_dataset("x", layout)


def raw_file(file, X):
    X.tofile(file.filename.replace("a.h5", "raw.bin"))
    file.create_dataset("x", X.shape, X.dtype, external=[("raw.bin", 0, X.nbytes)])


def ragged(file, X):
    vectors = file.create_dataset("x", (len(X),), h5py.vlen_dtype(X.dtype))
    for number, row in enumerate(X):
        vectors[number] = row


def subarrays(file, X):
    file.create_dataset("x", (len(X),), (X.dtype, X.shape[1:]))[...] = X


def records(X):
    return np.rec.fromarrays([np.arange(len(X)), *X.T], names=["id", *genes(X)])


def record_with_vector(X):
    return np.array(list(enumerate(X)), [("id", "i4"), ("vector", X.dtype, X.shape[1:])])


def cells(X, convert=np.asarray, **more):
    obs = pd.DataFrame({"kind": pd.Categorical(np.arange(len(X)) % 2)}, words(X))
    return anndata.AnnData(convert(X), obs, pd.DataFrame(index=genes(X)), **more)


def cell_ranger(file, X):
    matrix, group = sp.csc_array(X.T), file.create_group("matrix")
    group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape)
    group.update({"barcodes": np.bytes_(words(X)), "features/name": np.bytes_(genes(X))})


def loom(file, X):
    file.update({"matrix": X.T, "layers/spliced": X.T + 1})
    file.update({"row_attrs/Gene": np.bytes_(genes(X)), "col_attrs/CellID": np.bytes_(words(X))})


def matrix_market(path, X):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sp.coo_array(X.T), symmetry="general")
    (path / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(words(X)).encode()))
    (path / "features.tsv").write_text("".join(f"E{gene}\t{gene}\tGene Expression\n" for gene in genes(X)))


def layer(folder, X):
    cells(X + 1, layers={"counts": sp.csr_matrix(X)}).write_h5ad(folder / "a.h5ad")
    return folder / "a.h5ad", {"array": "counts"}


def gene_order(path, X):
    path.mkdir()
    cells(X)[:3].copy().write_h5ad(path / "a.h5ad")
    cells(X, sp.csr_matrix)[3:, ::-1].copy().write_h5ad(path / "b.h5ad")


def empty_shard(path, X):
    path.mkdir()
    for name, rows in {"a": X[:0], "b": X[:3], "c": X[:0], "d": X[3:]}.items():
        np.save(path / name, rows)


def matlab(path, X):
    scipy.io.savemat(path, {"fea": X.T, "gnd": np.arange(len(X)) % 2})


#: Writers of ``[samples, features]``.
VECTORS = {
    "npy": at("a.npy", np.save),
    "npy of records": at("a.npy", lambda path, X: np.save(path, records(X))),
    "npz": at("a.npz", np.savez),
    "empty shards": at("a", empty_shard),
    "zarr": at("a.zarr", lambda path, X: zarr.create_array(path, data=X)),
    "mat with labels": at("a.mat", matlab),
    "word2vec": text(
        lambda X: [f"{len(X)} {X.shape[1]}", *(f"w{n} {spaced(row)} " for n, row in enumerate(X))]
    ),
    "glove": text(
        lambda X: map("{} {}".format, ['"', "the", '12"', '"a', "1990", *words(X)], map(spaced, X))
    ),
    "list in a cell": in_cells(np.ndarray.tolist),
    "list in a cell, tabs": in_cells(np.ndarray.tolist, sep="\t"),
    "list of scalars": in_cells(list, sep=";"),
    "batch in a cell": in_cells(lambda row: [row.tolist()]),
    "printed": in_cells(lambda row: np.array2string(row, 30)),
    "repr": in_cells(lambda row: np.array_repr(row.astype("f4"), 40)),
    "spaces in a cell": in_cells(spaced),
    "list": column(np.ndarray.tolist),
    "large list": column(lambda X: pa.array(X.tolist(), pa.large_list(pa.float32()))),
    "nested list": column(lambda X: X[:, None].tolist()),
    "tensor": column(lambda X: pa.FixedShapeTensorArray.from_numpy_ndarray(X[:, None].copy())),
    "json": column(lambda X: [json.dumps(row) for row in X.tolist()]),
    "wrapped": column(lambda X: [{"values": [{"element": x} for x in row]} for row in X.tolist()]),
    "spark": column(spark_vectors),
    "polars array": at(
        "a.parquet", lambda path, X: pl.DataFrame({"id": words(X), "v": X}).write_parquet(path)
    ),
    "polars ipc": at(
        "a.ipc",
        lambda path, X: pl.DataFrame(
            {"id": pl.Series(words(X), dtype=pl.Categorical), "v": X.tolist()}
        ).write_ipc(path),
    ),
    "struct": column(lambda X: pa.StructArray.from_arrays(list(X.T.copy()), genes(X))),
    "feather": at("a.feather", lambda path, X: pd.DataFrame(X, columns=genes(X)).to_feather(path)),
    "hive": at("a", hive),
    "reordered shards": at("a", reordered_shards),
    "hugging face": at("a", hugging_face),
    "external link": hdf5(lambda file, X: file.update(x=h5py.ExternalLink("part.h5", "data"))),
    "soft link": hdf5(lambda file, X: file.update({"deep/x": X, "x": h5py.SoftLink("/deep/x")})),
    "virtual": hdf5(virtual),
    "external storage": hdf5(raw_file),
    "variable length": hdf5(ragged),
    "array type": hdf5(subarrays),
    "compound": hdf5(lambda file, X: file.update(x=records(X))),
    "compound with vector": hdf5(lambda file, X: file.update(x=record_with_vector(X))),
    "zstd": hdf5(lambda file, X: file.create_dataset("x", data=X, **hdf5plugin.Zstd())),
    "h5ad": at("a.h5ad", lambda path, X: cells(X).write_h5ad(path)),
    "h5ad csr": at("a.h5ad", lambda path, X: cells(X, sp.csr_matrix).write_h5ad(path, compression="gzip")),
    "h5ad csc": at("a.h5ad", lambda path, X: cells(X, sp.csc_matrix).write_h5ad(path)),
    "h5ad layer": layer,
    "anndata zarr": at("a.zarr", lambda path, X: cells(X, sp.csr_matrix).write_zarr(path)),
    "gene order": at("a", gene_order),
    "10x": hdf5(cell_ranger),
    "loom": hdf5(loom),
    "mtx": at("a", matrix_market),
}


def save_raster(path, cube, driver="GTiff", **profile):
    """``cube`` is ``[y, x, band]``."""
    size = dict(zip(("height", "width", "count"), cube.shape, strict=True))
    with rasterio.open(path, "w", driver, dtype=cube.dtype, **size, **PLACE | profile) as file:
        file.write(cube.transpose(2, 0, 1))


def tiff(dtype="u2", **profile):
    return at("a.tif", lambda path, cube: save_raster(path, cube.astype(dtype), **profile))


def envi(interleave, name):
    def writer(folder, cube):
        save_raster(folder / "a.img", cube, "ENVI", interleave=interleave)
        return folder / name

    return writer


def band_files(folder, cube):
    for band in range(cube.shape[2]):
        save_raster(folder / f"scene_B{band + 8}.TIF", cube[..., [band]])
    return folder, {"feature_axis": "0"}


def scene(cube, **attrs):
    coords = {"y": 4139990.0 - 20 * np.arange(len(cube)), "x": 567010.0 + 20 * np.arange(cube.shape[1])}
    return xr.Dataset({"radiance": (("y", "x", "band"), cube, attrs)}, coords)


def netcdf(prepare=scene, encoding=None, **options):
    return at(
        "a.nc",
        lambda path, cube: prepare(cube).to_netcdf(path, encoding={"radiance": encoding or {}}, **options),
    )


#: Writers of ``[y, x, band]``, in uint16.
CUBES = {
    "striped": tiff(),
    "planar": tiff(interleave="band", compress="lzw"),
    "tiled": tiff(tiled=True, blockxsize=16, blockysize=16, compress="deflate", predictor=2),
    "bigtiff": tiff("f8", bigtiff="yes", endianness="big"),
    "bil": envi("bil", "a.hdr"),
    "bip": envi("bip", "a.img"),
    "bsq": envi("bsq", ""),
    "band files": band_files,
    "netcdf": netcdf(),
    "chunked": netcdf(
        lambda cube: scene(cube).transpose("band", "y", "x"), {"zlib": True, "chunksizes": (1, 2, 2)}
    ),
    "in a group": netcdf(group="sensor/level2"),
    "classic": netcdf(lambda cube: scene(cube.astype("f4")), format="NETCDF3_CLASSIC"),
    "unsigned": netcdf(lambda cube: scene(cube.view("i2"), _Unsigned="true"), format="NETCDF3_64BIT"),
    "packed": netcdf(lambda cube: scene(cube.astype("i4") * 2 - 8, scale_factor=0.5, add_offset=4.0)),
    "unsigned zarr": at(
        "a.zarr",
        lambda path, cube: scene(cube.view("i2"), _Unsigned="true").to_zarr(path, consolidated=False),
    ),
}
