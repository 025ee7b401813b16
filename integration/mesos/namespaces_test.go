//go:build mesos && linux

package mesos

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
	"github.com/dewar/dewar/internal/sys/mountinfo"
)

const cgroupMount = "/sys/fs/cgroup"

var (
	v1Controllers = []string{"cpu", "cpuacct", "memory", "pids", "devices", "freezer", "blkio"}
	v2Controllers = []string{"cpu", "memory", "pids"}
)

// cgroups holds the suite's group in each hierarchy, by the hierarchy's
// controllers ("cpu,cpuacct"), or else the one group of v2.
type cgroups map[string]cgroupfs.Group

// suiteCgroups names groups beneath the caller's own, after the scratch directory.
func suiteCgroups(scratch string) (cgroups, error) {
	own, err := cgroupfs.Locate("/proc")
	if err != nil {
		return nil, err
	}
	name, groups := filepath.Base(scratch), cgroups{}
	for _, controller := range v1Controllers {
		group, ok := own[controller]
		if !ok {
			continue
		}
		together := slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(other string) bool { return own[other] != group })
		groups[strings.Join(together, ",")] = group.Child(name)
	}
	if group, ok := own[cgroupfs.Unified]; ok && len(groups) == 0 {
		groups[cgroupfs.Unified] = group.Child(name)
	}
	if len(groups) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted")
	}
	return groups, nil
}

func (c cgroups) create() error {
	for _, group := range c {
		if err := os.Mkdir(group.Dir, 0o755); err != nil {
			return err
		}
	}
	group, v2 := c[cgroupfs.Unified]
	if !v2 {
		return nil
	}
	given, err := os.ReadFile(filepath.Join(group.Dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, controller := range v2Controllers {
		if !slices.Contains(strings.Fields(string(given)), controller) {
			return fmt.Errorf("the cgroup %s does not pass on the controller %s, and only the root can while it holds processes: "+
				"start from a shell in the root cgroup, with %s in its cgroup.subtree_control",
				filepath.Dir(group.Dir), controller, strings.Join(v2Controllers, ", "))
		}
	}
	return nil
}

// directories lists the groups and all beneath them, each after its parent.
func (c cgroups) directories() (dirs []string) {
	for _, group := range c {
		// A group that vanishes meanwhile needs nothing more.
		_ = filepath.WalkDir(group.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

// thawOnceExiting lets a PID namespace end. Mesos freezes a container to destroy
// it, a process that v1 has frozen survives SIGKILL, and init cannot finish its
// exit before the last process has. It returns a function that stops it.
func (c cgroups) thawOnceExiting(init int) (stop func()) {
	const exiting = 0x4 // PF_EXITING
	ticker := time.NewTicker(200 * time.Millisecond)
	go func() {
		for range ticker.C {
			process, err := procfs.NewProc(init)
			if err != nil {
				return
			}
			if stat, err := process.Stat(); err != nil || stat.Flags&exiting == 0 {
				continue
			}
			for _, dir := range c.directories() {
				// Only the freezer's hierarchy has the file.
				_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
			}
		}
	}()
	return ticker.Stop
}

// remove tries for a while, since a group stays busy for a moment after its last
// process has been reaped.
func (c cgroups) remove() (err error) {
	for range 100 {
		err = nil
		for _, dir := range slices.Backward(c.directories()) {
			err = errors.Join(err, os.Remove(dir))
		}
		if err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

func joinCgroup(dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0)
}

// isolate sets up the namespaces that the calling process was cloned into, and
// gives its thread a cgroup namespace whose root is the suite's groups.
func isolate(scratch string) error {
	if os.Getpid() != 1 {
		return errors.New("this stage must be the first process of a PID namespace")
	}
	if err := mount("", "/", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("proc", "/proc", 0, ""); err != nil {
		return err
	}
	groups, err := suiteCgroups(scratch)
	if err != nil {
		return err
	}
	for _, group := range groups {
		if err := joinCgroup(group.Dir); err != nil {
			return err
		}
	}
	if err := unmountCgroups(); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	if _, v2 := groups[cgroupfs.Unified]; v2 {
		err = mountV2()
	} else {
		err = mountV1(groups)
	}
	if err != nil {
		return err
	}
	return raiseLoopback()
}

func mount(kind, target string, flags uintptr, options string) error {
	if err := unix.Mount(kind, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s at %s: %w", kind, target, err)
	}
	return nil
}

// unmountCgroups leaves none in the mount table, where Mesos looks for them. It
// also refuses to start if it finds v2 beside v1.
func unmountCgroups() error {
	mounts, err := mountinfo.Read("/proc")
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(mounts) {
		if m.FSType == "cgroup" || m.FSType == "cgroup2" {
			if err := unix.Unmount(m.MountPoint, unix.MNT_DETACH); err != nil {
				return fmt.Errorf("unmount %s: %w", m.MountPoint, err)
			}
		}
	}
	return nil
}

func mountV1(groups cgroups) error {
	if err := mount("tmpfs", cgroupMount, 0, "mode=755"); err != nil {
		return err
	}
	for controllers := range groups {
		dir := filepath.Join(cgroupMount, controllers)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := mount("cgroup", dir, 0, controllers); err != nil {
			return err
		}
		for controller := range strings.SplitSeq(controllers, ",") {
			if controller != controllers {
				if err := os.Symlink(controllers, filepath.Join(cgroupMount, controller)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// mountV2 moves the caller out of the namespace's root, which can then pass its
// controllers on.
func mountV2() error {
	if err := mount("cgroup2", cgroupMount, 0, ""); err != nil {
		return err
	}
	own := filepath.Join(cgroupMount, "tests")
	if err := os.Mkdir(own, 0o755); err != nil {
		return err
	}
	if err := joinCgroup(own); err != nil {
		return err
	}
	cgroupfs.Group{Dir: cgroupMount, V2: true}.Delegate(v2Controllers...)
	return nil
}

// cgroupV2 is for the tests, once isolate has run.
func cgroupV2() bool {
	_, err := os.Stat(filepath.Join(cgroupMount, "cgroup.controllers"))
	return err == nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bring up lo", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}
