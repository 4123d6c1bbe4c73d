# From the repository's root:
#
#     docker build -t millrace -f deploy/docker/Dockerfile .
#     docker run -p 127.0.0.1:9092:9092 -v millrace:/var/lib/millrace millrace
#
# Docker's default profile blocks io_uring, so that runs on epoll.
# Add `--security-opt seccomp=deploy/docker/seccomp.json --ulimit memlock=-1` for io_uring.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY bench bench
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN useradd --uid 10001 millrace && install -d -o millrace -g millrace /var/lib/millrace
COPY --from=build /source/target/release/millrace /usr/local/bin/
USER 10001
VOLUME /var/lib/millrace

ENV KAFKA_LISTENERS=PLAINTEXT://:9092
ENV KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092
ENV KAFKA_LOG_DIRS=/var/lib/millrace
ENV KAFKA_MILLRACE_HTTP_LISTENER=:9404

EXPOSE 9092 9404
HEALTHCHECK --interval=5s CMD ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/9404 && printf 'GET /readyz HTTP/1.0\\n\\n' >&3 && grep -qx ok <&3"]
ENTRYPOINT ["millrace"]
CMD ["server"]
