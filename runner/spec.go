package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/proto/thermos"
	"github.com/dewar/dewar/runner/internal/planner"
	"github.com/dewar/dewar/runner/internal/wire"
	"github.com/dewar/dewar/runner/task"
)

func (c *Config) workDir() string { return filepath.Join(c.Sandbox, c.Layout.WorkDir()) }

// dir is the working directory as the processes see it.
func (c *Config) dir() string { return cmp.Or(c.Dir, c.workDir()) }

// spec applies the defaults and settings, so that the runner process needs none.
func (c *Config) spec() wire.Spec {
	spec := wire.Spec{
		TaskID:           c.TaskID,
		Layout:           c.Layout,
		Limits:           planner.Limits{Concurrency: c.Task.MaxConcurrency, Runs: c.MaxRuns},
		MaxFailures:      c.Task.MaxFailures,
		FinalizationWait: clamp(c.Task.FinalizationWait),
		Env:              c.Env,
		TaskEnv:          environ(c.Task.Env),
		Root:             c.Root,
		Dir:              c.dir(),
		User:             c.User,
		Owner:            c.Owner,
		OOMCounter:       c.OOMCounter,
		OOMScoreAdj:      ownOOMScoreAdj(),
		CheckpointBytes:  c.CheckpointBytes,
		LeavesRest:       c.LeavesRest,
		StderrBanner:     c.StderrBanner,
		IgnoresProfile:   c.Untouched,
	}
	if !c.Untouched {
		spec.OOMScoreAdj = oomScoreAdj(spec.OOMScoreAdj, c.Task.Resources.RAMBytes)
	}
	index := map[string]int{}
	for i, p := range c.Task.Processes {
		index[p.Name] = i
		spec.Processes = append(spec.Processes, c.process(p))
	}
	for i, m := range c.Members {
		p := &spec.Processes[i]
		spec.Group, p.Path, p.Argv, p.Env, p.Rules.Once = true, m.Command.Path, m.Command.Argv, m.Env, true
	}
	for _, constraint := range c.Task.Constraints {
		for i := 1; i < len(constraint.Order); i++ {
			before, known := index[constraint.Order[i-1]]
			// In a valid task a constraint's names are all known or all unknown.
			if known {
				rules := &spec.Processes[index[constraint.Order[i]]].Rules
				rules.After = append(rules.After, before)
			}
		}
	}
	return spec
}

func (c *Config) process(p task.Process) wire.Process {
	process := wire.Process{
		Name:  p.Name,
		Argv:  []string{"/bin/bash", "-c", p.Cmdline},
		Final: p.Final,
		Rules: planner.Rules{MaxFailures: p.MaxFailures, Daemon: p.Daemon, Ephemeral: p.Ephemeral, MinDuration: clamp(p.MinDuration)},
		Logs:  c.logPolicy(p),

		Env:     environ(p.Env),
		Dir:     p.WorkingDir,
		Timeout: clamp(p.Timeout),
		Stop:    wire.StopPolicy{Signal: unix.SignalNum(p.Stop.SignalName())},
		Service: p.Ready != nil || p.Stop != nil,
	}
	if p.WorkingDir != "" && !filepath.IsAbs(p.WorkingDir) {
		process.Dir = filepath.Join(c.dir(), p.WorkingDir)
	}
	if p.Ready != nil {
		process.Ready, process.Rules.HasReadiness = &wire.Readiness{Timeout: clamp(p.Ready.Timeout)}, true
	}
	if p.Stop != nil {
		process.Stop.Group, process.Stop.Timeout = p.Stop.Group, clamp(p.Stop.Timeout)
	}
	if c.Command != nil {
		process.Path, process.Argv, process.Rules.Once = c.Command.Path, c.Command.Argv, true
	}
	return process
}

func environ(env *task.Env) (list []string) {
	for name, value := range env.Vars() {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

func (c *Config) header() *thermos.RunnerHeader {
	uid := os.Getuid()
	if user := cmp.Or(c.User, c.Owner); user != nil {
		uid = int(user.Uid)
	}
	ports := map[string]int64{}
	for name, port := range c.Ports {
		ports[name] = int64(port)
	}
	reserved := c.Task.Resources
	var layout *string
	if c.Layout == checkpoint.LayoutMesos {
		layout = new(string(c.Layout))
	}
	return &thermos.RunnerHeader{
		TaskID:       &c.TaskID,
		LaunchTimeMs: new(time.Now().UnixMilli()),
		Sandbox:      new(c.workDir()),
		LogDir:       new(c.logDir()),
		Layout:       layout,
		Members:      c.memberRecords(),
		Job:          optional(c.Job),
		Labels:       c.Labels,
		Hostname:     &c.Hostname,
		User:         &c.UserName,
		UID:          new(int32(uid)),
		Ports:        ports,
		Cpus:         &reserved.CPU,
		MemBytes:     &reserved.RAMBytes,
		DiskBytes:    &reserved.DiskBytes,
		Gpus:         new(int32(reserved.GPU)),
	}
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
