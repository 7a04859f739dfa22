# An image around the static binary. Run ops/release first, then: docker build -t reknit .
# The base adds what --follow and --rpc need, which is the root certificates, and /tmp.
FROM gcr.io/distroless/static-debian12
COPY target/dist/reknit-linux-* /usr/bin/reknit
ENTRYPOINT ["/usr/bin/reknit"]
