# Redis from Debian's packages, for tests on machines that reach no image registry.
ARG BASE
FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends redis-server && rm -rf /var/lib/apt/lists/*
CMD ["redis-server"]
