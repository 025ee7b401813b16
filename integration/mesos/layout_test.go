//go:build mesos && linux

package mesos

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// A command that moves from Mesos's own executor to Marathon's form of Dewar finds
// the same directory, fetched files, variables and console.
func TestLayoutMatchesTheCommandExecutor(t *testing.T) {
	onEachAgent(t, func(t *testing.T, a *agent) {
		s := newScheduler(t, a, asUser("nobody"))
		app := s.Write("app.sh", `#!/bin/sh
[ "$PWD" = "$MESOS_SANDBOX" ] && echo "$(id -un) $GREETING $MESOS_ALLOCATION_ROLE" >trace
echo to stdout; echo to stderr >&2
`)
		fetch, env := []mesos.CommandInfo_URI{{Value: app, Executable: new(true)}}, environment("GREETING", "hello")

		stock, ours := s.stockCommand("./app.sh"), s.command("")
		stock.tasks[0].Command.URIs, stock.tasks[0].Command.Environment = fetch, env
		ours.group, ours.tasks[0].Command = false, nil
		ours.executor.Command = &mesos.CommandInfo{
			Value:       new(fmt.Sprintf("chmod ug+rx '%s' && exec '%[1]s' executor -- ./app.sh", "./dewar")),
			URIs:        slices.Concat(fetch, []mesos.CommandInfo_URI{{Value: s.Binary, Executable: new(true)}}),
			Environment: env,
		}
		for _, p := range []plan{stock, ours} {
			task := s.launch(p)
			task.ends("STARTING RUNNING FINISHED", "")
			task.wantLines("../trace", "nobody hello "+role)
			for _, stream := range []string{"stdout", "stderr"} {
				if text := task.Read("../" + stream); !strings.Contains(text, "to "+stream+"\n") {
					t.Errorf("the %s of %s is\n%s", stream, task.id, text)
				}
			}
		}
	})
}
