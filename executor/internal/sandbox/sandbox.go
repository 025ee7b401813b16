// Package sandbox prepares the place where a task runs: its working directory,
// its user and, for a task with a file system image, a root to change into.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

const imageName = "taskfs"

// Config describes the sandbox that a task needs.
type Config struct {
	// Sandbox is MESOS_SANDBOX: the Mesos sandbox as the executor sees it.
	Sandbox string
	// Directory is MESOS_DIRECTORY: the same directory as the host sees it.
	Directory string
	// Layout says where the working directory is. An Image needs LayoutThermos.
	Layout checkpoint.Layout
	// Owner gets the sandbox. With nil, no owner is changed.
	Owner *User
	// Docker says that the executor runs in the task's Docker container.
	Docker bool
	// AwaitsRoot says that the task's first process will change the root of its mount
	// namespace, which must therefore be a new one.
	AwaitsRoot bool
	// Image says that the task's root file system is at taskfs in the sandbox.
	// The remaining fields matter only then.
	Image bool
	// Volumes are paths, absolute or relative to Sandbox, that the task sees
	// under the same name in its image.
	Volumes []string
	// MountPoint is where the working directory appears in the image.
	MountPoint string
	// CreateUser adds Owner and its group to the image.
	CreateUser bool
}

// Sandbox is a prepared sandbox. Its methods are safe for concurrent use.
type Sandbox struct {
	// WorkDir is the task's working directory as the executor sees it.
	WorkDir string
	// Root is the directory that processes chroot into, or "" without an image.
	// It is complete only for Enter's function and the processes that it forks.
	Root string
	// InnerDir is the working directory as the task's processes see it.
	InnerDir string

	namespace *namespace // nil without an image
	// hostRoot is set with Config.AwaitsRoot.
	hostRoot fs.FileInfo
}

// Prepare creates the sandbox. The caller closes it once the task has ended.
func Prepare(cfg Config) (*Sandbox, error) {
	if !filepath.IsAbs(cfg.Sandbox) {
		return nil, fmt.Errorf("MESOS_SANDBOX is %q, but must be an absolute path", cfg.Sandbox)
	}
	dir, err := dirfd.Open(cfg.Sandbox)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	work := dir
	if cfg.Layout != checkpoint.LayoutMesos {
		if work, err = dir.Mkdir(0o755, checkpoint.WorkDir); err != nil {
			return nil, fmt.Errorf("cannot create the working directory: %w", err)
		}
		defer work.Close()
	} else if cfg.Image {
		return nil, errors.New("the job's image is inside the Mesos sandbox, so it needs --layout thermos")
	}

	s := &Sandbox{WorkDir: work.Path(), InnerDir: work.Path()}
	if cfg.Docker {
		if s.InnerDir, err = linkHostPath(dir, cfg.Directory); err != nil {
			return nil, fmt.Errorf("cannot give the sandbox its path on the host: %w", err)
		}
		s.InnerDir = filepath.Join(s.InnerDir, cfg.Layout.WorkDir())
	}
	// The image comes first, before the task's user owns the sandbox.
	if cfg.Image {
		s.Root, s.InnerDir = filepath.Join(cfg.Sandbox, imageName), filepath.Join("/", cfg.MountPoint)
		if s.namespace, err = newNamespace(func() error { return setUpImage(cfg) }); err != nil {
			return nil, err
		}
	}
	if cfg.AwaitsRoot {
		if s.hostRoot, err = os.Stat("/"); err != nil {
			return nil, err
		}
		if s.namespace, err = newNamespace(unshareMounts); err != nil {
			return nil, err
		}
	}
	if err := chownSandbox(cfg.Owner, dir, work); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot give the sandbox to user %s: %w", cfg.Owner.Name, err)
	}
	return s, nil
}

// Enter calls f where the image's mounts are visible, and waits for it. A
// process that f itself forks inherits them. Calls take turns, so f should do
// no more than fork. Enter fails, without calling f, only after Close.
func (s *Sandbox) Enter(f func()) error {
	if s.namespace == nil {
		f()
		return nil
	}
	return s.namespace.do(f)
}

// AwaitNewRoot returns once Enter no longer leads to the host's root, or at once without Config.AwaitsRoot.
func (s *Sandbox) AwaitNewRoot(ctx context.Context) error {
	for s.hostRoot != nil {
		var root fs.FileInfo
		var statErr error
		enterErr := s.Enter(func() { root, statErr = os.Stat("/") })
		if err := errors.Join(enterErr, statErr); err != nil || !os.SameFile(root, s.hostRoot) {
			return err
		}
		if !async.Sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

// Close releases the image's mounts, which the kernel removes with the last
// process that uses them. The task's files stay.
func (s *Sandbox) Close() {
	if s.namespace != nil {
		s.namespace.close()
	}
}

// chownSandbox changes the Mesos sandbox too: the agent makes it 0750, so the task
// could not otherwise reach its working directory.
func chownSandbox(owner *User, dir, work *dirfd.Dir) error {
	if owner == nil {
		return nil
	}
	if self := os.Geteuid(); self == 0 || self != owner.UID {
		for _, d := range []*dirfd.Dir{work, dir} {
			if err := d.File().Chown(owner.UID, owner.GID); err != nil {
				return err
			}
		}
	}
	if work == dir {
		return nil // the sandbox keeps the mode that the agent chose
	}
	return work.File().Chmod(0o700)
}

// linkHostPath makes the host's path of the sandbox valid inside a container, so
// that recorded paths mean the same on both sides. It returns that path,
// or the container's if it may not make the link.
func linkHostPath(dir *dirfd.Dir, hostPath string) (string, error) {
	// Someone who logs in to the host as the role must be able to look inside.
	if err := dir.File().Chmod(0o755); err != nil && !errors.Is(err, fs.ErrPermission) {
		return "", err
	}
	if hostPath == "" {
		return dir.Path(), nil
	}
	hostPath = filepath.Clean(hostPath)
	if !dirfd.SameFile(dir.Path(), hostPath) {
		err := os.MkdirAll(filepath.Dir(hostPath), 0o755)
		if err == nil {
			err = os.Symlink(dir.Path(), hostPath)
		}
		if errors.Is(err, fs.ErrExist) {
			return "", fmt.Errorf("%s is already something else", hostPath)
		}
		if err != nil {
			hostPath = dir.Path()
		}
	}
	return hostPath, nil
}
