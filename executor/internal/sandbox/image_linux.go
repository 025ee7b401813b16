package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// changesName is the directory, beside taskfs, that takes what is written to a
// read-only image.
const changesName = "taskfs.changes"

func onMainThread() bool { return unix.Gettid() == unix.Getpid() }

// unshareMounts moves the calling thread to a new mount namespace.
func unshareMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("cannot make a mount namespace for the image (the executor must run as root): %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("cannot keep the image's mounts from the host: %w", err)
	}
	return nil
}

// setUpImage moves the calling thread to a new mount namespace, and there makes
// taskfs a complete root file system.
func setUpImage(cfg Config) error {
	if filepath.Join("/", cfg.MountPoint) == "/" {
		return fmt.Errorf("the sandbox cannot be mounted at %q: set --sandbox-mount-point to a directory below /", cfg.MountPoint)
	}
	if err := unshareMounts(); err != nil {
		return err
	}
	// The thread's umask is its own now; processes forked here need the old one.
	defer unix.Umask(unix.Umask(0o022))

	// A descriptor belongs to the namespace that it was opened in.
	dir, err := dirfd.Open(cfg.Sandbox)
	if err != nil {
		return err
	}
	defer dir.Close()
	root, err := openWritable(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	// Files are written before anything is mounted, so that no link in the
	// image can steer a write to a volume or to /dev.
	img := image{root}
	if cfg.CreateUser && cfg.Owner != nil {
		if err := img.addUser(cfg.Owner); err != nil {
			return err
		}
	}
	if err := img.copyNetworkFiles(); err != nil {
		return err
	}
	work, err := dir.Sub(checkpoint.WorkDir)
	if err != nil {
		return err
	}
	defer work.Close()
	return img.mountAll(bindMounts(cfg, fdPath(work.File())))
}

// openWritable opens taskfs. Aurora asks for it read-only, which old agents
// ignore and newer ones enforce. It may then be shared with other containers,
// so it is covered with an overlay and not remounted.
func openWritable(dir *dirfd.Dir) (*dirfd.Dir, error) {
	root, err := dir.Sub(imageName)
	if err != nil {
		return nil, fmt.Errorf("the task's image is missing (the agent needs the volume/image isolator): %w", err)
	}
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(root.File().Fd()), &stat); err == nil && stat.Flags&unix.ST_RDONLY == 0 {
		return root, nil
	}
	defer root.Close()
	keep := uintptr(stat.Flags & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC))
	if err = overlay(dir, root, keep, false); err != nil {
		// Not every file system can be an overlay's upper layer.
		err = overlay(dir, root, keep, true)
	}
	if err != nil {
		return nil, fmt.Errorf("the image is read-only, and cannot be covered with a writable layer (is the overlay module loaded?): %w", err)
	}
	return dir.Sub(imageName)
}

func overlay(dir, root *dirfd.Dir, flags uintptr, inMemory bool) error {
	changes, err := dir.Mkdir(0o700, changesName)
	if err != nil {
		return err
	}
	defer changes.Close()
	if inMemory {
		if err := unix.Mount("tmpfs", fdPath(changes.File()), "tmpfs", 0, "mode=0700"); err != nil {
			return err
		}
	}
	upper, err := dir.Mkdir(0o755, changesName, "upper")
	if err != nil {
		return err
	}
	defer upper.Close()
	scratch, err := dir.Mkdir(0o700, changesName, "work")
	if err != nil {
		return err
	}
	defer scratch.Close()
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", fdPath(root.File()), fdPath(upper.File()), fdPath(scratch.File()))
	return unix.Mount("overlay", fdPath(root.File()), "overlay", flags, layers)
}

// bindMount is a path of the executor's that appears in the image.
type bindMount struct {
	source, target string
	// system marks a kernel file system, which a host may lack.
	system, readOnly bool
}

// bindMounts lists the mounts, each after those that it lies in.
func bindMounts(cfg Config, workDir string) []bindMount {
	all := []bindMount{
		{source: "/proc", target: "/proc", system: true},
		{source: "/dev", target: "/dev", system: true},
		{source: "/sys", target: "/sys", system: true, readOnly: true},
	}
	for _, volume := range cfg.Volumes {
		source := volume
		if !filepath.IsAbs(volume) {
			source = filepath.Join(cfg.Sandbox, volume)
		}
		if source != filepath.Join(cfg.Sandbox, imageName) {
			all = append(all, bindMount{source: source, target: filepath.Join("/", volume)})
		}
	}
	all = append(all, bindMount{source: workDir, target: filepath.Join("/", cfg.MountPoint)})
	slices.SortStableFunc(all, func(a, b bindMount) int { return cmp.Compare(len(a.target), len(b.target)) })
	return all
}

// mountAll follows the image's links and makes every mount point while the
// image is still bare, and only then mounts.
func (img image) mountAll(all []bindMount) error {
	var steps []func() error
	for _, b := range all {
		fail := func(err error) error { return fmt.Errorf("cannot mount %s in the image: %w", b.target, err) }
		info, err := os.Stat(b.source)
		if b.system && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return fail(err)
		}
		resolved, err := img.resolve(b.target)
		if err != nil {
			return fail(err)
		}
		point, err := img.mountPoint(resolved, info.IsDir(), true)
		if err != nil {
			return fail(err)
		}
		point.Close()
		steps = append(steps, func() error {
			if err := img.bind(b, resolved, info.IsDir()); err != nil {
				return fail(err)
			}
			return nil
		})
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (img image) bind(b bindMount, resolved string, isDir bool) error {
	// An earlier mount may hide the mount point. It is made again there only if
	// the task asked for that place, and not if a link in the image chose it.
	point, err := img.mountPoint(resolved, isDir, resolved == b.target)
	if err != nil {
		return err
	}
	defer point.Close()
	// A bind keeps the flags of each mount in the source, read-only included.
	if err := unix.Mount(b.source, fdPath(point), "", unix.MS_BIND|unix.MS_REC, ""); err != nil || !b.readOnly {
		return err
	}
	mounted, err := img.mountPoint(resolved, isDir, false)
	if err != nil {
		return err
	}
	defer mounted.Close()
	const flags = unix.MS_REMOUNT | unix.MS_BIND | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	return unix.Mount("", fdPath(mounted), "", flags, "")
}

// fdPath names an open file for calls that take only paths.
func fdPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }
