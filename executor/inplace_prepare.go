package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/executor/internal/inplace"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/runner"
)

// overlay returns a copy of env with more variables. As in Mesos it passes over secrets,
// whose values the agent has put in its flags.
func (env environment) overlay(layers ...*mesos.Environment) environment {
	merged := maps.Clone(env)
	for _, layer := range layers {
		for _, v := range layer.GetVariables() {
			if v.GetType() != mesos.Environment_Variable_SECRET {
				merged[v.Name] = v.GetValue()
			}
		}
	}
	return merged
}

// toolEnvironment is for getent and nvidia-smi. It has none of the variables that the task set.
func (p *inPlace) toolEnvironment(j *job) environment {
	env := maps.Clone(p.env)
	for _, v := range j.info.Command.GetEnvironment().GetVariables() {
		delete(env, v.Name)
	}
	return env
}

// configure decides how the command is started.
func (p *inPlace) configure(j *job, te *taskEnv) (err error) {
	te.dir = p.sandbox
	te.vars = p.env.overlay(&p.Environment, j.command.Environment)
	te.vars["MESOS_ALLOCATION_ROLE"] = allocationRole(j.info)
	te.checkVars = p.env.overlay(j.info.Command.GetEnvironment())
	if te.command = p.directCommand(j.command, te); te.command == nil {
		err = p.startThroughContainerizer(j.command, te)
	}
	return err
}

// directCommand returns nil unless the containerizer would do nothing but start a program that
// is there to be run. That is the usual case, and the containerizer costs more than all the rest of a launch.
func (p *inPlace) directCommand(command *mesos.CommandInfo, te *taskEnv) *runner.Command {
	program, argv := command.GetValue(), command.Arguments
	if command.GetShell() {
		program, argv = "sh", []string{"sh", "-c", program}
	}
	hasNUL := slices.ContainsFunc(slices.Concat(argv, te.vars.list()), func(s string) bool { return strings.ContainsRune(s, 0) })
	if p.NeedsContainerizer() || len(argv) == 0 || hasNUL {
		return nil
	}
	path, err := te.vars.lookPath(program, ".")
	onRelativePath := !strings.Contains(program, "/") && !filepath.IsAbs(path) // a script would see another $0
	if err != nil || onRelativePath || unix.Access(path, unix.X_OK) != nil {
		return nil
	}
	return &runner.Command{Path: path, Argv: argv}
}

func (p *inPlace) startThroughContainerizer(command *mesos.CommandInfo, te *taskEnv) error {
	argv, err := p.ContainerizerArgv(command, te.vars)
	if err != nil {
		return err
	}
	// The command's variables are in argv. These are the containerizer's.
	te.vars, te.wrapped = p.env, true
	te.command = &runner.Command{Path: p.Containerizer(), Argv: argv}
	if !p.sealed || p.Rootfs == "" {
		return nil
	}
	if te.sealedCopy, err = inplace.SealedCopy(te.command.Path); err != nil {
		return err
	}
	te.command.Path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), te.sealedCopy.Fd())
	return nil
}

// adjustRunner leaves the change of user to the containerizer, and what the command leaves running to the agent.
func (p *inPlace) adjustRunner(cfg *runner.Config) {
	cfg.User, cfg.Untouched = nil, true
	cfg.LeavesRest, cfg.StderrBanner = true, p.Banner()
}

// startsOutside reports whether the command starts outside its sandbox, in an image's WORKDIR.
func (p *inPlace) startsOutside() bool {
	return p.Rootfs != "" && p.WorkingDir != "" && !strings.HasPrefix(p.WorkingDir+"/", p.SandboxDir+"/")
}

// inPlaceProbe runs a check's command as Mesos's executor does: as its own user, with its own
// variables, and if there is an image, at the top of that. The program need not be there yet:
// one that cannot be started has the errno as its exit code.
func (e *executor) inPlaceProbe(info *mesos.CommandInfo, te *taskEnv) health.Command {
	env, dir := te.checkVars.overlay(info.Environment), te.dir
	if e.inPlace.Rootfs != "" {
		dir = "/"
	}
	return func(ctx context.Context) error {
		if err := te.sandbox.AwaitNewRoot(ctx); err != nil {
			return err
		}
		var command *runner.Command
		var err error
		te.enter(func() { command, err = env.resolve(info, dir) })
		if err != nil {
			return &health.ExitError{Code: int(unix.ENOENT), Output: err.Error()}
		}
		err = e.probe(te, child.Command{Path: command.Path, Argv: command.Argv, Env: env.list(), Dir: dir})(ctx)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			return &health.ExitError{Code: int(errno), Output: err.Error()}
		}
		return err
	}
}
