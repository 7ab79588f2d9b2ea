# Any base with glibc 2.33 or later and a python3 of 3.11 or later that has venv.
ARG BASE=python:3.13-slim-trixie

FROM ${BASE} AS build
# For a private index or a proxy that inspects TLS; see docs/deployment.md.
ARG PIP_CERT
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ONLY_BINARY=:all:
WORKDIR /src

# pip and the build backend live in a venv of their own, which stays in this stage.
COPY requirements/runtime.txt requirements/dev.txt ./
RUN --mount=type=secret,id=pip_conf,target=/etc/pip.conf --mount=type=secret,id=ca_bundle \
    python3 -m venv /opt/tools \
    && python3 -m venv --without-pip /opt/tensorwire \
    && /opt/tools/bin/pip install --constraint dev.txt hatchling \
    && /opt/tools/bin/pip --python /opt/tensorwire install --no-deps --requirement runtime.txt

COPY pyproject.toml README.md ./
COPY examples/programs examples/programs
COPY javascript/src javascript/src
COPY service service
RUN /opt/tools/bin/hatchling build --target wheel \
    && /opt/tools/bin/pip --python /opt/tensorwire install --no-deps --no-index dist/*.whl

# A clone made under a strict umask, or on Windows, has other modes.
COPY --chmod=755 deploy/image /opt/tensorwire/image
ENV PATH=/opt/tensorwire/bin:$PATH NUMBA_CACHE_DIR=/opt/tensorwire/cache
RUN /opt/tensorwire/image/compile-kernels

FROM ${BASE}
LABEL org.opencontainers.image.title="Tensorwire" \
      org.opencontainers.image.description="Tensor operations over HTTP"
COPY --from=build /opt/tensorwire /opt/tensorwire
ENV PATH=/opt/tensorwire/bin:$PATH NUMBA_CACHE_DIR=/opt/tensorwire/cache TENSORWIRE_HOST=0.0.0.0
# No store until one is named, since a container's disk is lost with it. A new volume takes the
# owner of the folder that it is mounted on.
ENV TENSORWIRE_STORE="" TENSORWIRE_STORE_CACHE=/var/cache/tensorwire
RUN install -d -m 700 -o 10001 -g 10001 /var/lib/tensorwire /var/cache/tensorwire
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-S", "/opt/tensorwire/image/healthcheck.py"]
ENTRYPOINT ["/opt/tensorwire/image/entrypoint"]
CMD ["serve"]
