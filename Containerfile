# A non-root image with only prws and its libraries. docs/containers.md describes how to run it.

ARG BUILD_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup build pgo container
COPY . .
# To skip the compilation: the path of a Debian 12 binary with the prefix /usr, in the build context
# and not matched by .dockerignore.
ARG PREBUILT_BINARY=
RUN if [ -z "$PREBUILT_BINARY" ]; then scripts/build-pgo; fi \
 && packaging/container/assemble-root "${PREBUILT_BINARY:-build-pgo/prws}" /image

FROM scratch
LABEL org.opencontainers.image.title=prws org.opencontainers.image.licenses=MIT
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin
EXPOSE 8080 9100
ENTRYPOINT ["prws"]
CMD ["run"]
