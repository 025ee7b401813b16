package inplace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

const containerizer = "mesos-containerizer"

// NeedsContainerizer reports whether the task has an image, or other isolation that is
// not already the executor's own.
func (f *Flags) NeedsContainerizer() bool {
	return f.Rootfs != "" || !reflect.ValueOf(f.Isolation).IsZero()
}

// Containerizer returns the path of the program that Mesos starts each command through.
func (f *Flags) Containerizer() string { return filepath.Join(f.LauncherDir, containerizer) }

// Banner is the last line that the containerizer writes to stderr before it starts the command.
func (f *Flags) Banner() string {
	if f.Rootfs == "" {
		return ""
	}
	return "Changing root to " + f.Rootfs + "\n"
}

// launchInfo is Mesos's ContainerLaunchInfo.
type launchInfo struct {
	Command struct {
		Shell     bool   `json:"shell"`
		Value     text   `json:"value"`
		Arguments []text `json:"arguments,omitempty"`
	} `json:"command"`
	Environment struct {
		Variables []variable `json:"variables"`
	} `json:"environment"`
	Rootfs     string `json:"rootfs,omitempty"`
	WorkingDir string `json:"working_directory,omitempty"`
	Isolation
}

type variable struct {
	Name  text `json:"name"`
	Value text `json:"value"`
}

// ContainerizerArgv returns the arguments with which the containerizer becomes the command. With
// an image it changes the root of its whole mount namespace, so the caller must give it a new one.
func (f *Flags) ContainerizerArgv(command *mesos.CommandInfo, env map[string]string) ([]string, error) {
	info := launchInfo{Rootfs: f.Rootfs, Isolation: f.Isolation}
	info.Command.Shell, info.Command.Value = command.GetShell(), text(command.GetValue())
	for _, arg := range command.Arguments {
		info.Command.Arguments = append(info.Command.Arguments, text(arg))
	}
	for name, value := range env {
		info.Environment.Variables = append(info.Environment.Variables, variable{text(name), text(value)})
	}
	if f.Rootfs != "" {
		info.WorkingDir = cmp.Or(f.WorkingDir, f.SandboxDir)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // an argument's length is limited
	if err := encoder.Encode(info); err != nil {
		return nil, err
	}
	return []string{containerizer, "launch", "--launch_info=" + encoded.String()}, nil
}

// text is a JSON string that keeps the bytes that are not UTF-8, as Mesos's own are.
type text string

func (t text) MarshalJSON() ([]byte, error) {
	quoted := []byte{'"'}
	for _, b := range []byte(t) {
		switch {
		case b == '"' || b == '\\':
			quoted = append(quoted, '\\', b)
		case b == '\n':
			quoted = append(quoted, `\n`...)
		case b < ' ':
			quoted = fmt.Appendf(quoted, `\u%04x`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return append(quoted, '"'), nil
}
