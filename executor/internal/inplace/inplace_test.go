package inplace

import (
	"strings"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

var imageFlags = []string{
	"--launcher_dir=/l", "--sandbox_directory=/box", "--user=www-data", "--rootfs=/image", "--task_supplementary_groups=7,10000",
	`--bounding_capabilities={"capabilities":["NET_RAW"]}`, `--effective_capabilities={}`,
	`--task_launch_info={"clone_namespaces":[131072],"mounts":[{"flags":20480,"source":"/a","target":"/image/a"}]}`,
	`--task_command={"arguments":["/app","a=b"],"shell":false,"value":"/app"}`,
}

func TestTheContainerizerGetsWhatTheAgentGave(t *testing.T) {
	f, err := ParseFlags(imageFlags)
	testenv.Must(t, err)
	argv, err := f.ContainerizerArgv(f.Command, map[string]string{"ODD": "\"\\\n\x01<é\xff"})
	testenv.Must(t, err)
	const want = `mesos-containerizer launch --launch_info={"command":{"shell":false,"value":"/app","arguments":["/app","a=b"]},` +
		`"environment":{"variables":[{"name":"ODD","value":"\"\\\n\u0001<é` + "\xff" + `"}]},"rootfs":"/image","working_directory":"/box",` +
		`"user":"www-data","supplementary_groups":[7,10000],"effective_capabilities":{},"bounding_capabilities":{"capabilities":["NET_RAW"]},` +
		`"mounts":[{"flags":20480,"source":"/a","target":"/image/a"}],"clone_namespaces":[131072]}`
	if got := strings.TrimSpace(strings.Join(argv, " ")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyIsolationNeedsTheContainerizer(t *testing.T) {
	for flag, want := range map[string]bool{
		"--task_environment={}": false, "--working_directory=/app": false,
		"--user=nobody": true, "--effective_capabilities={}": true, `--task_launch_info={"pre_exec_commands":[]}`: true,
	} {
		f, err := ParseFlags([]string{"--launcher_dir=/l", flag})
		if err != nil || f.NeedsContainerizer() != want {
			t.Errorf("%s: got %+v (%v)", flag, f, err)
		}
	}
}

func TestExitMessage(t *testing.T) {
	for code, want := range map[int]string{
		3:                     "Command exited with status 3",
		-int(syscall.SIGKILL): "Command terminated with signal Killed",
		-int(syscall.SIGSEGV): "Command terminated with signal Segmentation fault",
		-33:                   "Command terminated with signal Unknown signal 33",
		-36:                   "Command terminated with signal Real-time signal 2",
	} {
		if got := ExitMessage(code); got != want {
			t.Errorf("%d: got %q, want %q", code, got, want)
		}
	}
}

func FuzzParseFlags(f *testing.F) {
	f.Add(strings.Join(imageFlags, "\n"))
	f.Add("--launcher_dir=/l\n" + `--task_environment={"variables":[{"name":"A","type":"VALUE","value":"1"}]}`)
	f.Fuzz(func(t *testing.T, lines string) {
		flags, err := ParseFlags(strings.Split(lines, "\n"))
		if err != nil {
			return
		}
		if _, err := flags.ContainerizerArgv(&mesos.CommandInfo{Value: &lines}, nil); err != nil {
			t.Errorf("flags that were accepted cannot be passed on: %v", err)
		}
	})
}
