FROM docker.io/library/node:trixie-slim

# agentbox adds the caller's user and home in a layer of its own, so this image can be shared.
# patchelf lets that layer carry this image's Node and git into images that lack them.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl git git-lfs jq less nano ncurses-term openssh-client patchelf procps ripgrep tzdata \
      g++ make python3 python3-venv unzip \
 && rm -rf /var/lib/apt/lists/*
