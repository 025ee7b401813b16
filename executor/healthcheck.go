package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"go.uber.org/zap"

	"github.com/dewar/dewar/executor/internal/health"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/runner/task"
)

// healthCheck returns the job's check, or nil. Aurora's comes first, then Mesos's, then the task's own.
func (e *executor) healthCheck(ctx context.Context, j *job, te *taskEnv) (*health.Config, error) {
	var (
		cfg health.Config
		err error
	)
	switch {
	case j.hasAuroraCheck():
		cfg, err = e.auroraCheck(ctx, j, te)
	case j.info.HealthCheck != nil:
		cfg, err = e.mesosCheck(j.info.HealthCheck, te)
	case te.task.HealthCheck != nil:
		cfg, err = e.ownCheck(te.task.HealthCheck, te)
	default:
		return nil, nil
	}
	if err != nil && e.inPlace != nil {
		// Mesos's executor finds out only by trying, as with a port of 0.
		failing, cause := mesosTimes(j.info.HealthCheck), err
		failing.Command = func(context.Context) error { return fmt.Errorf("cannot be run: %w", cause) }
		cfg, err = health.Mesos(failing)
	}
	if err != nil {
		return nil, fmt.Errorf("health check: %w", err)
	}
	return &cfg, nil
}

func (e *executor) auroraCheck(ctx context.Context, j *job, te *taskEnv) (health.Config, error) {
	check := j.aurora.HealthCheck
	settings := health.AuroraSettings{
		InitialInterval:         check.InitialInterval,
		Interval:                check.Interval,
		Timeout:                 check.Timeout,
		MaxConsecutiveFailures:  check.MaxConsecutiveFailures,
		MinConsecutiveSuccesses: check.MinConsecutiveSuccesses,
		WorkDir:                 te.sandbox.WorkDir,
	}
	if get := check.HTTP; get != nil {
		settings.Port, settings.Endpoint = get.Port, get.Endpoint
		settings.ExpectedResponse, settings.ExpectedCode = get.ExpectedResponse, get.ExpectedCode
		return health.Aurora(settings)
	}
	user, err := e.checkAccount(ctx, j, te.user)
	if err != nil {
		return health.Config{}, err
	}
	if settings.Cmdline, err = j.aurora.Bindings(te.user.Name).Expand(check.ShellCommand); err != nil {
		return health.Config{}, err
	}
	// Thermos gives it the executor's environment and directory, not the task's. The
	// directory is inherited, since with --nosetuid the check's user may not enter it.
	var dir string
	if te.sandbox.Root != "" {
		dir = te.sandbox.InnerDir
	}
	settings.Command = e.probe(te, child.Command{
		Argv: []string{"/bin/bash", "-c", settings.Cmdline},
		Env:  ownEnvironment().list(),
		Dir:  dir,
		User: user.credential(),
	})
	return health.Aurora(settings)
}

// mesosTimes returns a check's settings, without what it checks.
func mesosTimes(check *mesos.HealthCheck) health.MesosSettings {
	return health.MesosSettings{
		Delay:               seconds(check.GetDelaySeconds()),
		Interval:            seconds(check.GetIntervalSeconds()),
		Timeout:             seconds(check.GetTimeoutSeconds()),
		GracePeriod:         seconds(check.GetGracePeriodSeconds()),
		ConsecutiveFailures: int(check.GetConsecutiveFailures()),
	}
}

func (e *executor) mesosCheck(check *mesos.HealthCheck, te *taskEnv) (health.Config, error) {
	settings := mesosTimes(check)
	// Schedulers older than Mesos 1.1 leave the type out.
	is := func(kind mesos.HealthCheck_Type) bool { return cmp.Or(check.Type, kind) == kind }
	switch {
	case is(mesos.HealthCheck_COMMAND) && check.Command != nil && check.Command.Value != nil:
		var err error
		if settings.Command, err = e.commandProbe(check.Command, te); err != nil {
			return health.Config{}, err
		}
	case is(mesos.HealthCheck_HTTP) && check.HTTP != nil:
		settings.Port, settings.IPv6 = int(check.HTTP.Port), check.HTTP.GetProtocol() == mesos.IPv6
		settings.Scheme, settings.Path = check.HTTP.GetScheme(), check.HTTP.GetPath()
	case is(mesos.HealthCheck_TCP) && check.TCP != nil:
		settings.TCP, settings.Port, settings.IPv6 = true, int(check.TCP.Port), check.TCP.GetProtocol() == mesos.IPv6
	default:
		return health.Config{}, errCheckType
	}
	return health.Mesos(settings)
}

// ownCheck is the task's health_check. Its command has the task's variables.
func (e *executor) ownCheck(check *task.HealthCheck, te *taskEnv) (health.Config, error) {
	settings := health.MesosSettings{
		Delay: check.Delay, Interval: check.Interval, Timeout: check.Timeout, GracePeriod: check.GracePeriod,
		ConsecutiveFailures: check.ConsecutiveFailures, TCP: check.TCP != nil, Port: check.PortNumber(),
	}
	if check.HTTP != nil {
		settings.Path = check.HTTP.Path
	}
	if check.Command != "" {
		// Bash passes over a profile that is not there.
		env := environment{"BASH_ENV": path.Join(te.dir, ".thermos_profile")}
		maps.Copy(env, te.vars)
		maps.Copy(env, te.task.Env.Vars())
		settings.Command = e.probe(te, child.Command{Argv: []string{"/bin/bash", "-c", check.Command}, Env: env.list(), Dir: te.dir, User: te.user.credential()})
	}
	return health.Mesos(settings)
}

// commandProbe returns a check that runs a CommandInfo as the task's user, with its variables.
func (e *executor) commandProbe(info *mesos.CommandInfo, te *taskEnv) (health.Command, error) {
	if e.inPlace != nil {
		return e.inPlaceProbe(info, te), nil
	}
	env, err := te.vars.with(info)
	if err != nil {
		return nil, err
	}
	command, err := env.resolve(info, te.dir)
	if err != nil {
		return nil, err
	}
	return e.probe(te, child.Command{Path: command.Path, Argv: command.Argv, Env: env.list(), Dir: te.dir, User: te.user.credential()}), nil
}

// probe returns a check that runs command where the task's processes run.
func (e *executor) probe(te *taskEnv, command child.Command) health.Command {
	command.Root, command.Enter, command.ShellFallback = te.sandbox.Root, te.enter, true
	return func(ctx context.Context) error {
		_, err := e.reaper.Output(ctx, command)
		if exit, ok := errors.AsType[*child.ExitError](err); ok {
			return &health.ExitError{Code: int(exit.Code), Output: ansi.LastLines(exit.Output)}
		}
		if child.Shortage(err) {
			e.log.Warn("a health check is skipped: there is no room to start it", zap.Error(err))
			return health.ErrNoRoom
		}
		return err
	}
}

// seconds converts without overflow.
func seconds(secs float64) time.Duration {
	return time.Duration(min(secs, async.Forever.Seconds()) * float64(time.Second))
}
