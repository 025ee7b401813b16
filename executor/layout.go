package executor

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/task"
)

// taskEnvironment returns the variables that the layout gives a task.
func (e *executor) taskEnvironment(j *job, te *taskEnv) environment {
	if j.layout != checkpoint.LayoutMesos {
		return e.thermosEnvironment(j, te)
	}
	env := e.mesosEnvironment(j)
	if te.containerIP != "" {
		env["MESOS_CONTAINER_IP"] = te.containerIP
	}
	return env
}

// thermosEnvironment returns the variables that Thermos sets, MESOS_SANDBOX if the
// task can reach that directory, and what it needs to use its GPUs.
func (e *executor) thermosEnvironment(j *job, te *taskEnv) environment {
	env := environment{}
	if e.cfg.PreserveEnv {
		env = ownEnvironment()
	}
	env["HOME"], env["USER"], env["LOGNAME"] = te.sandbox.InnerDir, te.user.Name, te.user.Name
	env["PATH"] = cmp.Or(os.Getenv("PATH"), defaultPath)
	if te.sandbox.Root == "" {
		env["MESOS_SANDBOX"] = e.env.Sandbox
	}
	// Mesos's gpu/nvidia isolator mounts the driver in the executor's image, and
	// says where only through this and PATH.
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok && j.reserved.GPU > 0 {
		env["LD_LIBRARY_PATH"] = libraries
	}
	return env
}

// mesosEnvironment returns the variables that Mesos's command executor passes on,
// less those that serve only to connect to the agent.
func (e *executor) mesosEnvironment(j *job) environment {
	env := ownEnvironment()
	maps.DeleteFunc(env, func(name, _ string) bool { return e.env.Private(name) })
	if role := allocationRole(j.info); role != "" {
		env["MESOS_ALLOCATION_ROLE"] = role
	}
	return env
}

func allocationRole(info *mesos.TaskInfo) string {
	if len(info.Resources) == 0 {
		return ""
	}
	return info.Resources[0].AllocationInfo.GetRole()
}

// containerIP is the address that Mesos's executors take for their own: the one in
// their environment, or else their host name's.
func containerIP(ctx context.Context) (string, error) {
	given, err := netip.ParseAddr(cmp.Or(os.Getenv("LIBPROCESS_ADVERTISE_IP"), os.Getenv("LIBPROCESS_IP")))
	if err == nil && !given.IsUnspecified() {
		return given.String(), nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil {
		return "", err
	}
	return found[0].Unmap().String(), nil
}

// startDir returns the directory that processes start in, as they see it. In the
// mesos layout an image's WORKDIR counts, and the agent has started the executor there.
func startDir(j *job, te *taskEnv) (string, error) {
	if j.layout == checkpoint.LayoutMesos && j.aurora == nil && hasImage(j.executor.Container) {
		return os.Getwd()
	}
	return te.sandbox.InnerDir, nil
}

// startsOutside reports whether processes start outside the working directory, in an image's WORKDIR.
func startsOutside(te *taskEnv) bool {
	if te.dir == te.sandbox.InnerDir {
		return false
	}
	work, err := filepath.EvalSymlinks(te.sandbox.InnerDir)
	return err == nil && !strings.HasPrefix(te.dir+"/", work+"/") && !strings.HasPrefix(te.dir+"/", te.sandbox.InnerDir+"/")
}

func hasImage(container *mesos.ContainerInfo) bool {
	return container.GetDocker() != nil || container.GetMesos().GetImage() != nil
}

// ownFiles returns the paths in the sandbox that would not be there under Mesos's executor.
func (e *executor) ownFiles(j *job, processes []task.Process) []string {
	home := filepath.Join(e.env.Sandbox, checkpoint.HiddenHome)
	hasOnlyFiles := func(p task.Process) bool { return p.Logger != nil && p.Logger.Destination == task.DestinationFile }
	if !slices.ContainsFunc(processes, hasOnlyFiles) {
		return append(e.fetchedDewar(j), home)
	}
	// The logs of such a process are no copy of the console, and so they count.
	names := []string{filepath.Dir(checkpoint.RecordsDir), checkpoint.UsageLogFile, checkpoint.ExecutorLogFile, checkpoint.IgnoreFile}
	for _, p := range processes {
		if !hasOnlyFiles(p) {
			names = append(names, filepath.Join(checkpoint.LogsDir, p.Name))
		}
	}
	paths := e.fetchedDewar(j)
	for _, name := range names {
		paths = append(paths, filepath.Join(home, name))
	}
	return paths
}

// fetchedDewar returns the paths of Dewar's own program and archive, if they are in the sandbox.
func (e *executor) fetchedDewar(j *job) (paths []string) {
	for _, uri := range j.executor.Command.GetURIs() {
		// Dewar's archives are named so, and the agent keeps one that it has unpacked.
		if name := filepath.Base(uri.Value); strings.HasPrefix(name, "dewar") && strings.HasSuffix(name, ".tar.gz") {
			paths = append(paths, filepath.Join(e.env.Sandbox, cmp.Or(uri.GetOutputFile(), name)))
		}
	}
	program, programErr := os.Executable()
	sandbox, sandboxErr := filepath.EvalSymlinks(e.env.Sandbox)
	if name, inside := strings.CutPrefix(program, sandbox+"/"); inside && programErr == nil && sandboxErr == nil {
		paths = append(paths, filepath.Join(e.env.Sandbox, name))
	}
	return paths
}

// shareConsole gives the executor's stdout and stderr to the task's user, as an agent does, so
// that a command can open /dev/stdout.
func shareConsole(user account) {
	for _, console := range []*os.File{os.Stdout, os.Stderr} {
		info, err := console.Stat()
		if err == nil && info.Mode().Type()&^fs.ModeNamedPipe == 0 {
			_ = console.Chown(user.UID, user.GID) // the command can write to it all the same
		}
	}
}
