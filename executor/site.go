package executor

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/executor/internal/lifecycle"
	"github.com/dewar/dewar/executor/internal/sandbox"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

// site is all that is made ready for a job before any of it runs.
type site struct {
	user    account
	task    *task.Task // bound
	control *control
	sandbox *sandbox.Sandbox
	env     environment
	// The rest is nil where the job has none.
	command      *runner.Command
	health       *health.Config
	lifecycle    *lifecycle.Config
	announcement *announce.Config
}

// prepared is a site, or why there is none.
type prepared struct {
	site    *site
	failure *ending
}

// prepare runs beside the executor's goroutine, and reads only its settings.
func (e *executor) prepare(ctx context.Context, j *job) prepared {
	s := &site{}
	fail := func(why ending) prepared {
		s.close()
		return prepared{failure: &why}
	}
	var err error
	if s.user, err = e.taskAccount(ctx, j); err != nil {
		return fail(failed("Failed to initialize sandbox: " + err.Error()))
	}
	if s.task, err = j.bind(s.user.Name); err != nil {
		return fail(initFailed(err).because(mesos.REASON_TASK_INVALID))
	}
	if err := e.makeSandbox(j, s); err != nil {
		return fail(failed("Failed to initialize sandbox: " + err.Error()))
	}
	if err := e.configure(ctx, j, s); err != nil {
		return fail(initFailed(err))
	}
	return prepared{site: s}
}

func (e *executor) makeSandbox(j *job, s *site) (err error) {
	// First, while the sandbox is still the executor's alone.
	if s.control, err = openControl(e.env.Sandbox, j.id); err != nil {
		return err
	}
	cfg := sandbox.Config{Sandbox: e.env.Sandbox, Directory: e.env.Directory}
	if s.user.other {
		cfg.Owner = s.user.User
	}
	if j.aurora != nil {
		container := j.aurora.Container
		cfg.Docker, cfg.Image = container.Docker, container.Image != "" && !container.Docker
		cfg.Volumes, cfg.MountPoint, cfg.CreateUser = j.volumes, e.cfg.SandboxMountPoint, !e.cfg.NoCreateUser
	}
	s.sandbox, err = sandbox.Prepare(cfg)
	return err
}

func (e *executor) configure(ctx context.Context, j *job, s *site) (err error) {
	if s.env, err = e.taskEnvironment(s).with(j.command); err != nil {
		return err
	}
	if j.command != nil {
		if s.command, err = s.env.resolve(j.command, s.sandbox.WorkDir); err != nil {
			return err
		}
	}
	if s.health, err = e.healthCheck(ctx, j, s); err != nil || j.aurora == nil {
		return err
	}
	s.lifecycle = e.lifecycle(j.aurora)
	s.announcement, err = e.announcement(j.aurora)
	return err
}

// taskEnvironment is Thermos's, and MESOS_SANDBOX where the task can reach that.
func (e *executor) taskEnvironment(s *site) environment {
	env := environment{}
	if e.cfg.PreserveEnv {
		env = ownEnvironment()
	}
	env["HOME"], env["USER"], env["LOGNAME"] = s.sandbox.InnerDir, s.user.Name, s.user.Name
	env["PATH"] = cmp.Or(os.Getenv("PATH"), defaultPath)
	if s.sandbox.Root == "" {
		env["MESOS_SANDBOX"] = e.env.Sandbox
	}
	return env
}

// enter calls fork where the task's mounts are.
func (s *site) enter(fork func()) {
	// Enter fails only after close, which follows the last fork.
	_ = s.sandbox.Enter(fork)
}

func (s *site) close() {
	if s.control != nil {
		s.control.close()
	}
	if s.sandbox != nil {
		s.sandbox.Close()
	}
}

func (e *executor) runnerConfig(j *job, s *site) runner.Config {
	return runner.Config{
		Task:     s.task,
		TaskID:   j.id,
		Command:  s.command,
		Sandbox:  e.env.Sandbox,
		Root:     s.sandbox.Root,
		Dir:      s.sandbox.InnerDir,
		Enter:    s.enter,
		User:     s.user.credential(),
		Env:      s.env.list(),
		UserName: s.user.Name,
		Hostname: j.hostname,
		Ports:    j.ports,
		Logger:   &e.cfg.Logger,
		MaxRuns:  e.cfg.MaxProcessRuns,
		Log:      e.log,
	}
}

func (e *executor) monitorConfig(j *job, s *site) monitor.Config {
	cfg := monitor.Config{
		Sandbox:         e.env.Sandbox,
		RecordDir:       filepath.Join(e.env.Sandbox, checkpoint.RecordDir(j.id)),
		WorkDir:         filepath.Join(e.env.Sandbox, checkpoint.WorkDir),
		Reservation:     monitor.Reservation{CPUs: j.reserved.CPU, MemBytes: j.reserved.RAMBytes, DiskBytes: j.reserved.DiskBytes, GPUs: j.reserved.GPU},
		ProcessInterval: e.cfg.ProcessInterval,
		GPUInterval:     e.cfg.GPUInterval,
		DiskInterval:    e.cfg.DiskInterval,
		DiskCPUBudget:   e.cfg.DiskCPUBudget,
		Run:             e.runTool,
		Log:             e.log,
	}
	for _, p := range s.task.Processes {
		cfg.Processes = append(cfg.Processes, p.Name)
	}
	for _, path := range j.volumes {
		if !filepath.IsAbs(path) {
			path = filepath.Join(e.env.Sandbox, path)
		}
		cfg.Volumes = append(cfg.Volumes, path)
	}
	return cfg
}
