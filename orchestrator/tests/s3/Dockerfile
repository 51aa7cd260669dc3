# A real S3 server for the archive's tests. `build` supplies the program and a certificate.
ARG BASE_IMAGE=debian:13-slim
FROM ${BASE_IMAGE}
COPY minio /usr/local/bin/
COPY tls.crt /certs/public.crt
COPY tls.key /certs/private.key
COPY ca.crt /authority/
RUN chmod -R a+rX /authority && mkdir -p /data/shop
CMD ["minio", "server", "--quiet", "--certs-dir=/certs", "/data"]
