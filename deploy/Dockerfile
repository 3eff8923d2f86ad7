# From the top of the repository: docker build -f deploy/Dockerfile -t mwee-dask:0.2.0 .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /src/
COPY mwee_dask /src/mwee_dask
RUN pip install --no-cache-dir "/src[tables,images,hdf5,s3]" \
    && rm -r /src \
    && useradd --uid 10001 --create-home mwee

USER 10001
WORKDIR /home/mwee
# Numba keeps its compiled code here, since it cannot write beside the package.
ENV NUMBA_CACHE_DIR=/tmp/numba
CMD ["mwee-dask", "--help"]
