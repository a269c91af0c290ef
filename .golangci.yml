version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - funlen
    - gocognit
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    lll: { line-length: 150 }
    funlen: { lines: 60, statements: 45, ignore-comments: true }
    gocognit: { min-complexity: 25 }
    gocritic:
      enabled-checks: [initClause]
    misspell:
      mode: restricted
    # A plan sees the disk only through layout.Files. This rule is for the package plan alone: see the exclusions.
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^(os|time|proc|git)\.', msg: a plan is a pure function of the spec and of what was observed }
        - { pattern: '^disk\.', msg: a plan sees the disk only through layout.Files }
    depguard:
      rules:
        programs-start-in-proc:
          files: ["!**/internal/proc/**", "!**/testscripts/**", "!**/boxtest/**", "!$test"]
          deny:
            - { pkg: os/exec, desc: start programs through internal/proc }
        # The layers of docs/architecture.md. A package that no rule names is a part.
        nothing-imports-the-surface:
          files: ["$all", "!**/main.go", "!**/internal/cli/*.go"]
          deny:
            - { pkg: agentbox/internal/cli$, desc: imports point downwards }
            - { pkg: agentbox/internal/guest$, desc: imports point downwards }
            - { pkg: agentbox/internal/reviewui$, desc: imports point downwards }
            - { pkg: agentbox/internal/watchui$, desc: imports point downwards }
        core-and-below:
          files: ["$all", "!**/main.go", "!**/testscripts/**", "!**/internal/{cli,guest,reviewui,watchui,staged,quarantine,task,gate,selfinstall}/*.go"]
          deny:
            - { pkg: agentbox/internal/staged$, desc: imports point downwards }
            - { pkg: agentbox/internal/quarantine$, desc: imports point downwards }
            - { pkg: agentbox/internal/task$, desc: imports point downwards }
            - { pkg: agentbox/internal/gate$, desc: imports point downwards }
            - { pkg: agentbox/internal/selfinstall$, desc: imports point downwards }
            - { pkg: agentbox/launcher$, desc: imports point downwards }
        operations-cannot-see-the-request:
          files:
            - "**/launcher/internal/{apply,box,mailbox,layout,session,agents,devsetup,network,probe,remote,services,setup}/*.go"
            - "**/launcher/internal/workspace/*_operations.go"
            - "!$test"
          deny:
            - { pkg: agentbox/launcher/internal/spec$, desc: an operation holds all that it needs }
            - { pkg: agentbox/launcher/internal/plan$, desc: an operation holds all that it needs }
        base:
          files: ["**/internal/{git,tty,proc,ui,disk,textfile,lists,health}/*.go", "**/{configs,completions}/*.go"]
          list-mode: lax
          allow:
            - agentbox/internal/disk$
            - agentbox/internal/git$
            - agentbox/internal/lists$
            - agentbox/internal/proc$
            - agentbox/internal/textfile$
            - agentbox/internal/tty$
            - agentbox/internal/ui$
          deny:
            - { pkg: agentbox/, desc: imports point downwards }
  exclusions:
    presets: [comments, std-error-handling]
    rules:
      - { linters: [forbidigo], path-except: launcher/internal/plan/ }
      - { linters: [forbidigo], path: _test\.go }
      - { linters: [forbidigo], text: 'disk\.(Within|IsWithin|HashName)`' } # these only look at their arguments
      # A struct tag cannot be wrapped.
      - { linters: [lll], source: '`.*help:".*`' }
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
