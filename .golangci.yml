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
        # The layers of docs/architecture.md. A package that no rule names is a part.
        nothing-imports-the-surface:
          files: ["$all", "!**/main.go", "!**/internal/cli/*.go"]
          deny:
            - { pkg: agentbox/internal/cli$, desc: imports point downwards }
            - { pkg: agentbox/internal/guest$, desc: imports point downwards }
            - { pkg: agentbox/internal/reviewui$, desc: imports point downwards }
        core-and-below:
          files: ["$all", "!**/main.go", "!**/testscripts/**", "!**/internal/{cli,guest,reviewui,staged,quarantine,task,gate,selfinstall}/*.go"]
          deny:
            - { pkg: agentbox/internal/staged$, desc: imports point downwards }
            - { pkg: agentbox/internal/quarantine$, desc: imports point downwards }
            - { pkg: agentbox/internal/task$, desc: imports point downwards }
            - { pkg: agentbox/internal/gate$, desc: imports point downwards }
            - { pkg: agentbox/internal/selfinstall$, desc: imports point downwards }
            - { pkg: agentbox/launcher$, desc: imports point downwards }
        base:
          files: ["**/internal/{git,tty,proc,ui,disk,textfile}/*.go", "**/{configs,completions}/*.go"]
          list-mode: lax
          allow: [agentbox/internal/git$, agentbox/internal/tty$, agentbox/internal/proc$, agentbox/internal/ui$, agentbox/internal/disk$, agentbox/internal/textfile$]
          deny:
            - { pkg: agentbox/, desc: imports point downwards }
    misspell:
      mode: restricted
  exclusions:
    presets: [comments, std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
