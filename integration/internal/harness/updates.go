package harness

import (
	"fmt"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// Updates lists one task's updates, as in "STARTING[tcp] RUNNING+[tcp=true]". The
// sign is the healthy field, and check_status is in brackets.
func Updates(statuses []mesos.TaskStatus, id string) string {
	var words []string
	for _, status := range statuses {
		if status.TaskID.Value != id {
			continue
		}
		word := strings.TrimPrefix(status.GetState().String(), "TASK_")
		if status.Healthy != nil {
			word += map[bool]string{true: "+", false: "-"}[*status.Healthy]
		}
		if check := status.CheckStatus; check != nil {
			word += "[" + strings.ToLower(check.GetType().String()) + checkResult(check) + "]"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func checkResult(check *mesos.CheckStatusInfo) string {
	switch kind := check.GetType(); {
	case kind == mesos.CheckInfo_COMMAND && check.Command != nil:
		return optional(check.Command.ExitCode)
	case kind == mesos.CheckInfo_HTTP && check.HTTP != nil:
		return optional(check.HTTP.StatusCode)
	case kind == mesos.CheckInfo_TCP && check.TCP != nil:
		return optional(check.TCP.Succeeded)
	}
	return " without its field"
}

func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint("=", *value)
}
