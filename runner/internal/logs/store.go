// Package logs gives each run its stdout and stderr: its log files, the console, or both.
// The console is the executor's own stdout and stderr.
package logs

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// Policy says where a process's output goes.
type Policy struct {
	File, Console bool
	// Direct gives the process the console itself. It must be the task's only one.
	Direct bool
	// RotateBytes, if above zero, rotates the file and keeps Backups old ones.
	RotateBytes int64
	Backups     int
	// Copy says that the files only repeat the end of the console, in little room. They
	// are then cut at RotateBytes exactly, and not after the write that reaches it.
	Copy bool
	// Runs, if above zero, is how many runs keep their files, in place of the Store's number.
	Runs int
}

// Piped reports whether output must pass through a Pump, in the runner.
func (p Policy) Piped() bool { return p.File && (p.Console || p.RotateBytes > 0) }

// Relayed reports whether output needs a Relay. A process whose output is neither
// piped nor relayed writes straight to its destination, at no cost.
func (p Policy) Relayed() bool { return p.Console && !p.Direct }

// OutputSpec names a run's stdout or stderr, and says where it goes.
type OutputSpec struct {
	Process string
	Run     int
	Stderr  bool
	Policy  Policy
}

func (s OutputSpec) fileName() string {
	if s.Stderr {
		return "stderr"
	}
	return "stdout"
}

// openConsole opens a Relay's pipe anew, so that a process that makes its output
// non-blocking does not do so for the others. Without /proc they have to share it.
func (s OutputSpec) openConsole() *os.File {
	shared := os.Stdout
	if s.Stderr {
		shared = os.Stderr
	}
	if s.Policy.Direct {
		return shared
	}
	if own, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(shared.Fd())), os.O_WRONLY, 0); err == nil {
		return own
	}
	return shared
}

// Output is a stream that is ready for a process.
type Output struct {
	Spec OutputSpec
	// File is what the process writes to. Nil is the null device.
	File *os.File
	// Pipe, if not nil, is File's other end, and needs a Pump.
	Pipe *os.File
	// Discarded, if not nil, says why there is no File: the disk is full. The run
	// starts all the same, since it may be the one that makes room.
	Discarded error
}

// Release closes the runner's copy of File.
func (o Output) Release() {
	if o.File != nil && o.File != os.Stdout && o.File != os.Stderr {
		o.File.Close()
	}
}

// Store is the log directories of a task.
type Store struct {
	work   *dirfd.Dir
	dir    string // relative to work
	retain int
	// dirs lets only Open or one pump use the directories at a time. That bounds
	// the descriptors that they need, and keeps Open from racing the pump of a
	// pipe that a dead runner made for the same run and never used.
	dirs           sync.Mutex
	stdout, stderr *console

	// These keep to PumpThreads.
	moving  chan struct{}
	closing sync.Mutex
}

// NewStore returns a Store in dir, beneath the task's working directory, that keeps
// the logs of each process's newest retain runs.
func NewStore(work *dirfd.Dir, dir string, retain int) *Store {
	return &Store{work: work, dir: dir, retain: retain, stdout: newConsole(os.Stdout), stderr: newConsole(os.Stderr), moving: make(chan struct{}, movingPumps)}
}

// Open returns a run's stdout and stderr, and creates its log directory.
func (s *Store) Open(process string, run int, policy Policy) (outputs [2]Output, err error) {
	s.dirs.Lock()
	defer s.dirs.Unlock()
	if retain := cmp.Or(policy.Runs, s.retain); run >= retain {
		s.removeRun(process, run-retain)
	}
	var dir *dirfd.Dir
	var dirErr error
	// Thermos makes the directory even for a process that has no files.
	if policy.File || s.dir == checkpoint.LogsDir {
		dir, dirErr = s.mkdir(process, run)
	}
	if dir != nil {
		defer dir.Close()
	}
	for i := range outputs {
		outputs[i], err = open(dir, dirErr, OutputSpec{Process: process, Run: run, Stderr: i == 1, Policy: policy})
		if err != nil {
			for _, out := range outputs {
				out.Release()
				out.Pipe.Close()
			}
			return [2]Output{}, err
		}
	}
	return outputs, nil
}

// open takes the run's directory, or the reason that there is none.
func open(dir *dirfd.Dir, err error, spec OutputSpec) (Output, error) {
	out := Output{Spec: spec}
	if !spec.Policy.File {
		if spec.Policy.Console {
			out.File = spec.openConsole()
		}
		return out, nil
	}
	if err == nil {
		out.File, err = dir.Create(spec.fileName(), os.O_WRONLY|os.O_APPEND, 0o644)
	}
	switch full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); {
	case err != nil && !full:
		return out, err
	case !spec.Policy.Piped():
		out.Discarded = err
		return out, nil
	}
	out.File.Close() // the pump opens it, or makes it once there is room
	out.Pipe, out.File, err = child.OutputPipe()
	return out, err
}

func (s *Store) mkdir(process string, run int) (*dirfd.Dir, error) {
	return s.work.Mkdir(0o755, s.names(process, strconv.Itoa(run))...)
}

// names returns the way from the working directory to one in the Store.
func (s *Store) names(below ...string) []string { return append(strings.Split(s.dir, "/"), below...) }

// removeRun removes an old run's logs, as far as the task has left them removable.
func (s *Store) removeRun(process string, run int) {
	if dir, err := s.work.Sub(s.names(process)...); err == nil {
		_ = dir.RemoveDir(strconv.Itoa(run))
		dir.Close()
	}
}
