# This file has never been built. See docs/operations.md.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# With tzdata, a new image brings new zone rules without a new release.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 7432 jobwire \
    && useradd --uid 7432 --gid 7432 --no-create-home --shell /usr/sbin/nologin jobwire \
    && install -d -o jobwire -g jobwire -m 0700 /var/lib/jobwire
COPY --from=build /usr/local/bin/jobwire /usr/local/bin/jobwire

# On this address a new server starts only with JOBWIRE_PASSWORD, JOBWIRE_PASSWORD_FILE or --trust-network.
ENV JOBWIRE_LISTEN=0.0.0.0:7432 \
    JOBWIRE_METRICS_LISTEN=0.0.0.0:9432 \
    JOBWIRE_DATA_DIR=/var/lib/jobwire
USER 7432:7432
VOLUME /var/lib/jobwire
EXPOSE 7432 9432
ENTRYPOINT ["jobwire"]
CMD ["serve"]
