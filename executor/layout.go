package executor

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner/task"
)

// In the mesos layout the log files are only a copy for viewers, and the agent's
// own disk limit counts them. Two files of each of two streams take a tenth of
// the reservation at most, within these bounds on a file.
const (
	logCopyFraction = 40
	minLogCopyBytes = 64 << 10
	maxLogCopyBytes = 10 << 20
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
	if resources := j.info.Resources; len(resources) > 0 && resources[0].AllocationInfo.GetRole() != "" {
		env["MESOS_ALLOCATION_ROLE"] = resources[0].AllocationInfo.GetRole()
	}
	return env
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

func hasImage(container *mesos.ContainerInfo) bool {
	return container.GetDocker() != nil || container.GetMesos().GetImage() != nil
}

// defaultLogger returns the logger of processes that have none. In the mesos layout,
// output for a file goes to the console too.
func (e *executor) defaultLogger(j *job) *task.Logger {
	logger := e.cfg.Logger
	if j.layout != checkpoint.LayoutMesos || logger.Destination != task.DestinationFile {
		return &logger
	}
	logger.Destination = task.DestinationBoth
	if logger.Mode == task.ModeStandard {
		size := cmp.Or(j.reserved.DiskBytes/logCopyFraction, maxLogCopyBytes)
		logger.Mode, logger.Rotate = task.ModeRotate, task.Rotation{LogSizeBytes: min(max(size, minLogCopyBytes), maxLogCopyBytes), Backups: 1}
	}
	return &logger
}

// ownFiles returns the paths in the sandbox that would not be there under Mesos's
// executor. A task may well keep files of its own in "checkpoints".
func (e *executor) ownFiles(j *job, processes []task.Process) (paths []string) {
	names := []string{checkpoint.RecordDir(j.id), checkpoint.ActiveDir, checkpoint.FinishedDir, "usage.log"}
	for _, p := range processes {
		if p.Logger == nil || p.Logger.Destination != task.DestinationFile {
			names = append(names, filepath.Join(checkpoint.LogsDir, p.Name)) // a copy of the console, which counts
		}
	}
	for _, uri := range j.executor.Command.GetURIs() {
		// Dewar's archives are named so, and the agent keeps one that it has unpacked.
		if name := filepath.Base(uri.Value); strings.HasPrefix(name, "dewar") && strings.HasSuffix(name, ".tar.gz") {
			names = append(names, cmp.Or(uri.GetOutputFile(), name))
		}
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(e.env.Sandbox, name))
	}
	if program, err := os.Executable(); err == nil {
		paths = append(paths, program) // in case it was fetched
	}
	return paths
}
