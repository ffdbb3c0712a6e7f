# From the root of the repository: docker build -f docker/Dockerfile -t klamm .

FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin klamm && cp target/release/klamm /klamm

# The binary alone: `--target binary --output DIR` exports it, and `--build-context binary=DIR` supplies one.
FROM scratch AS binary
COPY --from=build /klamm /klamm

# Not an empty base, because Testcontainers and most health checks start with a shell.
FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends netcat-openbsd \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY docker/bin /usr/local/bin
COPY docker/lay-out /tmp/
RUN /tmp/lay-out && rm /tmp/lay-out
COPY LICENSE /usr/share/doc/klamm/
COPY --from=binary /klamm /usr/local/bin/

LABEL org.opencontainers.image.title="Klamm" \
      org.opencontainers.image.description="A Kafka-compatible broker" \
      org.opencontainers.image.licenses="Apache-2.0"

# The user of Apache's and Confluent's images, and the group of Bitnami's.
USER 1000:0
WORKDIR /home/klamm
VOLUME /var/lib/klamm
EXPOSE 9092 9644
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s CMD ["klamm-ready"]
ENTRYPOINT ["klamm-entrypoint"]
CMD ["serve"]
