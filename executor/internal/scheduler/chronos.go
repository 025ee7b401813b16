package scheduler

import (
	"errors"
	"fmt"
	"strings"
)

// Chronos reads "FLAGS|COMMAND".
func Chronos(data []byte, taskID string) (*Launch, error) {
	flags, line, ok := strings.Cut(string(data), "|")
	if !ok {
		return nil, errors.New(`TaskInfo.data is not Chronos's "FLAGS|COMMAND": for a job with taskInfoData, leave out --data-format chronos`)
	}
	if scheme, _, ok := strings.Cut(line, "://"); ok && (scheme == "http" || scheme == "https" || scheme == "ftp") {
		return nil, errors.New("the command is a URL, which Chronos has fetched only for Mesos's own executor: list it in the job's fetch, and run the file")
	}
	command, err := shellCommand(`TaskInfo.data, after its "|",`, line)
	if err != nil {
		return nil, err
	}
	// Chronos appends a run's arguments to the command only for Mesos's own executor.
	// But they also end the task's id, ct:DUE:ATTEMPT:JOB:ARGUMENTS.
	if parts := strings.SplitN(taskID, ":", 5); len(parts) == 5 && parts[0] == "ct" && parts[4] != "" {
		*command.Value += " " + parts[4]
	}
	launch := &Launch{Command: command}
	if flags = strings.TrimSpace(flags); flags != "" {
		launch.Ignored = []string{fmt.Sprintf("executorFlags %.80q", flags)}
	}
	return launch, nil
}
