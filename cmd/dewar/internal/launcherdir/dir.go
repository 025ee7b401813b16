// Package launcherdir makes a folder for an agent's --launcher_dir, in which Dewar takes the
// place of Mesos's command executor, and gives that place back for a task that Dewar cannot run.
package launcherdir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

const (
	// Executor is the name of the program that an agent starts for a command.
	Executor      = "mesos-executor"
	containerizer = "mesos-containerizer"
	defaultFrom   = "/usr/libexec/mesos"
)

// helpers are linked even if this Mesos lacks them, so that an upgrade that adds one needs no new link.
var helpers = []string{
	"mesos-cni-port-mapper", containerizer, "mesos-default-executor", "mesos-docker-executor", "mesos-fetcher",
	"mesos-io-switchboard", "mesos-logrotate-logger", "mesos-network-helper", "mesos-tcp-connect", "mesos-usage",
}

// Dir describes the folder. Its paths are absolute. They may pass through links, which are
// followed anew for each task.
type Dir struct {
	Path string
	// From is the folder of Mesos's own programs.
	From string
	// Dewar is the binary, or empty to leave every task to Mesos's executor.
	Dewar string
	// Flags are the executor's.
	Flags []string
}

// DefaultFrom returns the From that a folder was last made with, or else where Mesos's packages put it.
func DefaultFrom(path string) string {
	if target, err := os.Readlink(filepath.Join(path, containerizer)); err == nil && filepath.IsAbs(target) {
		return filepath.Dir(target)
	}
	return defaultFrom
}

// Check returns why the folder cannot be made as it is described.
func (d Dir) Check() error {
	if d.Dewar == "" && !isScript(filepath.Join(d.Path, Executor)) {
		return fmt.Errorf("%s was not made by this command, so there is nothing to turn off", d.Path)
	}
	for _, name := range []string{Executor, containerizer} {
		path := filepath.Join(d.From, name)
		if err := unix.Access(path, unix.X_OK); err != nil {
			return fmt.Errorf("%s: %w; give --from the folder of Mesos's programs, which is the agent's --launcher_dir now", path, err)
		}
	}
	if isScript(filepath.Join(d.From, Executor)) {
		return fmt.Errorf("%s was made by this command; give --from the folder of Mesos's own programs", d.From)
	}
	if strings.ContainsFunc(d.Path+d.From+d.Dewar, func(r rune) bool { return r < ' ' }) {
		return errors.New("a path has a control character in it")
	}
	if excess := len(d.firstLine()) - maxFirstLine; excess > 0 {
		return fmt.Errorf("the folder's path must fit in the first line of a script; choose one that is %d bytes shorter", excess)
	}
	for _, name := range append(d.linked(), Executor) {
		path := filepath.Join(d.Path, name)
		info, err := os.Lstat(path)
		if err == nil && info.Mode().Type() != fs.ModeSymlink && !isScript(path) {
			return fmt.Errorf("%s is not this command's to replace; choose a new folder", path)
		}
	}
	if dirfd.SameFile(d.Path, d.From) {
		return fmt.Errorf("%s is Mesos's own folder; choose a new one", d.Path)
	}
	return nil
}

// isScript reports whether a file is one that Write made.
func isScript(path string) bool {
	content, err := os.ReadFile(path)
	return err == nil && bytes.Contains(content, []byte("\n"+signature+"\n"))
}

// linked returns the names of the links.
func (d Dir) linked() []string {
	names := slices.Clone(helpers)
	entries, _ := os.ReadDir(d.From) // the usual ones are enough
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, "mesos-") && name != Executor && !entry.IsDir() && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Write makes or updates the folder. An agent that is using it finds each program whole at every moment.
func (d Dir) Write() error {
	defer unix.Umask(unix.Umask(0o022)) // a task's own user starts the script
	if err := os.MkdirAll(d.Path, 0o755); err != nil {
		return err
	}
	for _, name := range d.linked() {
		link := func(path string) error { return os.Symlink(filepath.Join(d.From, name), path) }
		if err := d.replace(name, link); err != nil {
			return err
		}
	}
	return d.replace(Executor, d.writeScript)
}

func (d Dir) replace(name string, create func(path string) error) error {
	draft := filepath.Join(d.Path, fmt.Sprint(".", name, ".", os.Getpid()))
	defer os.Remove(draft)
	if err := create(draft); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(d.Path, name))
}

// writeScript syncs the file, since an empty one after a crash would fail every task.
func (d Dir) writeScript(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = file.WriteString(d.script())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := unix.Access(path, unix.X_OK); err != nil {
		return fmt.Errorf("no program can be run in %s, as under the mount option noexec: %w", d.Path, err)
	}
	return nil
}

// ClosedToOthers returns a part of a path that keeps other users from running or entering it, or "".
func ClosedToOthers(path string) string {
	resolved, _ := filepath.EvalSymlinks(path) // empty if there is no such file
	return cmp.Or(dirfd.PartLacking(resolved, 0o001), dirfd.PartLacking(path, 0o001))
}
