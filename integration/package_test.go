package integration

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/agent"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

// release is what "make dist" makes for this machine's architecture.
type release struct {
	dir               string
	deb, rpm, tarball string
	// root is the unpacked .deb, outside the checkout.
	root string
}

// TestPackages is not parallel itself: a cold build would starve the other tests.
func TestPackages(t *testing.T) {
	r := makeRelease(t)
	for name, check := range map[string]func(*testing.T){
		"checksums":        r.checkSums,
		"static binary":    r.checkStatic,
		"version":          r.checkVersion,
		"example":          r.checkExample,
		"thermos_executor": r.checkLink,
		"thermos_launcher": r.checkLauncher,
		"man pages":        r.checkManPages,
		"completions":      r.checkCompletions,
		"notices":          r.checkNotices,
		"tarball":          r.checkTarball,
		"rpm":              r.checkRPM,
		"dpkg":             r.checkDpkg,
		"unit":             r.checkUnit,
		"unit's privilege": r.checkUnitReadsSandboxes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t)
		})
	}
}

func makeRelease(t *testing.T) *release {
	testenv.Linux(t)
	testenv.Program(t, "dpkg-deb")
	source := harness.Source(t)
	if output, err := exec.Command(testenv.Program(t, "make"), "-C", source, ".cache/bin/nfpm").CombinedOutput(); err != nil {
		testenv.Lacks(t, "needs nfpm, which cannot be built here: %v\n%s", err, output)
	}
	m := harness.New(t)
	r := &release{dir: filepath.Join(m.Dir, "dist"), root: filepath.Join(m.Dir, "root")}
	toolOutput(t, source, "make", "dist", "ARCHES="+runtime.GOARCH, "DIST="+r.dir)
	for pattern, file := range map[string]*string{"*.deb": &r.deb, "*.rpm": &r.rpm, "*.tar.gz": &r.tarball} {
		found, err := filepath.Glob(filepath.Join(r.dir, pattern))
		if len(found) != 1 {
			t.Fatalf("make dist made %q (%v), want one %s", found, err, pattern)
		}
		*file = found[0]
	}
	toolOutput(t, m.Dir, "dpkg-deb", "--extract", r.deb, r.root)
	return r
}

