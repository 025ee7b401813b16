package executor

import (
	"context"
	"os"
	"path/filepath"
	"syscall"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/announce"
	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/executor/internal/lifecycle"
	"github.com/dewar/dewar/executor/internal/sandbox"
	"github.com/dewar/dewar/monitor"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

// taskEnv is everything that is prepared for a job before any of it runs.
type taskEnv struct {
	user account
	// owner gets Dewar's files. It is nil, for the executor's own user, except in place of Mesos's
	// executor: there a task may expect "chmod -R" to work on its sandbox.
	owner   *syscall.Credential
	task    *task.Task // with its templates bound
	home    *home
	room    room
	sandbox *sandbox.Sandbox
	dir     string // where its processes start, as they see it
	vars    environment
	// containerIP is set for the members of a group, even of one, in the mesos layout.
	containerIP string
	// These are set only in place of Mesos's executor. wrapped says that the command is
	// started through Mesos's containerizer, from sealedCopy if that is not nil.
	checkVars  environment
	wrapped    bool
	sealedCopy *os.File
	// The rest is nil where the job has none.
	command      *runner.Command
	members      []*taskEnv
	health       *health.Config
	lifecycle    *lifecycle.Config
	announcement *announce.Config
}

// prepare fills in te, or returns why the task cannot run. Either way the caller
// closes te. It runs beside the executor's loop, so it reads only the settings.
func (e *executor) prepare(ctx context.Context, j *job, te *taskEnv) *terminalStatus {
	var err error
	if te.user, err = e.taskAccount(ctx, j); err != nil {
		return new(sandboxFailed(err))
	}
	if e.inPlace != nil {
		te.owner = te.user.credential()
	}
	if te.task, err = j.bind(te.user.Name); err != nil {
		return new(initFailed(err).because(mesos.REASON_TASK_INVALID))
	}
	if err := e.makeSandbox(j, te); err != nil {
		return new(sandboxFailed(err))
	}
	if j.info.Command != nil && j.layout == checkpoint.LayoutMesos && e.inPlace == nil {
		if te.containerIP, err = containerIP(ctx); err != nil {
			e.log.Warn("the task gets no MESOS_CONTAINER_IP", zap.Error(err))
		}
	}
	if err := e.configure(ctx, j, te); err != nil {
		return new(initFailed(err))
	}
	if j.aurora != nil {
		if err := writeTaskFile(e.env.Sandbox, te.task); err != nil {
			e.log.Warn("the sandbox has no "+taskFile, zap.Error(err))
		}
	}
	te.room = e.roomFor(j)
	e.cfg.OwnLog.place(e.env.Sandbox, j.layout, te)
	if e.inPlace != nil {
		e.cfg.OwnLog.hideWarnings()
	}
	return nil
}

func (e *executor) makeSandbox(j *job, te *taskEnv) (err error) {
	if te.home, err = openHome(e.env.Sandbox, j, te); err != nil {
		return err
	}
	if j.layout == checkpoint.LayoutMesos && te.user.switchUser && e.inPlace == nil {
		shareConsole(te.user)
	}
	cfg := sandbox.Config{Sandbox: e.env.Sandbox, Directory: e.env.Directory, Layout: j.layout}
	if te.user.switchUser {
		cfg.Owner = te.user.User
	}
	cfg.AwaitsRoot = e.inPlace != nil && e.inPlace.Rootfs != ""
	if j.aurora != nil {
		container := j.aurora.Container
		cfg.Docker, cfg.Image = container.Docker, container.Image != "" && !container.Docker
		cfg.Volumes, cfg.MountPoint, cfg.CreateUser = j.volumes, e.cfg.SandboxMountPoint, !e.cfg.NoCreateUser
	}
	te.sandbox, err = sandbox.Prepare(cfg)
	return err
}

func (e *executor) configure(ctx context.Context, j *job, te *taskEnv) (err error) {
	if j.members != nil {
		return e.configureMembers(ctx, j, te)
	}
	if err := e.configureCommand(j, te); err != nil {
		return err
	}
	if te.health, err = e.healthCheck(ctx, j, te); err != nil || j.aurora == nil {
		return err
	}
	te.lifecycle = e.lifecycle(j.aurora)
	te.announcement, err = e.announcement(j.aurora)
	return err
}

// configureCommand sets the directory and the variables, and the command if the job is one.
func (e *executor) configureCommand(j *job, te *taskEnv) (err error) {
	if e.inPlace != nil {
		return e.inPlace.configure(j, te)
	}
	if te.dir, err = startDir(j, te); err != nil {
		return err
	}
	if te.vars, err = e.taskEnvironment(j, te).with(j.command); err != nil {
		return err
	}
	if j.command != nil {
		te.command, err = te.vars.resolve(j.command, te.dir)
	}
	return err
}

// enter calls fork in the task's mount namespace.
func (te *taskEnv) enter(fork func()) {
	// Enter fails only after close, which follows the last fork.
	_ = te.sandbox.Enter(fork)
}

func (te *taskEnv) close() {
	if te.home != nil {
		te.home.close()
	}
	if te.sandbox != nil {
		te.sandbox.Close()
	}
	te.sealedCopy.Close()
}

// recordedConfig is the part of a runner's configuration that needs no preparing.
func (e *executor) recordedConfig(j *job) runner.Config {
	return runner.Config{
		TaskID:   j.id,
		Members:  recordedMembers(j),
		Sandbox:  e.env.Sandbox,
		Layout:   j.layout,
		Hostname: j.hostname,
		Job:      j.name(),
		Labels:   j.labels(maxLabelBytes),
		Ports:    j.ports,
		Logger:   &e.cfg.Logger,
		MaxRuns:  e.cfg.MaxProcessRuns,
		Log:      e.log,
	}
}

func (e *executor) runnerConfig(j *job, te *taskEnv) runner.Config {
	cfg := e.recordedConfig(j)
	cfg.Task, cfg.Command, cfg.Env = te.task, te.command, te.vars.list()
	cfg.Root, cfg.Dir, cfg.Enter = te.sandbox.Root, te.dir, te.enter
	cfg.User, cfg.UserName, cfg.Owner = te.user.credential(), te.user.Name, te.owner
	cfg.CopyBytes, cfg.CheckpointBytes = te.room.copies, te.room.checkpoint
	for i, m := range te.members {
		cfg.Members[i].Command, cfg.Members[i].Env = *m.command, m.vars.list()
	}
	if e.inPlace != nil {
		e.inPlace.adjustRunner(&cfg)
	}
	return cfg
}

func (e *executor) monitorConfig(j *job, te *taskEnv) monitor.Config {
	cfg := monitor.Config{
		Sandbox:         e.env.Sandbox,
		RecordDir:       filepath.Join(e.env.Sandbox, j.layout.Home(), checkpoint.RecordDir(j.id)),
		Home:            j.layout.Home(),
		Owner:           te.owner,
		FileBytes:       te.room.usage,
		WorkDir:         te.sandbox.WorkDir,
		Reservation:     monitor.Reservation{CPUs: j.reserved.CPU, MemBytes: j.reserved.RAMBytes, DiskBytes: j.reserved.DiskBytes, GPUs: j.reserved.GPU},
		Members:         j.members != nil,
		ProcessInterval: e.cfg.ProcessInterval,
		GPUInterval:     e.cfg.GPUInterval,
		DiskInterval:    e.cfg.DiskInterval,
		DiskCPUBudget:   e.cfg.DiskCPUBudget,
		WarnOfOverrun:   e.cfg.DiskOverrun == DiskOverrunWarn,
		Run:             e.toolRunner(j),
		Log:             e.log,
	}
	cfg.WritesElsewhere = startsOutside(te) || e.inPlace != nil && e.inPlace.startsOutside()
	cfg.Reservation.ExecutorMemBytes = j.executorMemBytes
	for _, p := range te.task.Processes {
		cfg.Processes = append(cfg.Processes, p.Name)
	}
	for _, path := range j.volumes {
		if !filepath.IsAbs(path) {
			path = filepath.Join(e.env.Sandbox, path)
		}
		cfg.Volumes = append(cfg.Volumes, path)
	}
	if j.layout == checkpoint.LayoutMesos {
		cfg.Volumes = append(cfg.Volumes, e.ownFiles(j, te.task.Processes)...)
	}
	return cfg
}
