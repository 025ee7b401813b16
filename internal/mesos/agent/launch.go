package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/uuid"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

// Launch describes an executor to start, and its first tasks.
type Launch struct {
	// Framework gets an id if it has none. A root agent runs the executor as
	// the command's user, else the framework's, else root; any other agent
	// runs it as itself.
	Framework mesos.FrameworkInfo
	// Executor needs an id and a command.
	Executor mesos.ExecutorInfo
	// Tasks get the agent's id, and Executor if they have no command or are a group.
	Tasks []mesos.TaskInfo
	// Group sends the tasks in one LAUNCH_GROUP, not a LAUNCH each.
	Group bool
	// Record writes meta/ even for a framework that does not checkpoint.
	Record bool
	// Prepare, if set, is given the sandbox before the executor starts.
	Prepare func(sandbox string) error
}

// Launch starts an executor in a new sandbox, and returns once it is running.
// The tasks are delivered when it subscribes.
func (a *Agent) Launch(l Launch) (*Container, error) {
	if l.Framework.ID == nil {
		l.Framework.ID = &mesos.FrameworkID{Value: uuid.NewString() + "-0000"}
	}
	l.Executor.FrameworkID = cmp.Or(l.Executor.FrameworkID, l.Framework.ID)
	if err := l.check(); err != nil {
		return nil, err
	}
	c := a.newContainer(uuid.NewString(), l.Framework, l.Executor)
	c.records = l.Record || l.Framework.GetCheckpoint()
	c.Sandbox = filepath.Join(a.cfg.WorkDir, "slaves", a.cfg.ID, "frameworks", l.Framework.ID.Value,
		"executors", l.Executor.ExecutorID.Value, "runs", c.ID)
	if err := c.enqueue(l.Group, l.Tasks); err != nil {
		return nil, err
	}
	if err := a.register(c); err != nil {
		return nil, err
	}
	defer a.work.Done()
	process, err := c.start(l.Prepare)

	a.mu.Lock()
	defer a.mu.Unlock()
	defer close(c.launched)
	if err != nil {
		c.state = exited
		delete(a.open, c)
		close(c.done)
		return nil, fmt.Errorf("launch executor %q: %w", l.Executor.ExecutorID.Value, err)
	}
	c.process, c.PID, c.Cgroups = process, process.Pid, c.cgroup.directories()
	c.recordTasks(c.tasks)
	c.watchMemory()
	a.work.Go(c.watch)
	if c.destroyedAs != nil {
		c.destroy(*c.destroyedAs) // The agent was closed meanwhile.
	} else {
		c.destroyAfter(a.cfg.RegistrationTimeout, terminalStatus{
			state: mesos.TASK_FAILED, reason: mesos.REASON_EXECUTOR_REGISTRATION_TIMEOUT,
			message: "Executor did not register within " + protocol.FormatDuration(a.cfg.RegistrationTimeout),
		})
	}
	return c, nil
}

func (l *Launch) check() error {
	if err := cmp.Or(protocol.CheckID("framework", l.Framework.ID.Value), protocol.CheckID("executor", l.Executor.ExecutorID.Value)); err != nil {
		return err
	}
	if *l.Executor.FrameworkID != *l.Framework.ID {
		return fmt.Errorf("the executor belongs to framework %q, not %q", l.Executor.FrameworkID.Value, l.Framework.ID.Value)
	}
	if l.Executor.Command.GetValue() == "" {
		return errors.New("the executor needs a command")
	}
	if _, err := l.Executor.Marshal(); err != nil {
		return fmt.Errorf("invalid executor: %w", err)
	}
	if _, err := l.Framework.Marshal(); err != nil {
		return fmt.Errorf("invalid framework: %w", err)
	}
	return nil
}

// register makes a container known. On success it has added one to a.work.
func (a *Agent) register(c *Container) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := executorKey{c.framework.ID.Value, c.executor.ExecutorID.Value}
	switch previous := a.latest[key]; {
	case a.phase == closed:
		return ErrClosed
	case a.phase != running:
		return errors.New("the agent is restarting, and launches nothing until it has recovered")
	case previous != nil && previous.state != exited:
		return fmt.Errorf("the executor %q is already running", key.executor)
	}
	if a.cfg.Authenticate {
		c.token = rand.Text()
		a.tokens[c.token] = c
	}
	a.latest[key], a.open[c] = c, struct{}{}
	a.work.Add(1)
	return nil
}

// start makes the sandbox and the cgroup, and starts the executor in them.
func (c *Container) start(prepare func(string) error) (*os.Process, error) {
	owner, err := credential(cmp.Or(c.executor.Command.GetUser(), c.framework.User))
	if err != nil {
		return nil, err
	}
	if err := c.makeSandbox(); err != nil {
		return nil, err
	}
	var files [3]*os.File
	for i, path := range []string{os.DevNull, filepath.Join(c.Sandbox, "stdout"), filepath.Join(c.Sandbox, "stderr")} {
		flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
		if i == 0 {
			flags = os.O_RDONLY
		}
		if files[i], err = os.OpenFile(path, flags, 0o644); err != nil {
			return nil, err
		}
		defer files[i].Close()
	}
	for _, uri := range c.executor.Command.URIs {
		if err := fetch(c.Sandbox, uri); err != nil {
			return nil, fmt.Errorf("fetch %s: %w", uri.Value, err)
		}
	}
	if err := chownSandbox(c.Sandbox, owner); err != nil {
		return nil, err
	}
	if prepare != nil {
		if err := prepare(c.Sandbox); err != nil {
			return nil, fmt.Errorf("prepare the sandbox: %w", err)
		}
	}

	env := c.environment()
	path, argv, err := c.commandLine(env["PATH"])
	if err != nil {
		return nil, err
	}
	attr := &os.ProcAttr{Dir: c.Sandbox, Env: flatten(env), Files: files[:], Sys: &syscall.SysProcAttr{Setsid: true, Credential: owner}}
	if c.agent.cfg.PIDNamespace {
		if path, argv, err = inPIDNamespace(path, argv, attr.Sys); err != nil {
			return nil, err
		}
	}
	if group := c.agent.cgroup.create(c.ID); group != nil {
		if err := c.memory.raise(group, c.neededMemory()); err != nil {
			return nil, errors.Join(err, group.remove())
		}
		if process, err := group.start(path, argv, *attr); err == nil {
			c.cgroup = group
			return process, nil
		}
		// Being allowed to make a cgroup does not mean being allowed to enter it.
		c.memory.clear()
		if err := group.remove(); err != nil {
			return nil, err
		}
	}
	return os.StartProcess(path, argv, attr)
}

// commandLine finds the executor's program as execvp would from the sandbox.
func (c *Container) commandLine(searchPath string) (path string, argv []string, err error) {
	command := c.executor.Command
	if command.GetShell() {
		return "/bin/sh", []string{"sh", "-c", command.GetValue()}, nil
	}
	path, argv = command.GetValue(), command.Arguments
	if len(argv) == 0 {
		argv = []string{path}
	}
	if strings.Contains(path, "/") {
		return path, argv, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(c.Sandbox, dir)
		}
		if found, err := exec.LookPath(filepath.Join(dir, path)); err == nil {
			return found, argv, nil
		}
	}
	return "", nil, fmt.Errorf("no program %q in the executor's PATH, %s", path, searchPath)
}