// toolOutput runs a program in dir, and returns all that it printed.
func toolOutput(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func (r *release) path(name string) string { return filepath.Join(r.root, name) }

func (r *release) read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(r.path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// machine returns one whose dewar is the package's.
func (r *release) machine(t *testing.T) *harness.Machine {
	m := harness.New(t)
	m.Binary = r.path("usr/bin/dewar")
	return m
}

func (r *release) checkSums(t *testing.T) {
	output := toolOutput(t, r.dir, "sha256sum", "--check", "--strict", "SHA256SUMS")
	for _, file := range []string{r.deb, r.rpm, r.tarball} {
		if !strings.Contains(output, filepath.Base(file)+": ") {
			t.Errorf("%s has no checksum:\n%s", file, output)
		}
	}
}

func (r *release) checkStatic(t *testing.T) {
	file, err := elf.Open(r.path("usr/bin/dewar"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the binary is linked dynamically: it has %v", segment.Type)
		}
	}
	binary := r.read(t, "usr/bin/dewar")
	// Each source file's name follows a NUL in the line table.
	if strings.Contains(binary, "\x00"+harness.Source(t, "cmd", "dewar")) {
		t.Error("the binary holds the checkout's path")
	}
	if strings.Contains(binary, ".SH SYNOPSIS") {
		t.Error("the binary holds the man pages' generator")
	}
}

func (r *release) checkVersion(t *testing.T) {
	commit := "unknown"
	if head, err := exec.Command("git", "-C", harness.Source(t), "rev-parse", "--short=12", "HEAD").Output(); err == nil {
		commit = string(bytes.TrimSpace(head))
		if toolOutput(t, harness.Source(t), "git", "--no-optional-locks", "status", "--porcelain") != "" {
			commit += "-dirty"
		}
	}
	version := strings.TrimSuffix(toolOutput(t, r.dir, "dpkg-deb", "--field", r.deb, "Version"), "-1\n")
	want := "dewar version " + version + ", commit " + commit + ", go"
	if got := r.machine(t).Dewar("--version").Expect(0).Stdout; !strings.HasPrefix(got, want) {
		t.Errorf("--version prints %q, want %q first", got, want)
	}
}

func (r *release) checkExample(t *testing.T) {
	m := r.machine(t)
	m.Unprivileged()
	result := m.Dewar("run", r.path("usr/share/doc/dewar/examples/hello.yaml")).Expect(0)
	if !strings.Contains(result.Stdout, "Hello from") {
		t.Errorf("the example's output is missing from %v", result)
	}
}

func (r *release) checkLink(t *testing.T) {
	m := r.machine(t)
	plan := m.PlanTask("{name: linked, processes: [{name: main, cmdline: 'true'}]}")
	plan.Executor.Command = &mesos.CommandInfo{Value: new("exec " + r.path("usr/lib/dewar/thermos_executor") + " --nosetuid")}
	m.Launch(m.Agent(agent.Config{}), plan).End(mesos.TASK_FINISHED)
}

func (r *release) checkLauncher(t *testing.T) {
	m := r.machine(t)
	plan := m.PlanTask("{name: launched, processes: [{name: main, cmdline: 'true'}]}")
	// The package is not installed, so the copy has to name the unpacked binary.
	line := `cp "$ROOT/usr/lib/dewar/thermos_launcher" . && sed -i "s|/usr/bin/|$ROOT&|" thermos_launcher && exec ./thermos_launcher --log_to_stderr=google:INFO`
	plan.Executor.Command = &mesos.CommandInfo{Value: &line, Environment: harness.Variables("ROOT", r.root)}
	m.Launch(m.Agent(agent.Config{}), plan).End(mesos.TASK_FINISHED)

	// As in a Docker container that lacks the mount.
	script := strings.ReplaceAll(r.read(t, "usr/lib/dewar/thermos_launcher"), "/usr/bin/dewar", "/absent/dewar")
	m.StartCommand(exec.Command("sh", "-c", script)).Wait().Expect(127, "-global_container_mounts=/absent/dewar:/absent/dewar:ro")
}

// Every command that --help lists has a page, with every word of its own --help.
func (r *release) checkManPages(t *testing.T) {
	m := r.machine(t)
	_, list, _ := strings.Cut(m.Dewar("--help").Expect(0).Stdout, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	if !strings.Contains(list, "executor") {
		t.Fatalf("the commands are %q", list)
	}
	for line := range strings.Lines(list) {
		command := strings.Fields(line)[0]
		name := "dewar-" + command
		if command == "help" {
			name = "dewar"
		}
		page := r.path("usr/share/man/man1/" + name + ".1.gz")
		if problems := toolOutput(t, r.dir, "mandoc", "-Tlint", "-Wwarning", page); problems != "" {
			t.Error(problems)
		}
		// Bold is a character, a backspace and the character again.
		text := regexp.MustCompile(".\b").ReplaceAllString(toolOutput(t, r.dir, "mandoc", "-Tutf8", "-Owidth=1000", page), "")
		words := strings.Fields("SYNOPSIS --version dewar-executor(1)")
		if command != "help" {
			words = strings.Fields(m.Dewar(command, "--help").Expect(0).Stdout)
		}
		for _, word := range words {
			if !strings.Contains(text, word) && !slices.Contains([]string{"Usage:", "Examples:", "Flags:"}, word) {
				t.Errorf("%s(1) lacks %q", name, word)
			}
		}
	}
}

func (r *release) checkCompletions(t *testing.T) {
	m := r.machine(t)
	for shell, file := range map[string]string{
		"bash": "usr/share/bash-completion/completions/dewar",
		"zsh":  "usr/share/zsh/vendor-completions/_dewar",
		"fish": "usr/share/fish/vendor_completions.d/dewar.fish",
	} {
		if r.read(t, file) != m.Dewar("completion", shell).Expect(0).Stdout {
			t.Errorf("%s is not what \"dewar completion %s\" prints", file, shell)
		}
	}
}

func (r *release) checkNotices(t *testing.T) {
	if !strings.Contains(r.read(t, "usr/share/doc/dewar/copyright"), "Apache License") {
		t.Error("the licence is missing")
	}
	info, err := buildinfo.ReadFile(r.path("usr/bin/dewar"))
	if err != nil {
		t.Fatal(err)
	}
	if len(info.Deps) == 0 {
		t.Fatal("the binary names no modules")
	}
	works := []string{"The Go runtime", "uPlot"}
	for _, module := range info.Deps {
		works = append(works, module.Path+"@"+module.Version)
	}
	notices := r.read(t, "usr/share/doc/dewar/THIRD-PARTY-NOTICES")
	for _, work := range works {
		if !strings.Contains(notices, "\n======== "+work) {
			t.Errorf("there is no notice for %s", work)
		}
	}
}

func (r *release) checkTarball(t *testing.T) {
	prefix := t.TempDir()
	toolOutput(t, prefix, "tar", "--strip-components=1", "--no-overwrite-dir", "-xzf", r.tarball)
	for _, name := range []string{"bin/dewar", "lib/dewar/thermos_executor", "share/man/man1/dewar.1.gz", "share/doc/dewar/LICENSE"} {
		toolOutput(t, prefix, "cmp", name, r.path("usr/"+name))
	}
	toolOutput(t, prefix, "grep", "^ExecStart=/usr/local/bin/dewar ", "lib/systemd/system/dewar-observer.service")
	toolOutput(t, prefix, "grep", "^dewar=/usr/local/bin/dewar$", "lib/dewar/thermos_launcher")
}

// The .rpm has the files of the .deb, but for two conventions of Debian's.
func (r *release) checkRPM(t *testing.T) {
	var files []string
	listing := toolOutput(t, r.dir, "rpm", "--dbpath", t.TempDir(), "-qp", "--qf", "[%{FILEMODES:perms} %{FILENAMES}\n]", r.rpm)
	for line := range strings.Lines(listing) {
		if line[0] != 'd' {
			files = append(files, strings.TrimSpace(line))
		} else if !strings.Contains(line, "/dewar") {
			t.Errorf("the .rpm claims a directory of the system's: %s", line)
		}
	}
	want := harness.Lines(strings.Replace(
		toolOutput(t, r.root, "find", ".", "!", "-type", "d", "!", "-name", "copyright", "-printf", "%M /%P\n"),
		"zsh/vendor-completions", "zsh/site-functions", 1))
	for _, list := range [][]string{files, want} {
		for i, line := range list {
			if line[0] == 'l' { // a link's own mode means nothing
				list[i] = "l" + line[10:]
			}
		}
		slices.Sort(list)
	}
	if !slices.Equal(files, want) {
		t.Errorf("the .rpm has\n%s\nwant\n%s", strings.Join(files, "\n"), strings.Join(want, "\n"))
	}
}

// The real dpkg, on a root of the test's own, replaces the package under a task.
func (r *release) checkDpkg(t *testing.T) {
	m := harness.New(t)
	root := filepath.Join(m.Dir, "system")
	m.Write("system/var/lib/dpkg/status", "")
	dpkg := func(args ...string) {
		toolOutput(t, m.Dir, "dpkg", append([]string{"--root", root, "--log", os.DevNull,
			"--force-not-root", "--force-script-chrootless", "--force-bad-path"}, args...)...)
	}
	dpkg("--install", r.deb)
	const edited = "OBSERVER_FLAGS=\"--mesos-root /srv/mesos\"\n"
	settings := m.Write("system/etc/default/dewar-observer", edited)
	m.Binary = filepath.Join(root, "usr/bin/dewar")

	checkTaskSurvives(t, m, func() { dpkg("--install", r.deb) })

	if kept, err := os.ReadFile(settings); string(kept) != edited {
		t.Errorf("after the upgrade the operator's settings are %q (%v)", kept, err)
	}
	dpkg("--purge", "dewar")
	if left := toolOutput(t, root, "find", ".", "-name", "*dewar*"); left != "" {
		t.Errorf("purging leaves\n%s", left)
	}
}
