version: "2"

run:
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Its errors are worded as Mesos's are.
      - {path: internal/master/, text: ST1005}
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: indent-error-flow
        - name: superfluous-else
        - name: var-naming
        - name: receiver-naming
        - name: context-as-argument
    # The layers of docs/architecture.md.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["**/runner/task/*.go", "**/proto/**", "!$test"]
          allow:
            - github.com/dewar/dewar/internal/document
            - github.com/dewar/dewar/internal/schema
          deny:
            - pkg: github.com/dewar/dewar
              desc: runner/task and proto import nothing of ours but the task's own reader
        checkpoint:
          list-mode: lax
          files: ["**/checkpoint/*.go", "!$test"]
          allow:
            - github.com/dewar/dewar/proto
            - github.com/dewar/dewar/internal/dirfd
          deny:
            - pkg: github.com/dewar/dewar
              desc: checkpoint stands on proto alone
        runner:
          list-mode: lax
          files: ["**/runner/*.go", "**/runner/internal/**", "!$test"]
          deny:
            - pkg: github.com/mesos
              desc: the runner knows nothing of Mesos
            - pkg: github.com/dewar/dewar/executor
              desc: the runner knows nothing of Mesos
            - pkg: github.com/dewar/dewar/monitor
              desc: the runner does not measure
        monitor:
          list-mode: lax
          files: ["**/monitor/**", "!$test"]
          deny:
            - pkg: github.com/mesos
              desc: the monitor knows nothing of Mesos
            - pkg: github.com/dewar/dewar/executor
              desc: the monitor knows nothing of Mesos
            - pkg: github.com/dewar/dewar/runner
              desc: the monitor knows nothing of the runner
