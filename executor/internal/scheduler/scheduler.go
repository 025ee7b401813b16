// Package scheduler reads the commands that Singularity, Cook and Chronos put in
// TaskInfo.data for a custom executor. docs/schedulers.md describes each form.
package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// Launch is a command, and what its scheduler expects beyond running it.
type Launch struct {
	Command *mesos.CommandInfo
	// Grace, if not nil, is the time from SIGTERM to SIGKILL.
	Grace *time.Duration
	// SuccessCodes, if there are any, replace 0 as the exit codes of success.
	SuccessCodes []int
	// NeedsUser is set if the task names no user, and its scheduler's own executor
	// would have chosen one.
	NeedsUser bool
	// Cook is set if the scheduler waits for CookSandbox and CookExit.
	Cook bool
	// Ignored names what the scheduler asked for, and will not get.
	Ignored []string
}

// Bare reads data that is a line for sh.
func Bare(data []byte) (*Launch, error) {
	command, err := shellCommand("TaskInfo.data", string(data))
	return &Launch{Command: command}, err
}

// JSON reads an object that has "cmd" or "command", and no "processes". For any
// other data it returns nil. getenv reads the executor's environment.
func JSON(data []byte, getenv func(string) string) (*Launch, error) {
	var fields object
	if json.Unmarshal(data, &fields) != nil || fields["processes"] != nil {
		return nil, nil
	}
	switch {
	case fields["cmd"] != nil:
		return singularity(fields, getenv)
	case fields["command"] != nil:
		return cook(fields, getenv)
	}
	return nil, nil
}

func shellCommand(source, line string) (*mesos.CommandInfo, error) {
	switch {
	case strings.TrimSpace(line) == "":
		return nil, fmt.Errorf("%s holds no command", source)
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return nil, fmt.Errorf("%s is not text, so it cannot be a command", source)
	}
	return &mesos.CommandInfo{Value: &line}, nil
}

// object holds the fields that have not been read yet.
type object map[string]json.RawMessage

// take reads a field, if it is there, and removes it. want describes its type.
func (o object) take(name string, to any, want string) error {
	raw, ok := o[name]
	delete(o, name)
	if ok && json.Unmarshal(raw, to) != nil {
		return errors.New(name + " in TaskInfo.data must be " + want)
	}
	return nil
}

// has reports whether a field asks for anything.
func (o object) has(name string) bool {
	var value any
	_ = json.Unmarshal(o[name], &value) // an absent field stays nil
	switch value := value.(type) {
	case []any:
		return len(value) > 0
	case map[string]any:
		return len(value) > 0
	}
	return value != nil && value != "" && value != false
}

// unread returns the sorted names of the remaining fields that ask for anything.
func (o object) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(name string) bool { return !o.has(name) })
}

func setVariable(command *mesos.CommandInfo, name, value string) {
	command.Environment = &mesos.Environment{
		Variables: append(command.Environment.GetVariables(), mesos.Environment_Variable{Name: name, Value: &value}),
	}
}
