package run

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/dewar/dewar/internal/records/index"
)

// A root is the agent's work directory.
type root struct {
	path string
	// ours is set unless the user named it. Only then is it pruned.
	ours bool
	// guest is the user of the task's processes, if that is not us.
	guest *user.User
	// note explains a surprising choice.
	note string
}

// chooseRoot creates the named directory, or else the state directory, or else
// shared: the first that the task's user can reach.
func chooseRoot(named, shared, userName string) (r *root, err error) {
	r = &root{path: named, ours: named == ""}
	if userName != "" && os.Geteuid() == 0 {
		// The executor deals with a user that is unknown here, or says why not.
		if account, err := user.Lookup(userName); err == nil && account.Uid != "0" {
			r.guest = account
		}
	}
	if r.ours {
		if r.path, err = index.StateDir(); err != nil {
			return nil, UsageError{err}
		}
	}
	closed, err := r.create()
	if closed != "" && r.ours {
		r.note = fmt.Sprintf("the task runs as %s, who cannot enter %s, so its sandbox is beneath %s", userName, closed, shared)
		r.path = shared
		closed, err = r.create()
	}
	if err != nil {
		return nil, fmt.Errorf("no place for the sandbox: %w; name another directory with --mesos-root", err)
	}
	if closed != "" {
		return nil, UsageError{fmt.Errorf("the task runs as %s, who cannot enter %s; name a directory elsewhere with --mesos-root, or run it as yourself with --nosetuid", userName, closed)}
	}
	return r, nil
}

// create makes the directory. It returns any that keeps the guest out of it.
func (r *root) create() (closed string, err error) {
	if r.path, err = filepath.Abs(r.path); err != nil {
		return "", err
	}
	if err := os.MkdirAll(r.path, 0o755); err != nil || r.guest == nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(r.path)
	if err != nil {
		return "", err
	}
	groups, err := r.guest.GroupIds()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{r.path, target} {
		for ; dir != "/"; dir = filepath.Dir(dir) {
			info, err := os.Stat(dir)
			if err != nil {
				return "", err
			}
			if !mayEnter(info, r.guest.Uid, groups) {
				closed = dir
			}
		}
	}
	return closed, nil
}

func mayEnter(dir fs.FileInfo, uid string, groups []string) bool {
	stat, bit := dir.Sys().(*syscall.Stat_t), fs.FileMode(0o001)
	if strconv.Itoa(int(stat.Uid)) == uid {
		bit = 0o100
	} else if slices.Contains(groups, strconv.Itoa(int(stat.Gid))) {
		bit = 0o010
	}
	return dir.Mode()&bit != 0
}

// hold marks a new sandbox as in use for as long as the result is open.
func (r *root) hold(sandbox string) (*os.File, error) {
	// Whatever the umask, the guest must get through the agent's own directories.
	for dir := filepath.Dir(sandbox); r.guest != nil && len(dir) > len(r.path); dir = filepath.Dir(dir) {
		if err := os.Chmod(dir, 0o755); err != nil {
			return nil, err
		}
	}
	held, err := os.Open(sandbox)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(held.Fd()), syscall.LOCK_SH); err != nil && r.ours {
		held.Close()
		return nil, fmt.Errorf("lock %s: %w", sandbox, err)
	}
	return held, nil
}

// release dates a finished run, and makes room for it among the others.
func (r *root) release(held *os.File) error {
	now := time.Now()
	_ = os.Chtimes(held.Name(), now, now) // else it counts from its start
	held.Close()
	if !r.ours {
		return nil
	}
	return prune(r.path, keptRuns)
}
