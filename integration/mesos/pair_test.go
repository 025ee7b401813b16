//go:build mesos && linux

package mesos

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// A pair is two agents that differ only in --launcher_dir. On one of them Dewar runs
// in place of Mesos's executor.
type pair struct{ stock, dewar *agent }

// everyIsolator adds to isolation the others that change how a command starts.
const everyIsolator = isolation + ",linux/capabilities,volume/host_path,volume/sandbox_path,volume/secret,volume/image"

// These are for tests that neither stop an agent nor change its launcher directory.
var (
	isolatedPair = sharedPair(everyIsolator, "--volume_gid_range=[20000-20999]")
	// httpPair has Mesos's executor use the HTTP API, as Dewar does.
	httpPair = sharedPair(isolation, "--http_command_executor", "--http_executor_domain_sockets")
)

func sharedPair(flags ...string) func(*testing.T) pair {
	var mu sync.Mutex
	var p pair
	return func(t *testing.T) pair {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if p == (pair{}) {
			p = commonMaster(t).newPair(t, flags...).start(t)
		}
		return p
	}
}

func (m *master) newPair(t testing.TB, flags ...string) pair {
	t.Helper()
	stock, err := m.newAgent(flags...)
	testenv.Must(t, err)
	return pair{stock, m.newDewarAgent(t, flags...)}
}

func (m *master) newDewarAgent(t testing.TB, flags ...string) *agent {
	t.Helper()
	a, err := m.newAgent(flags...)
	testenv.Must(t, err)
	a.fillLauncherDir(t, harness.Binary(t))
	a.set("--launcher_dir=" + a.launcherDir())
	return a
}

func (p pair) agents() []*agent { return []*agent{p.stock, p.dewar} }

func (p pair) start(t testing.TB) pair {
	t.Helper()
	for _, a := range p.agents() {
		testenv.Must(t, a.start(a.registered))
	}
	return p
}

// startOwn is start for agents that end with the test.
func (p pair) startOwn(t testing.TB) pair {
	t.Helper()
	for _, a := range p.start(t).agents() {
		a.stopWith(t, syscall.SIGUSR1)
	}
	return p
}

func ownPair(t testing.TB, flags ...string) pair {
	t.Helper()
	return commonMaster(t).newPair(t, flags...).startOwn(t)
}

func (a *agent) launcherDir() string { return filepath.Join(a.dir, "launcher") }

// fillLauncherDir runs "dewar launcher-dir" with that binary, and any further arguments.
func (a *agent) fillLauncherDir(t testing.TB, binary string, args ...string) {
	t.Helper()
	mesos, err := installed()
	testenv.Must(t, err)
	testenv.Must(t, os.MkdirAll(a.dir, 0o755))
	cmd := exec.Command(binary, append([]string{"launcher-dir", a.launcherDir(), "--from", mesos.helpers}, args...)...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, output)
	}
}

// A setting is where a command runs, and as whom. The user is the framework's.
type setting struct {
	user    string
	inImage bool
}

var (
	asRoot, asNobody               = setting{"root", false}, setting{"nobody", false}
	asRootInImage, asNobodyInImage = setting{"root", true}, setting{"nobody", true}

	onHost     = []setting{asRoot, asNobody}
	inImages   = []setting{asRootInImage, asNobodyInImage}
	everywhere = slices.Concat(onHost, inImages)
	// bothEnds has the least and the most that an executor does to start a command.
	bothEnds = []setting{asRoot, asNobodyInImage}
)

func (s setting) String() string {
	if s.inImage {
		return s.user + " in an image"
	}
	return s.user
}

// compareAll makes each comparison in each setting, in parallel subtests.
func (p pair) compareAll(t *testing.T, settings []setting, table map[string]comparison) {
	for name, c := range table {
		for _, where := range settings {
			t.Run(fmt.Sprint(name, " as ", where), func(t *testing.T) {
				t.Parallel()
				p.compare(t, where, c)
			})
		}
	}
}

// compare sends one task to both agents, and returns Dewar's.
func (p pair) compare(t *testing.T, where setting, c comparison) *task {
	t.Helper()
	stock, dewar := p.run(t, where, c)
	wantNoDewar(t, stock)
	if c.handsOver {
		wantHandOver(t, dewar)
	} else {
		wantDewar(t, dewar)
	}
	return dewar
}

// run is compare, whichever executor each agent starts. In what the command shows,
// "{uid}" stands for the id of the setting's user.
func (p pair) run(t *testing.T, where setting, c comparison) (stock, dewar *task) {
	t.Helper()
	if where.inImage && c.image == nil {
		c.image = bareImage
	}
	c.shows = strings.ReplaceAll(c.shows, "{uid}", fmt.Sprint(credential(t, where.user).Uid))
	able := capable(mesos.FrameworkInfo_Capability_TASK_KILLING_STATE, mesos.FrameworkInfo_Capability_SHARED_RESOURCES)
	first, second := newScheduler(t, p.stock, asUser(where.user), able), newScheduler(t, p.dewar, asUser(where.user), able)
	planned := c.plan(first)
	stock, dewar = c.start(first, planned), c.start(second, planned)
	want, got := c.observe(stock), c.observe(dewar)
	c.wantOfMesos(t, want)
	wantSame(t, got, want, slices.Sorted(maps.Keys(want))...)
	return stock, dewar
}

func (k *task) hasRecords() bool {
	found, _ := filepath.Glob(filepath.Join(k.Path, checkpoint.HiddenHome, checkpoint.RecordsDir, "*", checkpoint.RunnerFile))
	return len(found) > 0
}

// handOvers returns the lines in which Dewar says that it leaves the task to Mesos.
func (k *task) handOvers() []string {
	// On a terminal, all output goes to stdout.
	return slices.DeleteFunc(append(k.Lines("../stderr"), k.Lines("../stdout")...), func(line string) bool {
		return !strings.HasPrefix(line, "dewar: ") || !strings.Contains(line, "Mesos's own executor")
	})
}

func wantDewar(t *testing.T, k *task) {
	t.Helper()
	if !k.hasRecords() || len(k.handOvers()) > 0 {
		t.Errorf("Dewar has not run the task; it says %q", k.handOvers())
	}
}

func wantHandOver(t *testing.T, k *task) {
	t.Helper()
	if k.hasRecords() || len(k.handOvers()) != 1 {
		t.Errorf("Dewar has not handed over with one line: it says %q, and has records: %v", k.handOvers(), k.hasRecords())
	}
}

func wantNoDewar(t *testing.T, k *task) {
	t.Helper()
	if k.hasRecords() || len(k.handOvers()) > 0 {
		t.Errorf("Dewar has had the task on %s", k.s.agent.name)
	}
}
