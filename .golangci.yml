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
    # The layers of docs/architecture.md: each may import only what it is allowed
    # of this module. Tests may import anything.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["${config-path}/proto/**", "${config-path}/internal/{backlog,dirfd,document,lineage,mesostime,mountinfo,printable,units}/**", "!$test"]
          deny:
            - {pkg: github.com/dewar/dewar, desc: "a leaf imports nothing of ours"}
            - {pkg: github.com/mesos, desc: "it knows nothing of Mesos"}
        task:
          list-mode: lax
          files: ["${config-path}/runner/task/**", "${config-path}/internal/schema/**", "!$test"]
          allow:
            - github.com/dewar/dewar/internal/document
            - github.com/dewar/dewar/internal/schema
          deny:
            - {pkg: github.com/dewar/dewar, desc: "scheduler authors import the task, so it stays light"}
            - {pkg: github.com/mesos, desc: "it knows nothing of Mesos"}
        checkpoint:
          list-mode: lax
          files: ["${config-path}/checkpoint/**", "!$test"]
          allow:
            - github.com/dewar/dewar/proto
            - github.com/dewar/dewar/internal/dirfd
          deny:
            - {pkg: github.com/dewar/dewar, desc: "checkpoint stands on proto alone"}
            - {pkg: github.com/mesos, desc: "it knows nothing of Mesos"}
        runner:
          list-mode: lax
          files: ["${config-path}/runner/**", "${config-path}/internal/child/**", "!$test"]
          allow:
            - github.com/dewar/dewar/checkpoint
            - github.com/dewar/dewar/proto
            - github.com/dewar/dewar/runner
            - github.com/dewar/dewar/internal/backlog
            - github.com/dewar/dewar/internal/child
            - github.com/dewar/dewar/internal/dirfd
            - github.com/dewar/dewar/internal/document
            - github.com/dewar/dewar/internal/impatient
            - github.com/dewar/dewar/internal/lineage
            - github.com/dewar/dewar/internal/printable
            - github.com/dewar/dewar/internal/schema
          deny:
            - {pkg: github.com/dewar/dewar, desc: "the runner neither measures nor shows"}
            - {pkg: github.com/mesos, desc: "it knows nothing of Mesos"}
        monitor:
          list-mode: lax
          files: ["${config-path}/monitor/**", "${config-path}/internal/usagefmt/**", "!$test"]
          allow:
            - github.com/dewar/dewar/checkpoint
            - github.com/dewar/dewar/monitor
            - github.com/dewar/dewar/proto
            - github.com/dewar/dewar/internal/dirfd
            - github.com/dewar/dewar/internal/impatient
            - github.com/dewar/dewar/internal/lineage
            - github.com/dewar/dewar/internal/mountinfo
            - github.com/dewar/dewar/internal/printable
            - github.com/dewar/dewar/internal/units
            - github.com/dewar/dewar/internal/usagefmt
          deny:
            - {pkg: github.com/dewar/dewar, desc: "the monitor knows nothing of the runner"}
            - {pkg: github.com/mesos, desc: "it knows nothing of Mesos"}
        executor:
          list-mode: lax
          files: ["${config-path}/executor/**", "!$test"]
          allow:
            - github.com/dewar/dewar/checkpoint
            - github.com/dewar/dewar/executor
            - github.com/dewar/dewar/monitor
            - github.com/dewar/dewar/proto
            - github.com/dewar/dewar/runner
            - github.com/dewar/dewar/internal/aurora
            - github.com/dewar/dewar/internal/backlog
            - github.com/dewar/dewar/internal/child
            - github.com/dewar/dewar/internal/dirfd
            - github.com/dewar/dewar/internal/impatient
            - github.com/dewar/dewar/internal/mesostime
            - github.com/dewar/dewar/internal/mountinfo
            - github.com/dewar/dewar/internal/printable
            - github.com/dewar/dewar/internal/taskfile
            - github.com/dewar/dewar/internal/units
            - github.com/dewar/dewar/internal/usagefmt
          deny:
            - {pkg: github.com/dewar/dewar, desc: "the executor needs no viewer and no stand-in for Mesos"}
        viewers:
          list-mode: lax
          files: ["${config-path}/internal/{console,display,follow,index,observer,tail,views}/**", "!$test"]
          allow:
            - github.com/dewar/dewar/runner/task
          deny:
            - {pkg: github.com/dewar/dewar/executor, desc: "a viewer reads files, and neither runs nor measures"}
            - {pkg: github.com/dewar/dewar/monitor, desc: "a viewer reads files, and neither runs nor measures"}
            - {pkg: github.com/dewar/dewar/runner, desc: "a viewer reads files, and neither runs nor measures"}
        one-reaper:
          list-mode: lax
          files: ["${config-path}/{checkpoint,executor,monitor,runner}/**", "!$test"]
          deny:
            - {pkg: os/exec, desc: "internal/child waits for every child of these processes"}
        tests-only:
          list-mode: lax
          files: ["$all", "!$test", "!${config-path}/integration/**", "!${config-path}/internal/zktest/**"]
          deny:
            - {pkg: github.com/dewar/dewar/internal/index/indextest, desc: "it is no part of the binary"}
            - {pkg: github.com/dewar/dewar/internal/master, desc: "it is no part of the binary"}
            - {pkg: github.com/dewar/dewar/internal/testenv, desc: "it is no part of the binary"}
            - {pkg: github.com/dewar/dewar/internal/zktest, desc: "it is no part of the binary"}
