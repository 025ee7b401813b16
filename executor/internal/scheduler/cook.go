package scheduler

import (
	"cmp"
	"encoding/json"
	"path"
)

// cook reads what Cook sends to the executor that it is configured with.
func cook(fields object, getenv func(string) string) (*Launch, error) {
	var line string
	if err := fields.take("command", &line, "a string"); err != nil {
		return nil, err
	}
	command, err := shellCommand("command in TaskInfo.data", line)
	if err != nil {
		return nil, err
	}
	launch := &Launch{Command: command, Cook: true, Ignored: fields.unread()}
	if getenv("PROGRESS_REGEX_STRING") != "" {
		launch.Ignored = append(launch.Ignored, "PROGRESS_REGEX_STRING")
	}
	// Nothing reads this file, but a job that appends to it must find its name.
	if name := cmp.Or(getenv("EXECUTOR_PROGRESS_OUTPUT_FILE_ENV"), "EXECUTOR_PROGRESS_OUTPUT_FILE"); getenv(name) == "" {
		file := cmp.Or(getenv("EXECUTOR_DEFAULT_PROGRESS_OUTPUT_NAME"), getenv("MESOS_EXECUTOR_ID")+".progress")
		setVariable(command, name, path.Join(getenv("MESOS_SANDBOX"), file))
	}
	return launch, nil
}

// CookSandbox returns the framework message that tells Cook where on the host a
// task's sandbox is.
func CookSandbox(taskID, directory string) []byte {
	return cookMessage(map[string]any{"type": "directory", "task-id": taskID, "sandbox-directory": directory})
}

// CookExit returns the message that gives Cook an exit code, or minus a signal.
func CookExit(taskID string, code int) []byte {
	return cookMessage(map[string]any{"task-id": taskID, "exit-code": code})
}

func cookMessage(fields map[string]any) []byte {
	data, _ := json.Marshal(fields) // strings and numbers cannot fail
	return data
}
