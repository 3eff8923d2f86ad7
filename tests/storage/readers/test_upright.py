"""Pictures that MATLAB flattened, and that no option describes, come out upright."""

import numpy as np
import scipy.io
from scipy.ndimage import gaussian_filter

import mwee_dask


def test_noise_maps_and_predictions_of_a_mat_file(job):
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    bases = gaussian_filter(rng.standard_normal((3, 3, 20, 14)), (0, 0, 1.5, 1.5))
    images = np.einsum("nd,ndhw->nhw", rng.standard_normal((90, 3)), bases[classes])
    images[0, 2:5, 9:13] = np.nan
    flat = images.transpose(0, 2, 1).reshape(90, -1)
    scipy.io.savemat(path := job.folder / "a.mat", {"fea": flat, "gnd": classes})
    ended = job.command(
        "submit", path, "--clusters", 3, "--out", job.out, "--noise-maps", "--loss", "squared", "--json"
    )
    assert ended.json["unflattened"] == [20, 14]
    assert (mwee_dask.load(job.out).noise_map[0].reshape(20, 14)[2:5, 9:13] == 255).all()
    for name, samples in {"flat.npy": flat, "upright.npy": images}.items():
        np.save(job.folder / name, samples)
        assert job.command("predict", job.out, job.folder / name, "--out", job.folder / name[:4]).status == 0
        assert np.array_equal(job.labels(job.folder / name[:4]), job.labels())
