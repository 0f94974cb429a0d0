# From the project's root: docker build -f deploy/Dockerfile -t triage-ledger .
FROM rust:1.100-alpine AS build
RUN apk add --no-cache build-base
WORKDIR /project
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY web web
RUN cargo build --locked --profile dist --features encoder && mkdir /data

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /project/target/dist/triage-ledger /usr/local/bin/
COPY --from=build --chown=nonroot:nonroot /data /data
USER nonroot
WORKDIR /data
# With PORT set, `serve` insists on a replica, or on a LEDGER_DIR that you know to last.
ENV PORT=7811
EXPOSE 7811
ENTRYPOINT ["triage-ledger"]
CMD ["serve"]
