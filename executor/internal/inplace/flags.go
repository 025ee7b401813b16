// Package inplace knows Mesos's own command executor, whose place Dewar can take: the
// flags that an agent gives it, how it starts a command, and its words for the end.
package inplace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// Flags are what an agent and its isolators tell the command executor.
type Flags struct {
	LauncherDir string
	// Rootfs is the host's path of the task's image, or empty. SandboxDir and
	// WorkingDir, which may be empty, are paths in it.
	Rootfs, SandboxDir, WorkingDir string
	// Command, if not nil, replaces the task's. It has the image's entrypoint.
	Command *mesos.CommandInfo
	// Environment has the image's variables, and the values of secrets.
	Environment mesos.Environment

	// Isolation is for mesos-containerizer to apply.
	Isolation Isolation
}

// Isolation is the part of Mesos's ContainerLaunchInfo that is passed on as it came.
type Isolation struct {
	User      string          `json:"user,omitempty"`
	Groups    []uint32        `json:"supplementary_groups,omitempty"`
	Effective json.RawMessage `json:"effective_capabilities,omitempty"`
	Bounding  json.RawMessage `json:"bounding_capabilities,omitempty"`
	preparation
}

// preparation is all that Mesos's executor takes from --task_launch_info.
type preparation struct {
	Mounts          json.RawMessage `json:"mounts,omitempty"`
	FileOperations  json.RawMessage `json:"file_operations,omitempty"`
	PreExecCommands json.RawMessage `json:"pre_exec_commands,omitempty"`
	CloneNamespaces json.RawMessage `json:"clone_namespaces,omitempty"`
}

// ParseFlags fails on anything that Dewar might not honour. Its errors quote no value,
// since some hold secrets.
func ParseFlags(args []string) (*Flags, error) {
	f := &Flags{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		if err := f.set(name, value); err != nil {
			return nil, fmt.Errorf("the agent's flag %.100q %w", name, err)
		}
	}
	if f.LauncherDir == "" {
		return nil, errors.New("the agent gave no --launcher_dir")
	}
	if f.Rootfs != "" && f.SandboxDir == "" {
		return nil, errors.New("the agent gave --rootfs without --sandbox_directory")
	}
	return f, nil
}

// These complete a sentence about a flag.
var (
	errUnknown  = errors.New("is unknown to Dewar")
	errTerminal = errors.New("asks for a terminal")
	errValue    = errors.New("has a value that Dewar cannot read")
)

func (f *Flags) set(name, value string) error {
	if !utf8.ValidString(value) {
		return errValue // decoding would change it
	}
	switch name {
	case "--launcher_dir":
		f.LauncherDir = value
	case "--rootfs":
		f.Rootfs = value
	case "--sandbox_directory":
		f.SandboxDir = value
	case "--working_directory":
		f.WorkingDir = value
	case "--user":
		f.Isolation.User = value
	case "--task_command":
		return decode(value, &f.Command)
	case "--task_environment":
		return decode(value, &f.Environment)
	case "--task_launch_info":
		return decode(value, &f.Isolation.preparation)
	case "--effective_capabilities":
		return decode(value, &f.Isolation.Effective)
	case "--bounding_capabilities":
		return decode(value, &f.Isolation.Bounding)
	case "--task_supplementary_groups":
		return f.setGroups(value)
	case "--tty_slave_path":
		return errTerminal
	default:
		return errUnknown
	}
	return nil
}

func (f *Flags) setGroups(list string) error {
	for field := range strings.SplitSeq(list, ",") {
		id, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			return errValue
		}
		f.Isolation.Groups = append(f.Isolation.Groups, uint32(id))
	}
	return nil
}

func decode(value string, to any) error {
	decoder := json.NewDecoder(bytes.NewBufferString(value))
	decoder.DisallowUnknownFields()
	if decoder.Decode(to) != nil {
		return errValue
	}
	return nil
}
