# The whole developer interface. `make help` lists it.

SHELL := bash
.SHELLFLAGS := -o pipefail -c
GO ?= go
# No cgo: the binary must run inside any image.
export CGO_ENABLED := 0

COMMIT := $(shell git rev-parse --short=12 HEAD 2>/dev/null)$(if $(shell git --no-optional-locks status --porcelain 2>/dev/null),-dirty)
LINT := .cache/bin/golangci-lint
TSC := tools/web/node_modules/.bin/tsc
NFPM := .cache/bin/nfpm

.PHONY: build run test lint cross generate dist bench fuzz soak soak-disk test-kernel test-mesos help

build: ## Build bin/dewar
	$(GO) build -ldflags '-X main.commit=$(COMMIT)' -o bin/dewar ./cmd/dewar

run: build ## Build, then run an example task
	bin/dewar run --task-process-collection-interval-secs 0.5 --task-disk-collection-interval-secs 0.5 examples/hello.yaml

test: ## Run the tests (RACE=1 adds the race detector, which needs a C compiler)
	$(if $(RACE),CGO_ENABLED=1) $(GO) test $(if $(RACE),-race) -timeout 30m ./...

# A build tag hides some files as it shows others, so each set has its own run.
# With manpages, main calls none of the commands.
lint: $(LINT) $(TSC) ## Check formatting, lint, vet, and the types in the JavaScript (needs npm)
	$(GO) vet ./...
	$(LINT) run ./...
	$(LINT) run --build-tags faults,kernel,mesos ./...
	$(LINT) run --build-tags manpages --disable unused ./cmd/...
	$(TSC) --project tools/web

cross: ## Check that it builds for macOS and for Linux on arm64
	GOOS=darwin GOARCH=arm64 $(GO) build ./...
	GOOS=linux GOARCH=arm64 $(GO) build ./...

generate: ## Regenerate the code in proto/ (needs thrift and protoc)
	$(GO) generate ./proto/...

dist: DIST = dist
dist: ARCHES = amd64 arm64
dist: MAINTAINER = The Dewar maintainers
dist: $(NFPM) ## Build tarballs, .deb and .rpm in dist/ (ARCHES, VERSION and MAINTAINER can be set)
	GO='$(GO)' NFPM='$(abspath $(NFPM))' COMMIT='$(COMMIT)' DIST='$(DIST)' ARCHES='$(ARCHES)' MAINTAINER="$(MAINTAINER)" scripts/dist

bench: ## Measure everything beside its baseline (BENCH=regexp chooses; as root, MESOS_BIN=DIR adds Mesos's own executor)
	$(if $(MESOS_BIN),$(GO) list -deps -test ./cmd/dewar >/dev/null)
	$(if $(MESOS_BIN),MESOS_BIN="$$(realpath -- "$$MESOS_BIN")") $(GO) test $(if $(MESOS_BIN),-tags mesos) -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 60m ./... | grep -v -e '^?' -e '^PASS' -e '^goos' -e '^goarch' -e '^cpu:'

fuzz: ## Run each fuzz target (FUZZTIME=2m; FUZZ=regexp chooses)
	GO='$(GO)' scripts/fuzz '$(FUZZTIME)' '$(FUZZ)'

soak: ## Run the fault campaign at length (ROUNDS=2000, SEED=1)
	mkdir -p .cache
	$(GO) test ./integration/faults -count 1 -run TestCampaign -v -parallel 8 -timeout 0 -rounds $(or $(ROUNDS),2000) -seed $(or $(SEED),1) > .cache/soak.log; \
	  status=$$?; grep -E -e '--- FAIL' -e 'map\[' -e '^(ok|FAIL|panic)' .cache/soak.log; echo 'The whole log is .cache/soak.log.'; exit $$status

soak-disk: ## Run the disk campaign at length, and fail on a late stop (ROUNDS=1000, SEED=1; as root, FS=xfs, btrfs or overlay)
	@mkdir -p .cache
	$(GO) test ./monitor/internal/disk -count 1 -run TestCampaign -v -timeout 0 -timed -fs '$(FS)' -rounds $(or $(ROUNDS),1000) -seed $(or $(SEED),1) >.cache/soak-disk.log; \
	  status=$$?; grep -v -e '=== ' -e '--- PASS' .cache/soak-disk.log; exit $$status

test-kernel: ## Run the monitor's tests on cgroup v2 and XFS, in QEMU (Debian; installs what it needs)
	GO='$(GO)' scripts/test-kernel

# The suite has no network, so the modules that it builds with are downloaded first.
test-mesos: ## Test under a Mesos installation, as root: MESOS_BIN=DIR [DOCKER_BIN=DIR] [RUN=regexp]; or submit on a cluster: MESOS_MASTER=HOST:PORT [SUBMIT_FLAGS='...']
ifneq ($(MESOS_MASTER),)
	DEWAR_TEST_MASTER="$$MESOS_MASTER" DEWAR_TEST_SUBMIT_FLAGS="$$SUBMIT_FLAGS" $(GO) test -count 1 -v -timeout 30m -run '^TestAnyCluster' ./integration
else
	$(if $(MESOS_BIN),,$(error name a Mesos installation with MESOS_BIN=DIR, or a cluster with MESOS_MASTER=HOST:PORT))
	$(GO) list -deps -test ./cmd/dewar ./integration >/dev/null
	MESOS_BIN="$$(realpath -- "$$MESOS_BIN")" $(if $(DOCKER_BIN),DOCKER_BIN="$$(realpath -- "$$DOCKER_BIN")") $(GO) test -tags mesos -count 1 -v -parallel 4 -timeout 30m -run '$(value RUN)' ./integration/mesos
endif

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Tools, each pinned by its own lock file in tools/.

$(LINT): tools/lint/go.mod
	$(GO) build -C tools/lint -o $(abspath $@) github.com/golangci/golangci-lint/v2/cmd/golangci-lint

$(TSC): tools/web/package-lock.json
	npm ci --prefix tools/web --ignore-scripts --no-audit --no-fund
	touch $@

$(NFPM): tools/nfpm/go.mod
	$(GO) build -C tools/nfpm -o $(abspath $@) github.com/goreleaser/nfpm/v2/cmd/nfpm
