# Build from the repository's root:
#   docker build -f integrations/label_studio/Dockerfile -t influsub-al .
# For photos and a second text encoder, add: --build-arg EXTRAS=label-studio,encoders
FROM python:3.12-slim

ARG EXTRAS=label-studio
COPY pyproject.toml README.md LICENSE /src/
COPY influsub_al /src/influsub_al
RUN pip install --no-cache-dir "/src[${EXTRAS}]" \
    && useradd --create-home influsub \
    && install -d -o influsub /state

USER influsub
ENV XDG_STATE_HOME=/state HF_HOME=/state/models
VOLUME /state
EXPOSE 9090
ENTRYPOINT ["influsub"]
