# Any image whose `python` is 3.11 or later and can make a virtual environment.
ARG BASE=python:3.11-slim-bookworm

FROM $BASE AS build
# To look disks up, name the cloud: --build-arg CLOUD=aws (or gce, azure, openstack, vsphere).
ARG CLOUD=""
WORKDIR /src
COPY pyproject.toml README.md requirements.txt ./
COPY webhook webhook
RUN python -m venv /opt/berth
RUN /opt/berth/bin/pip install --no-cache-dir --constraint requirements.txt ".${CLOUD:+[$CLOUD]}"

FROM $BASE
COPY --from=build /opt/berth /opt/berth
# Only /tmp, and the certificate folder if berth issues its own, need to be writable.
ENV PATH=/opt/berth/bin:$PATH PYTHONDONTWRITEBYTECODE=1 HOME=/tmp
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/opt/berth/bin/berth"]
CMD ["serve", "--bind=:8443", "--cert-dir=/var/run/berth"]
