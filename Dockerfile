# The GPU build, with cuML. CUDA's libraries come as wheels, so the host needs only NVIDIA's driver
# and container toolkit. For a driver that stops at CUDA 12, pass --build-arg CUDA=12.
FROM python:3.12-slim-bookworm

ARG CUDA=13
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUPY_CACHE_DIR=/tmp/cupy

WORKDIR /src
COPY . .
# The versions are those in pyproject.toml. No PyTorch can be installed beside cuML for CUDA 12.
# hadolint ignore=DL3013
RUN extras="cuml-cu${CUDA},cluster,minc,vtk" \
    && if [ "$CUDA" != 12 ]; then extras="${extras},segment"; fi \
    && pip install --no-cache-dir ".[${extras}]" \
    && useradd --create-home --uid 1000 researcher \
    && install --directory --owner researcher /data

USER 1000
WORKDIR /data
ENTRYPOINT ["zernike-gpu"]
CMD ["--help"]
