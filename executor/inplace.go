package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/executor"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/executor/internal/inplace"
	"github.com/dewar/dewar/executor/internal/link"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/proto/usage"
	"github.com/dewar/dewar/runner"
)

// InPlace is how an agent started what it takes for Mesos's own command executor.
type InPlace struct {
	// Args are the agent's flags. Env is the environment that it gave, most of which the task chose.
	Args, Env []string
	// Sealed is set if the agent runs its programs from sealed copies, and so expects the same.
	Sealed bool
}

// NotSubscribedError is a failure of RunInPlace of which the agent knows nothing,
// so that Mesos's own executor can still run the task.
type NotSubscribedError struct{ error }

// RunInPlace is Run in place of Mesos's own command executor, for a task that did not choose
// Dewar: the task and its scheduler find what they would under that one. Only the settings
// of the monitor apply.
func RunInPlace(ctx context.Context, cfg Config, given InPlace) error {
	role, err := newInPlace(given)
	if err != nil {
		return &NotSubscribedError{err}
	}
	env, err := link.FromEnv(role.connectionVariable)
	if err != nil {
		return &NotSubscribedError{err}
	}
	cfg.Layout = checkpoint.LayoutMesos
	subscribed, err := serve(ctx, cfg, env, role)
	if err != nil && !subscribed {
		return &NotSubscribedError{err}
	}
	linger()
	return err
}

// mesosExitDelay is how long Mesos's executor stays after its last update.
const mesosExitDelay = time.Second

// linger gives that time to what the command left running. Most agents kill it when the executor exits.
func linger() {
	for began := time.Now(); !child.Childless() && time.Since(began) < mesosExitDelay; {
		time.Sleep(10 * time.Millisecond)
	}
}

// inPlace is what the executor knows in place of Mesos's own. It never changes.
type inPlace struct {
	*inplace.Flags
	env     environment
	sandbox string
	sealed  bool
}

// newInPlace fails if Dewar could be the reason that the task does.
func newInPlace(given InPlace) (*inPlace, error) {
	flags, err := inplace.ParseFlags(given.Args)
	if err != nil {
		return nil, err
	}
	// Not MESOS_SANDBOX, which is a path in the image, and which a task can set.
	sandbox, err := unix.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the sandbox cannot be found: %w", err)
	}
	if err := cmp.Or(child.CheckKernel(), checkLimits(), checkHome()); err != nil {
		return nil, err
	}
	return &inPlace{Flags: flags, env: environmentOf(given.Env), sandbox: sandbox, sealed: given.Sealed}, nil
}

// checkLimits fails if the task's rlimits, which Mesos puts on the executor too, are too tight for Dewar.
func checkLimits() error {
	for _, need := range []struct {
		resource int
		least    uint64
		what     string
	}{
		{unix.RLIMIT_NOFILE, 64, "open files"},
		{unix.RLIMIT_NPROC, 64, "processes"},
		{unix.RLIMIT_FSIZE, 1 << 20, "bytes in a file"},
	} {
		var limit unix.Rlimit
		_ = unix.Getrlimit(need.resource, &limit) // fails only on bad arguments
		if limit.Cur < need.least {
			return fmt.Errorf("the task is limited to %d %s, and Dewar needs %d", limit.Cur, need.what, need.least)
		}
	}
	return nil
}

// checkHome fails if the sandbox has no room for the first records, or the task has fetched something of that name.
func checkHome() error {
	trial, err := os.OpenFile(checkpoint.HiddenHome, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = trial.Write(make([]byte, fixedBytes))
		err = cmp.Or(err, trial.Close(), os.Remove(trial.Name()))
	}
	if err != nil {
		return fmt.Errorf("there is no place for Dewar's records: %w", err)
	}
	return nil
}

// connectionVariable leaves out the variables that Mesos's executor does not read, and
// that a task may therefore have set for itself.
func (p *inPlace) connectionVariable(name string) string {
	switch name {
	case "MESOS_SANDBOX", "MESOS_DIRECTORY":
		return p.sandbox
	case "MESOS_AGENT_ENDPOINT", "MESOS_CONTAINER_NAME":
		return ""
	}
	return p.env[name]
}

// heedsKillsPolicy reports whether a policy in a KILL counts. Mesos's executor gets that only
// over HTTP, which it uses if the agent has --http_command_executor.
func (p *inPlace) heedsKillsPolicy() bool { return p.env["MESOS_HTTP_COMMAND_EXECUTOR"] == "1" }

// decodeJob ignores the task's data, as Mesos's executor does.
func (p *inPlace) decodeJob(info *mesos.TaskInfo, subscription *api.Event_Subscribed) (*job, error) {
	command := cmp.Or(p.Command, info.Command)
	if command == nil || command.Value == nil {
		return nil, errors.New("TaskInfo.command has no value, and no image gives it an entrypoint")
	}
	j := newJob(info, subscription, checkpoint.LayoutMesos)
	j.setCommand(command)
	return j, nil
}

// oomReportTimeout is how long the agent has to destroy a container that ran out of memory.
const oomReportTimeout = 5 * time.Second

// endAsMesosWould returns when the terminal update is due. Its message then begins as Mesos's
// executor's would, and the cause follows on a line of its own.
func (e *executor) endAsMesosWould(why terminalStatus, summary *usage.Summary, end runner.CommandEnd) terminalStatus {
	words := inplace.UnknownExit
	switch {
	case end.Exited:
		words = inplace.ExitMessage(end.Code)
	case end.NotStarted:
		e.log.Error(why.message) // the containerizer says why on stderr, and exits with 1
		words = inplace.ExitMessage(1)
	}
	cause := strings.TrimPrefix(why.message, "Task finished.")
	why.message = strings.TrimSpace(words + "\n" + strings.TrimSpace(cause))

	// If the kernel killed at the container's limit, the agent is about to send its own update, whose reason schedulers act on.
	if why.reason == checkpoint.ReasonMemory || summary.GetMemOomKills() > 0 {
		time.Sleep(oomReportTimeout)
	}
	return why
}
