// Package aurora reads Aurora's jobs: a configuration as its owner keeps it, and
// the payload that the scheduler puts in TaskInfo.data, which is a binary-Thrift
// AssignedTask with that configuration inside it as JSON.
package aurora

import (
	"time"

	"github.com/dewar/dewar/runner/task"
)

// Job is one instance of an Aurora job, as assigned to an agent.
type Job struct {
	TaskID   string
	Host     string
	Instance int
	// Role, Environment and Name are the job's key. The role is also its user.
	// A Config may lack the first two.
	Role        string
	Environment string
	Name        string

	// Task is valid. Its thermos.* templates and its escapes are left for
	// Task.Bind, with Job.Bindings.
	Task *task.Task
	// NeededPorts are the sorted names that a scheduler must allocate for a Config.
	NeededPorts []string
	// AssignedPorts are those that the scheduler allocated.
	AssignedPorts map[string]int
	// Ports adds the aliases and fixed numbers of the announcer's port map.
	Ports map[string]int

	// HealthCheck is nil if there is nothing to check: no shell command, and no
	// port named "health".
	HealthCheck *HealthCheck
	// Lifecycle is nil if the job has none, or its port is not among Ports.
	Lifecycle *Lifecycle
	// Announce is nil if the job is not announced.
	Announce  *Announce
	Container Container
	// Resources is what the scheduler reserved, or else what the task asks for.
	Resources task.Resources
	Warnings  []task.Warning
}

// Key returns the parts of ROLE/ENVIRONMENT/NAME that the job has.
func (j *Job) Key() string { return joinKey(j.Role, j.Environment, j.Name) }

// Bindings returns what the job's templates mean when it runs as user.
func (j *Job) Bindings(user string) task.Bindings {
	return task.Bindings{TaskID: j.TaskID, User: user, Ports: j.Ports, Instance: &j.Instance, Hostname: j.Host}
}

// HealthCheck is a shell command or an HTTP request, and the rules for repeating it.
type HealthCheck struct {
	InitialInterval         time.Duration
	Interval                time.Duration
	Timeout                 time.Duration
	MaxConsecutiveFailures  int
	MinConsecutiveSuccesses int
	// HTTP is nil for a shell check.
	HTTP *HTTPCheck
	// ShellCommand still has its thermos.* templates: see task.Bindings.Expand.
	ShellCommand string
}

// HTTPCheck is a GET on the task's port named "health".
type HTTPCheck struct {
	Port     int
	Endpoint string
	// ExpectedResponse is not checked if it is empty, nor ExpectedCode if it is 0.
	ExpectedResponse string
	ExpectedCode     int
}

// Lifecycle is the two POSTs that ask a task to stop before it is signalled.
type Lifecycle struct {
	Port                     int
	GracefulShutdownEndpoint string
	GracefulShutdownWait     time.Duration
	ShutdownEndpoint         string
	ShutdownWait             time.Duration
}

// Announce is the job's entry in a ZooKeeper ServerSet.
type Announce struct {
	// PrimaryPort is a name, which Job.Ports may lack.
	PrimaryPort string
	// ZKPath is empty unless the job asks for a path of its own.
	ZKPath string
	// Timeout is how long the first connection may take. Aurora derives it from
	// the health check's settings, even where there is nothing to check.
	Timeout time.Duration
}

// Container is how Mesos was asked to isolate the task.
type Container struct {
	// Docker is set if the executor runs inside a Docker container.
	Docker bool
	// Image names the Docker container's image or, without Docker, the root file
	// system that Mesos mounts at taskfs. It is empty if there is neither.
	Image   string
	Volumes []Volume
}

// Volume is a path of the host that the task sees inside its image.
type Volume struct {
	ContainerPath string
	HostPath      string
	ReadOnly      bool
}
