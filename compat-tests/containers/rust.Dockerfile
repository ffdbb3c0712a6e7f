# Stands in for the official Rust image, with the toolchain and the trusted certificates of the machine that builds it.
FROM docker.io/library/debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY --from=certificates ca-certificates.crt /etc/ssl/certs/
COPY --from=toolchain bin /usr/local/bin
COPY --from=toolchain lib /usr/local/lib
ENV CARGO_HOME=/usr/local/cargo
