"""MNIST scattering, 70,000 x 500: time, memory and accuracy beside two ``SpectralClustering``s, in one run.

    python -m benchmarks.peers [--data FOLDER] [--patience 240]

Each contender is a whole process that reads the same ``.npy`` files.
"""

import argparse
import subprocess
import tempfile

import numpy as np

from benchmarks.datasets import DEFAULT_FOLDER, Data
from benchmarks.timing import describe, measured, product_seconds, submit
from mwee_dask.maths.scores import scores

PEERS = {
    # LOBPCG, because the default eigensolver factorises the Laplacian, which takes far longer at this size.
    "scikit-learn": """
from sklearn.cluster import SpectralClustering
model = SpectralClustering(10, affinity="nearest_neighbors", eigen_solver="lobpcg", random_state=0)
labels = model.fit_predict(X)
""",
    "dask-ml": """
import dask.array as da
from dask_ml.cluster import SpectralClustering
model = SpectralClustering(10, random_state=0, persist_embedding=True)
labels = model.fit(da.from_array(X, (10_000, -1))).labels_
""",
}
PROGRAM = """
import signal, sys, numpy as np
signal.alarm(int(sys.argv[2]))
X = np.load(sys.argv[1] + "/features.npy").astype(np.float32)
{}
np.save(sys.argv[1] + "/found.npy", np.asarray(labels))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=DEFAULT_FOLDER)
    parser.add_argument("--patience", type=int, default=240, help="seconds for each peer")
    arguments = parser.parse_args()
    features, truth = Data(arguments.data).scattering()
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/features.npy", features)
        np.save(f"{folder}/truth.npy", truth)
        job = ("--truth", f"{folder}/truth.npy", "--clusters", 10, "--out", f"{folder}/run")
        ours = submit(f"{folder}/features.npy", *job)
        product = product_seconds(*features.shape, ours["dictionary"]["atoms"])
        print(f"mwee-dask: {describe(ours)}; {ours['seconds'] / product:.1f} n x N x m products", flush=True)
        for name, code in PEERS.items():
            try:
                seconds, memory, _ = measured(
                    "-W", "ignore", "-c", PROGRAM.format(code), folder, arguments.patience
                )
            except subprocess.CalledProcessError:
                print(f"{name}: failed, or took over {arguments.patience} s")
                continue
            accuracy = scores(truth.astype(int), np.load(f"{folder}/found.npy"))["accuracy"]
            ratio = seconds / ours["seconds"]
            print(
                f"{name}: {accuracy:.2%}, {seconds:.1f} s ({ratio:.1f} times ours), {memory / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
