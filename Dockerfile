# `stopgo serve` on PostgreSQL. See docs/containers.md.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=console,postgres,documents,sql,otel
WORKDIR /source
COPY pyproject.toml README.md LICENSE .ci/constraints.txt ./
COPY src src
RUN python -m venv /opt/stopgo \
    && /opt/stopgo/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/stopgo stopgo
COPY --from=build /opt/stopgo /opt/stopgo
ENV PATH=/opt/stopgo/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    STOPGO_POLICY=/etc/stopgo/policy
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/stopgo
EXPOSE 8470
ENTRYPOINT ["stopgo"]
CMD ["serve", "--host", "0.0.0.0"]
