//go:build mesos && linux

package mesos

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// withHealthCheck kills the task after two failures. With patience, those before the
// first success do not count.
func withHealthCheck(check mesos.HealthCheck, patience bool) func(*mesos.TaskInfo) {
	check.DelaySeconds, check.IntervalSeconds, check.TimeoutSeconds = new(0.0), new(often), new(600.0)
	check.ConsecutiveFailures, check.GracePeriodSeconds = new(uint32(2)), new(0.0)
	if patience {
		check.GracePeriodSeconds = new(3600.0)
	}
	return func(info *mesos.TaskInfo) { info.HealthCheck = &check }
}

func withHealthCommand(command *mesos.CommandInfo, patience bool) func(*mesos.TaskInfo) {
	return withHealthCheck(mesos.HealthCheck{Type: mesos.HealthCheck_COMMAND, Command: command}, patience)
}

// finishAfter ends a command that runs untilDone, once the task has had those states.
func finishAfter(states string) func(*task) {
	return func(k *task) {
		k.awaitStates(states)
		k.Touch("../done")
	}
}

// checked is a comparison whose check has one result.
func checked(check mesos.CheckInfo, kind string, result any) comparison {
	states := fmt.Sprintf("STARTING[%[1]s] RUNNING[%[1]s] RUNNING[%[1]s=%v]", kind, result)
	return comparison{line: untilDone, change: withCheck(check, once), steer: finishAfter(states), states: states + " FINISHED[" + kind + "]"}
}

const healthy = "STARTING RUNNING RUNNING+"

func staysHealthy(change func(*mesos.TaskInfo)) comparison {
	return comparison{line: untilDone, change: change, steer: finishAfter(healthy), states: healthy + " FINISHED"}
}

func neverHealthy(change func(*mesos.TaskInfo)) comparison {
	return comparison{argv: []string{"sleep", "1000"}, change: change,
		states: "STARTING RUNNING RUNNING- RUNNING- KILLING KILLED-", message: endsAtOnce, varies: eitherEnd}
}

func TestInPlaceNetworkChecks(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl") // Mesos's executor runs it.
	// The path is the status to answer with.
	server := testenv.Server(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/404")
		w.WriteHeader(code)
	}))
	open, closed := uint32(server.Listener.Addr().(*net.TCPAddr).Port), uint32(testenv.Port(t).Port())
	httpHealth := func(path string) func(*mesos.TaskInfo) {
		return withHealthCheck(mesos.HealthCheck{Type: mesos.HealthCheck_HTTP, HTTP: &mesos.HealthCheck_HTTPCheckInfo{Port: open, Path: &path}}, false)
	}
	tcpHealth := func(port uint32) func(*mesos.TaskInfo) {
		return withHealthCheck(mesos.HealthCheck{Type: mesos.HealthCheck_TCP, TCP: &mesos.HealthCheck_TCPCheckInfo{Port: port}}, false)
	}
	httpCheck := func(path string) mesos.CheckInfo {
		return mesos.CheckInfo{Type: mesos.CheckInfo_HTTP, HTTP: &mesos.CheckInfo_Http{Port: open, Path: &path}}
	}
	tcpCheck := func(port uint32) mesos.CheckInfo {
		return mesos.CheckInfo{Type: mesos.CheckInfo_TCP, TCP: &mesos.CheckInfo_Tcp{Port: port}}
	}
	table := map[string]comparison{
		"HTTP healthy":    staysHealthy(httpHealth("/204")),
		"HTTP unhealthy":  neverHealthy(httpHealth("/500")),
		"TCP healthy":     staysHealthy(tcpHealth(open)),
		"TCP unhealthy":   neverHealthy(tcpHealth(closed)),
		"HTTP status":     checked(httpCheck("/503"), "http", 503),
		"HTTP redirected": checked(httpCheck("/302"), "http", 404),
		"TCP open":        checked(tcpCheck(open), "tcp", true),
		"TCP closed":      checked(tcpCheck(closed), "tcp", false),
	}
	p := isolatedPair(t)
	p.compareAll(t, []setting{asNobody}, table)
	p.compareAll(t, []setting{asRootInImage}, only(table, "HTTP healthy", "TCP healthy", "HTTP status", "TCP closed"))
}

// passOnce ends a check's script. The first run passes. The second ends a command that
// runs untilDone, and then hangs: Mesos's executor aborts if it starts a check in the
// image of a command that has just ended.
const passOnce = `cd $MESOS_SANDBOX; if [ -e passed ]; then : >done; exec sleep 1000; fi; : >passed`

func TestInPlaceCommandChecks(t *testing.T) {
	t.Parallel()
	// Until the command is up, a check may still see the host's files.
	look := shell(`[ -e $MESOS_SANDBOX/up ] || exit 1
		[ -e $MESOS_SANDBOX/passed ] || { cat /etc/image-name; id -u; id -G; pwd -P; sort -z /proc/$$/environ; } >$MESOS_SANDBOX/trace; ` + passOnce)
	look.Environment = harness.Variables("OF_CHECK", "1", "PORT0", "the check's")
	surroundings := comparison{line: `cd $MESOS_SANDBOX; : >up; ` + untilDone, change: withHealthCommand(look, true), states: healthy + " FINISHED"}
	p := isolatedPair(t)

	surroundings.shows = `^{uid}\n.*\nSANDBOX\n.*OF_CHECK=1\x00.*PORT0=the check's\x00`
	p.compareAll(t, onHost, map[string]comparison{"surroundings": surroundings, "a late program": lateProgram(".")})
	surroundings.image, surroundings.shows = furnishedImage, `^test-image\n0\n.*\n/\n.*OF_CHECK=1\x00`
	p.compareAll(t, inImages, map[string]comparison{"surroundings": surroundings, "a late program": lateProgram(sandboxInImage)})

	p.compareAll(t, bothEnds, map[string]comparison{
		"a timeout": neverHealthy(func(info *mesos.TaskInfo) {
			withHealthCommand(shell("sleep 1000"), false)(info)
			info.HealthCheck.TimeoutSeconds = new(0.5)
		}),
		"a missing program":                checked(commandCheck(program("/no/such")), "command", 2),
		"a missing program for health":     neverHealthy(withHealthCommand(program("/no/such"), false)),
		"a program that is not executable": checked(commandCheck(program("/etc/passwd")), "command", 13),
	})
}

// lateProgram has a check whose program, in dir, appears after the first result.
func lateProgram(dir string) comparison {
	const missing = "STARTING[command] RUNNING[command] RUNNING[command=2]"
	return comparison{
		line: untilDone, script: "#!/bin/sh\n" + passOnce, change: withCheck(commandCheck(program(dir+"/late")), often),
		steer: func(k *task) {
			k.awaitStates(missing)
			testenv.Must(k.t, os.Rename(k.File("../app.sh"), k.File("../late")))
		},
		states: missing + " RUNNING[command=0] FINISHED[command]",
	}
}
