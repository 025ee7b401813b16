package taskfile

import (
	"cmp"
	"fmt"
	"io"

	"github.com/dewar/dewar/internal/taskfile/aurora"
	"github.com/dewar/dewar/internal/text/printable"
	"github.com/dewar/dewar/internal/text/units"
)

// describeJob writes what the executor does for a job besides running its task.
func describeJob(w io.Writer, j *aurora.Job, taskHasCheck bool) {
	line := func(format string, args ...any) { fmt.Fprintln(w, printable.Line(fmt.Sprintf(format, args...))) }
	line("Aurora job %s, instance %d", j.Key(), j.Instance)
	if j.Container.Image != "" {
		line("Image: %s", j.Container.Image)
	}
	if len(j.Ports) > 0 {
		line("Ports: %s", units.Ports(j.Ports))
	}
	switch check := j.HealthCheck; {
	case check == nil && taskHasCheck:
	case check == nil:
		line(`Health check: none, since there is no shell command and no port named "health"`)
	case check.HTTP != nil:
		line("Health check: GET %s on port %d, every %s", cmp.Or(check.HTTP.Endpoint, "/"), check.HTTP.Port, duration(check.Interval))
	default:
		line("Health check: %s, every %s", excerpt(check.ShellCommand), duration(check.Interval))
	}
	if l := j.Lifecycle; l != nil {
		line("Before signals: POST %s, then %s, on port %d", l.GracefulShutdownEndpoint, l.ShutdownEndpoint, l.Port)
	}
}
