version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting, wastedassign, depguard]
  settings:
    depguard:
      rules:
        programs-start-in-proc:
          files: ["!**/internal/proc/**", "!**/testscripts/**", "!$test"]
          deny:
            - pkg: os/exec
              desc: start programs through internal/proc
    misspell:
      mode: restricted
  exclusions:
    presets: [comments, std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
