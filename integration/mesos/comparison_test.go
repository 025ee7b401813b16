//go:build mesos && linux

package mesos

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// A comparison is a command for both Mesos's own executor and Dewar. It reports in
// the file "trace", and in lines of output that begin with ">".
type comparison struct {
	line string
	argv []string // instead of line
	// script is fetched as app.sh.
	script string
	// user is the command's, which outranks the framework's.
	user string
	// env holds names and values.
	env   []string
	image func(testing.TB) *mesos.Image
	// grace, unless it is 0, is the task's kill policy.
	grace time.Duration
	// change alters the task for both, and replan what is launched with it.
	change func(*mesos.TaskInfo)
	replan func(*scheduler, plan) plan
	// steer is what the test does once the task is launched.
	steer func(*task)

	// The rest is what Mesos's executor does, so that two like failures do not pass.
	states string
	// message is the first line of the terminal update's. By default the command exits with 0.
	message string
	// varies matches a part of that line that Mesos leaves to chance. It becomes "...".
	varies string
	// shows matches the trace, stdout and stderr, one after the other.
	shows string

	// handsOver says that Dewar leaves the task to Mesos's executor.
	handsOver bool
}

const (
	finished = "STARTING RUNNING FINISHED"
	failed   = "STARTING RUNNING FAILED"
	killed   = "STARTING RUNNING KILLING KILLED"
)

func exited(code int) string       { return fmt.Sprint("Command exited with status ", code) }
func signalled(name string) string { return "Command terminated with signal " + name }

func shell(line string) *mesos.CommandInfo { return &mesos.CommandInfo{Value: &line} }

func program(argv ...string) *mesos.CommandInfo {
	return &mesos.CommandInfo{Shell: new(false), Value: &argv[0], Arguments: argv}
}

// only returns those entries of a table.
func only(table map[string]comparison, names ...string) map[string]comparison {
	chosen := map[string]comparison{}
	for _, name := range names {
		chosen[name] = table[name]
	}
	return chosen
}

// containerOf gives a task a Mesos container, unless it has one.
func containerOf(info *mesos.TaskInfo) *mesos.ContainerInfo {
	if info.Container == nil {
		info.Container = &mesos.ContainerInfo{Type: mesos.ContainerInfo_MESOS.Enum()}
	}
	return info.Container
}

// plan returns the command as a task that names no executor.
func (c comparison) plan(s *scheduler) plan {
	p := s.stockCommand(c.line)
	if c.argv != nil {
		p.tasks[0].Command = program(c.argv...)
	}
	if c.image != nil {
		containerOf(&p.tasks[0]).Mesos = &mesos.ContainerInfo_MesosInfo{Image: c.image(s.t)}
	}
	return c.complete(s, p, p.tasks[0].Command)
}

// complete adds what does not depend on the executor. The command is the one that
// the agent prepares the sandbox for.
func (c comparison) complete(s *scheduler, p plan, command *mesos.CommandInfo) plan {
	command.Environment = harness.Variables(append([]string{"PORT0", "31000", "ODD", "a $b 'c'"}, c.env...)...)
	if c.script != "" {
		command.URIs = []mesos.CommandInfo_URI{s.fetched("app.sh", c.script)}
	}
	if c.user != "" {
		command.User = &c.user
	}
	if c.grace != 0 {
		p.tasks[0].KillPolicy = killPolicy(c.grace)
	}
	if c.change != nil {
		c.change(&p.tasks[0])
	}
	if c.replan != nil {
		p = c.replan(s, p)
	}
	return p
}

// start launches a plan, and steers it.
func (c comparison) start(s *scheduler, p plan) *task {
	s.t.Helper()
	k := s.launch(p)
	if c.steer != nil {
		c.steer(k)
	}
	return k
}

// awaitNote is awaitTrace for a command that runs at the top of its sandbox.
func (k *task) awaitNote(line string) {
	k.t.Helper()
	k.until("TASK_RUNNING", func() bool { return strings.Contains(k.states(), "RUNNING") })
	k.until(line+" in the trace", func() bool { return slices.Contains(k.Lines("../trace"), line) })
}

func (k *task) awaitContainerEnd() {
	k.t.Helper()
	testenv.Until(k.t, "the executor's exit", func() bool { return k.agentRecorded("executor.sentinel") })
}

func killOnceUp(k *task) {
	k.awaitNote("up")
	k.kill(nil)
}

