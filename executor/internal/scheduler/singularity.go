package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// singularityGrace is the default hardKillAfterMillis of Singularity's executor.
const singularityGrace = 3 * time.Minute

// singularity reads a SingularityTaskExecutorData.
func singularity(fields object, getenv func(string) string) (*Launch, error) {
	for _, name := range []string{"embeddedArtifacts", "externalArtifacts", "s3Artifacts"} {
		if fields.has(name) {
			return nil, fmt.Errorf("the task needs its %s, which only Singularity's executor provides: "+
				"have the command download them, or install them on the agents", name)
		}
	}
	var (
		launch       Launch
		line, user   string
		arguments    []string
		graceMillis  *uint32
		maxOpenFiles uint32
		check        struct{ HealthcheckResultFilePath string }
	)
	if err := cmp.Or(
		fields.take("cmd", &line, "a string"),
		fields.take("extraCmdLineArgs", &arguments, "a list of strings"),
		fields.take("user", &user, "a string"),
		fields.take("successfulExitCodes", &launch.SuccessCodes, "a list of whole numbers"),
		fields.take("sigKillProcessesAfterMillis", &graceMillis, "a whole number from 0 to 4294967295"),
		fields.take("maxOpenFiles", &maxOpenFiles, "a whole number from 0 to 4294967295"),
		// Singularity makes the HTTP checks itself.
		fields.take("healthcheckOptions", &check, "an object"),
	); err != nil {
		return nil, err
	}
	if check.HealthcheckResultFilePath != "" {
		return nil, errors.New("with healthcheckResultFilePath, Singularity takes a running task for a healthy one, " +
			"and Dewar does not wait for that file: give the health check a uri instead")
	}

	// As in Singularity's runner.sh, which is for bash and quotes nothing.
	line = strings.Join(append([]string{line}, arguments...), " ")
	if _, err := shellCommand("cmd in TaskInfo.data", line); err != nil {
		return nil, err
	}
	if maxOpenFiles > 0 {
		line = fmt.Sprintf("ulimit -Sn %d; %s", maxOpenFiles, line)
	}
	launch.Command = &mesos.CommandInfo{Shell: new(false), Value: new("/bin/bash"), Arguments: []string{"bash", "-c", line}, User: &user}
	launch.NeedsUser = user == ""
	if id := getenv("TASK_ID"); id != "" {
		setVariable(launch.Command, "MESOS_TASK_ID", id)
	}
	launch.Grace = new(singularityGrace)
	if graceMillis != nil {
		*launch.Grace = time.Duration(*graceMillis) * time.Millisecond
	}
	launch.Ignored = fields.unread()
	return &launch, nil
}
