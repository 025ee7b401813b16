package integration

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const observerUnit = "usr/lib/systemd/system/dewar-observer.service"

// setting returns the value of the line NAME=VALUE in one of the package's files.
func (r *release) setting(t *testing.T, file, name string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `="?(.*?)"?$`).FindStringSubmatch(r.read(t, file))
	if match == nil {
		t.Fatalf("%s does not set %s", file, name)
	}
	return match[1]
}

func (r *release) checkUnit(t *testing.T) {
	m := r.machine(t)
	unit := m.Write("dewar-observer.service", strings.Replace(r.read(t, observerUnit), "=/usr/bin/dewar", "="+m.Binary, 1))
	if err := os.Chmod(unit, 0o644); err != nil {
		t.Fatal(err)
	}
	// An unknown setting is only a warning.
	if output := toolOutput(t, m.Dir, "systemd-analyze", "verify", "--man=no", unit); strings.Contains(output, "dewar-observer") {
		t.Error(output)
	}
	// The scale is 0 to 100, and a unit without any hardening is above 90.
	toolOutput(t, m.Dir, "systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
}

// The unit's command, as a stranger with the unit's capabilities, can read a
// sandbox that is closed to others. This does not involve systemd itself.
func (r *release) checkUnitReadsSandboxes(t *testing.T) {
	testenv.Root(t)
	m := r.machine(t)
	m.Dewar("run", "--task-id", "closed", "--", "sh", "-c", "echo contents > file; chmod 600 file").Expect(0)
	if err := os.Chmod(m.Sandbox().Path, 0o750); err != nil {
		t.Fatal(err)
	}

	command := r.setting(t, observerUnit, "ExecStart")
	flags := strings.Replace(r.setting(t, "etc/default/dewar-observer", "OBSERVER_FLAGS"), "/var/lib/mesos", m.Root, 1)
	command = r.root + strings.Replace(command, "$OBSERVER_FLAGS", flags+" --port 0", 1)
	capabilities := func(name string) string {
		return "-all" + strings.ToLower(strings.ReplaceAll(" "+r.setting(t, observerUnit, name), " CAP_", ",+"))
	}
	ambient := capabilities("AmbientCapabilities")
	setpriv := []string{"--reuid=61184", "--regid=61184", "--clear-groups", "--no-new-privs",
		"--inh-caps=" + ambient, "--ambient-caps=" + ambient, "--bounding-set=" + capabilities("CapabilityBoundingSet")}
	if output, err := exec.Command(testenv.Program(t, "setpriv"), append(setpriv, "true")...).CombinedOutput(); err != nil {
		// Docker's root, for one, lacks CAP_DAC_READ_SEARCH.
		testenv.Lacks(t, "needs the unit's capabilities: %v: %s", err, output)
	}
	cmd := exec.Command("setpriv", append(setpriv, strings.Fields(command)...)...)
	cmd.Env = []string{}
	observer := m.StartCommand(cmd)
	observer.Await("http://127.0.0.1:")
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(observer.Stderr())

	testenv.Until(t, "the observer to serve the task's file", func() bool {
		response, err := http.Get(address + "/download/closed/file")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return err == nil && string(body) == "contents\n"
	})
}