// An observation is what a scheduler and a user see of a task, part by part.
type observation map[string]string

// marked matches the lines of output that are compared: the command's own, Mesos's
// word that it could not start, and what GODEBUG draws from a Go program.
var marked = regexp.MustCompile(`^(>|Failed to execute|gc \d|init \S+ @)`)

// observe waits for the end of a task.
func (c comparison) observe(k *task) observation {
	k.t.Helper()
	seen := observation{}
	if k.s.tornDown {
		k.awaitContainerEnd()
	} else {
		last := k.awaitEnd()
		seen["message"], _, _ = strings.Cut(last.GetMessage(), "\n")
	}
	if c.varies != "" {
		seen["message"] = regexp.MustCompile(c.varies).ReplaceAllString(seen["message"], "...")
	}
	seen["states"], seen["trace"] = k.states(), k.Read("../trace")
	for _, status := range k.updates() {
		seen["sources and reasons"] += fmt.Sprintln(status.GetSource(), status.Reason)
		seen["other fields"] += otherFields(status)
	}
	for _, name := range []string{"stdout", "stderr"} {
		lines := slices.Collect(strings.Lines(k.Read("../" + name)))
		seen[name] = strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !marked.MatchString(line) }), "")
	}
	for part, text := range seen {
		seen[part] = k.anonymous(text)
	}
	return seen
}

// otherFields leaves out Dewar's labels, and the amounts of a limitation, which are measured.
func otherFields(status mesos.TaskStatus) string {
	var limited, labels, addresses []string
	for _, resource := range status.GetLimitation().GetResources() {
		limited = append(limited, resource.Name)
	}
	for _, label := range status.GetLabels().GetLabels() {
		if !strings.HasPrefix(label.Key, "dewar.") {
			labels = append(labels, label.Key+"="+label.GetValue())
		}
	}
	for _, network := range status.GetContainerStatus().GetNetworkInfos() {
		for _, address := range network.IPAddresses {
			addresses = append(addresses, address.GetIPAddress())
		}
	}
	return fmt.Sprintf("%v: executor %q, limitation %v, labels %v, data %q, addresses %v\n", status.GetState(),
		status.GetExecutorID().GetValue(), limited, labels, status.Data, addresses)
}

var token = regexp.MustCompile(`(AUTHENTICATION_TOKEN=)[\w.-]+`)

// anonymous replaces what names the task's agent, framework and container.
func (k *task) anonymous(text string) string {
	k.t.Helper()
	sandbox, err := filepath.EvalSymlinks(k.Path)
	testenv.Must(k.t, err)
	a := k.s.agent
	names := strings.NewReplacer(sandbox, "SANDBOX", filepath.Base(sandbox), "CONTAINER", k.s.id, "FRAMEWORK",
		a.id, "AGENT_ID", a.name, "AGENT", a.address, "ADDRESS")
	return token.ReplaceAllString(names.Replace(text), "${1}TOKEN")
}

// wantOfMesos checks what was seen under Mesos's executor.
func (c comparison) wantOfMesos(t *testing.T, seen observation) {
	t.Helper()
	if seen["states"] != c.states {
		t.Errorf("under Mesos's executor the states are %s, not %s", seen["states"], c.states)
	}
	message, heard := seen["message"]
	if want := cmp.Or(c.message, exited(0)); heard && message != want {
		t.Errorf("under Mesos's executor the message is %q, not %q", message, want)
	}
	if shown := seen["trace"] + seen["stdout"] + seen["stderr"]; !regexp.MustCompile(c.shows).MatchString(shown) {
		t.Errorf("under Mesos's executor the command shows %.2000q, which does not match %#q", shown, c.shows)
	}
}

func wantSame(t *testing.T, dewar, stock observation, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if dewar[part] != stock[part] {
			got, want := withoutCommonLines(dewar[part], stock[part])
			t.Errorf("%s: Dewar has %.1000q, and Mesos's executor %.1000q", part, got, want)
		}
	}
}

// withoutCommonLines drops the lines that both texts begin and end with. A NUL ends a line too.
func withoutCommonLines(first, second string) (string, string) {
	line := regexp.MustCompile(`[^\n\x00]*[\n\x00]?`)
	a, b := line.FindAllString(first, -1), line.FindAllString(second, -1)
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return strings.Join(a, ""), strings.Join(b, "")
}
