package harness

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// Machine is one test's own corner of the machine, which other users can enter.
type Machine struct {
	// Dir is the working directory and the home of every command.
	Dir string
	// Root is the default Mesos root of those commands, and of Agent.
	Root string
	// Binary and Env, the commands' whole environment, may be changed.
	Binary string
	Env    []string

	t    testing.TB
	user *syscall.Credential
	// executorEnv is the part of Env that executors need too.
	executorEnv []string
}

// New returns a machine whose dewar has those build tags. The test fails if any
// process of that binary finds a data race.
func New(t testing.TB, tags ...string) *Machine {
	t.Helper()
	m := &Machine{t: t, Binary: Binary(t, tags...)}
	var err error
	m.Dir, err = openTempDir()
	m.must(err)
	races := filepath.Join(m.Dir, ".races")
	t.Cleanup(func() {
		reports, _ := filepath.Glob(filepath.Join(races, "*"))
		for _, report := range reports {
			text, err := os.ReadFile(report)
			t.Errorf("dewar has a data race (%v):\n%s", err, text)
		}
		if err := os.RemoveAll(m.Dir); err != nil {
			t.Error(err)
		}
	})
	m.must(os.Mkdir(races, 0o755))
	m.must(os.Chmod(races, os.ModeSticky|0o777))
	m.Root = filepath.Join(m.Dir, ".local", "state", "dewar")
	m.executorEnv = []string{"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(races, "report")}
	m.Env = append([]string{"HOME=" + m.Dir, "PATH=" + systemPath, "TERM=xterm"}, m.executorEnv...)
	return m
}

// systemPath has nothing that lies in one user's home.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func (m *Machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// Unprivileged makes commands run as a user who is not root, and returns the
// name of that user: nobody, or else whoever runs the test.
func (m *Machine) Unprivileged() string {
	m.t.Helper()
	if os.Geteuid() != 0 {
		self, err := user.Current()
		m.must(err)
		return self.Username
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		testenv.Lacks(m.t, "needs the user nobody: %v", err)
	}
	uid, err := strconv.Atoi(nobody.Uid)
	m.must(err)
	gid, err := strconv.Atoi(nobody.Gid)
	m.must(err)
	m.must(os.Chown(m.Dir, uid, gid))
	m.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return nobody.Username
}

// Write makes a file in Dir that everyone may read and run, and returns its path.
func (m *Machine) Write(name, content string) string {
	m.t.Helper()
	path := filepath.Join(m.Dir, name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	// A child forked meanwhile would hold the file open, and make it "busy" to run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), 0o755)
	syscall.ForkLock.RUnlock()
	m.must(err)
	return path
}

// Copy is Write for a file of the checkout, which another user may not reach.
func (m *Machine) Copy(name ...string) string {
	m.t.Helper()
	content, err := os.ReadFile(Source(m.t, name...))
	m.must(err)
	return m.Write(filepath.Base(filepath.Join(name...)), string(content))
}

// Command returns "dewar ARGS", for a test to adjust and give to StartCommand.
func (m *Machine) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(m.Binary, args...)
	cmd.Dir, cmd.Env = m.Dir, append([]string{}, m.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: m.user, Setsid: true}
	return cmd
}

// Dewar runs "dewar ARGS" to its end.
func (m *Machine) Dewar(args ...string) Result {
	m.t.Helper()
	return m.Start(args...).Wait()
}

// Start starts "dewar ARGS".
func (m *Machine) Start(args ...string) *Process {
	m.t.Helper()
	return m.StartCommand(m.Command(args...))
}
