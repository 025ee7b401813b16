package executor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/executor/internal/link"
	"github.com/dewar/dewar/executor/internal/sandbox"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/runner"
)

const (
	// commandProcess names the one process of a task that is a CommandInfo.
	commandProcess = "main"
	defaultPath    = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// environment is a set of variables.
type environment map[string]string

// ownEnvironment returns the executor's variables, without its credentials.
func ownEnvironment() environment {
	env := environmentOf(os.Environ())
	maps.DeleteFunc(env, func(name, _ string) bool { return link.Secret(name) })
	return env
}

func environmentOf(settings []string) environment {
	env := environment{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = value
	}
	return env
}

// with returns a copy of env to which a command's variables are added.
func (env environment) with(command *mesos.CommandInfo) (environment, error) {
	merged := maps.Clone(env)
	for _, v := range command.GetEnvironment().GetVariables() {
		value := v.GetValue()
		if v.GetType() == mesos.Environment_Variable_SECRET {
			if v.Secret.GetValue() == nil {
				return nil, fmt.Errorf("the variable %q refers to a secret, which only the agent can look up: give it to the executor, with --preserve_env", v.Name)
			}
			value = string(v.Secret.Value.Data)
		}
		if v.Name == "" || strings.ContainsAny(v.Name, "=\x00") || strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("the variable %q cannot be set: a name has no \"=\", and neither part a NUL", v.Name)
		}
		merged[v.Name] = value
	}
	return merged, nil
}

func (env environment) list() []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// lookPath returns the path of a program, as a process in dir with this PATH would find it.
func (env environment) lookPath(program, dir string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	search := cmp.Or(env["PATH"], defaultPath)
	for _, entry := range filepath.SplitList(search) {
		path := filepath.Join(entry, program)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("the program %q is not on the PATH, %s", program, search)
}

// resolve reads a CommandInfo as Mesos does: a line for sh, or a program and
// its whole argv.
func (env environment) resolve(command *mesos.CommandInfo, dir string) (*runner.Command, error) {
	if command.GetShell() {
		return &runner.Command{Path: "/bin/sh", Argv: []string{"sh", "-c", command.GetValue()}}, nil
	}
	path, err := env.lookPath(command.GetValue(), dir)
	if len(command.Arguments) == 0 {
		return &runner.Command{Path: path, Argv: []string{command.GetValue()}}, err
	}
	return &runner.Command{Path: path, Argv: command.Arguments}, err
}

// describeCommand returns a command for people to read. It is never run.
func describeCommand(command *mesos.CommandInfo) string {
	words := []string{command.GetValue()}
	if !command.GetShell() && len(command.Arguments) > 0 {
		for _, arg := range command.Arguments[1:] {
			if arg == "" || strings.ContainsAny(arg, " \t\n\"'") {
				arg = strconv.Quote(arg)
			}
			words = append(words, arg)
		}
	}
	return strings.Join(words, " ")
}

// toolRunner returns what runs the machine's programs for a job, such as getent or nvidia-smi.
func (e *executor) toolRunner(j *job) sandbox.Command {
	return func(ctx context.Context, argv ...string) ([]byte, error) {
		env := ownEnvironment()
		if e.inPlace != nil {
			env = e.inPlace.toolEnvironment(j)
		}
		path, err := env.lookPath(argv[0], "/")
		if err != nil {
			return nil, err
		}
		return e.reaper.Output(ctx, child.Command{Path: path, Argv: argv, Env: env.list()})
	}
}
