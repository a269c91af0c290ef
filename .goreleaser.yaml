# Run through `./dev.sh release`, which sets the RELEASE_ variables and makes the man page.
# It is always a snapshot, since that needs no git remote and uploads nothing.
version: 2
project_name: agentbox

snapshot:
  version_template: "{{ .Env.RELEASE_VERSION }}"

builds:
  - &build
    id: linux
    goos: [linux]
    goarch: [amd64, arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X agentbox/internal/cli.release=v{{ .Version }}"]
    hooks:
      post: cp "{{ .Path }}" dist/agentbox-linux-{{ .Arch }}
  - <<: *build
    id: darwin
    goos: [darwin]
    hooks: {}

archives:
  - id: linux
    ids: [linux]
    files: [LICENSE, README.md, docs/*, completions/agentbox.*, { src: bin/agentbox.1, strip_parent: true }]
  - id: darwin
    ids: [darwin]
    files:
      - LICENSE
      - README.md
      - docs/*
      - completions/agentbox.*
      - { src: bin/agentbox.1, strip_parent: true }
      # The guest, which boxes mount.
      - { src: "dist/agentbox-linux-{{ .Arch }}", strip_parent: true }

nfpms:
  - ids: [linux]
    formats: [deb, rpm]
    description: &description Run a coding agent in a container, locked to its own git worktree
    maintainer: The agentbox authors
    license: MIT
    section: devel
    dependencies: [git]
    overrides:
      deb:
        recommends: [podman | docker.io | docker-ce]
      rpm:
        recommends: [podman]
    contents:
      - { src: bin/agentbox.1.gz, dst: /usr/share/man/man1/agentbox.1.gz }
      - { src: completions/agentbox.bash, dst: /usr/share/bash-completion/completions/agentbox }
      - { src: completions/agentbox.fish, dst: /usr/share/fish/vendor_completions.d/agentbox.fish }
      - { src: completions/agentbox.zsh, dst: /usr/share/zsh/vendor-completions/_agentbox, packager: deb }
      - { src: completions/agentbox.zsh, dst: /usr/share/zsh/site-functions/_agentbox, packager: rpm }
      - { src: LICENSE, dst: /usr/share/doc/agentbox/copyright }
      - { src: docs, dst: /usr/share/doc/agentbox, type: tree }

brews:
  - description: *description
    license: MIT
    url_template: "{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}"
    repository: { name: unused }
    skip_upload: true
    install: |
      libexec.install "agentbox", *Dir["agentbox-linux-*"]
      bin.install_symlink libexec/"agentbox"
      man1.install "agentbox.1"
      bash_completion.install "completions/agentbox.bash" => "agentbox"
      zsh_completion.install "completions/agentbox.zsh" => "_agentbox"
      fish_completion.install "completions/agentbox.fish"
    test: system bin/"agentbox", "version"

checksum:
  name_template: checksums.txt
  extra_files: [{ glob: install.sh }]

changelog: { disable: true }
release: { disable: true }
