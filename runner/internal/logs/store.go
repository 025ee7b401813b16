// Package logs gives each run its stdout and stderr, at Thermos's paths.
package logs

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
)

// Policy says where a process's output goes.
type Policy struct {
	File, Console bool
	// RotateBytes, if above zero, rotates the file and keeps Backups old ones.
	RotateBytes int64
	Backups     int
}

// Piped reports whether output must pass through the runner. Otherwise the
// process writes straight to its destination, at no cost.
func (p Policy) Piped() bool { return p.File && (p.Console || p.RotateBytes > 0) }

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

func (s OutputSpec) console() *os.File {
	if s.Stderr {
		return os.Stderr
	}
	return os.Stdout
}

// Output is a stream that is ready for a process.
type Output struct {
	Spec OutputSpec
	// File is what the process writes to. Nil is the null device.
	File *os.File
	// Pipe, if not nil, is File's other end, and needs a Pump.
	Pipe *os.File
}

// Release closes the runner's copy of File.
func (o Output) Release() {
	if o.File != nil && o.Spec.Policy.File {
		o.File.Close()
	}
}

// Store is the log directories of a task.
type Store struct {
	work   *dirfd.Dir
	retain int
	// dirs lets only Open or one pump use the directories at a time. That bounds
	// the descriptors that they need, and keeps Open from racing the pump of a
	// pipe that a dead runner made for the same run and never used.
	dirs           sync.Mutex
	stdout, stderr io.Writer
}

// NewStore returns a Store in the task's working directory that keeps the logs
// of each process's newest retain runs.
func NewStore(work *dirfd.Dir, retain int) *Store {
	return &Store{work: work, retain: retain, stdout: newConsole(os.Stdout), stderr: newConsole(os.Stderr)}
}

// Open creates a run's log directory and returns its stdout and stderr.
func (s *Store) Open(process string, run int, policy Policy) (outputs [2]Output, err error) {
	s.dirs.Lock()
	defer s.dirs.Unlock()
	if run >= s.retain {
		s.removeRun(process, run-s.retain)
	}
	dir, err := s.mkdir(process, run)
	if err != nil && policy.File {
		return outputs, err
	}
	if err == nil {
		defer dir.Close()
	}
	for i := range outputs {
		outputs[i], err = open(dir, OutputSpec{Process: process, Run: run, Stderr: i == 1, Policy: policy})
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

func open(dir *dirfd.Dir, spec OutputSpec) (Output, error) {
	out := Output{Spec: spec}
	if !spec.Policy.File {
		if spec.Policy.Console {
			out.File = spec.console()
		}
		return out, nil
	}
	file, err := dir.Create(spec.fileName(), os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil || !spec.Policy.Piped() {
		out.File = file
		return out, err
	}
	file.Close()
	if out.Pipe, out.File, err = os.Pipe(); err != nil {
		return out, err
	}
	// A process that opens /dev/stdout needs to own the pipe behind it.
	return out, dir.Chown(out.File)
}

func (s *Store) mkdir(process string, run int) (*dirfd.Dir, error) {
	return s.work.Mkdir(0o755, checkpoint.LogsDir, process, strconv.Itoa(run))
}

// removeRun removes an old run's logs, as far as the task has left them removable.
func (s *Store) removeRun(process string, run int) {
	if dir, err := s.work.Sub(checkpoint.LogsDir, process); err == nil {
		_ = dir.RemoveDir(strconv.Itoa(run))
		dir.Close()
	}
}

// LastErrors returns the last few lines of a run's stderr as printable text,
// or nothing if they cannot be read.
func (s *Store) LastErrors(process string, run int) string {
	const maxBytes, maxLines = 1024, 5
	dir, err := s.work.Sub(checkpoint.LogsDir, process, strconv.Itoa(run))
	if err != nil {
		return ""
	}
	defer dir.Close()
	text := tail(dir, "stderr", maxBytes)
	text = append(tail(dir, "stderr.1", maxBytes-int64(len(text))), text...)
	lines := bytes.Split(bytes.TrimSpace(text), []byte("\n"))
	text = bytes.Join(lines[max(0, len(lines)-maxLines):], []byte("\n"))
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(string(text), "\r\n", "\n"))
}

func tail(dir *dirfd.Dir, name string, limit int64) []byte {
	file, err := dir.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	text := make([]byte, min(size, limit))
	n, _ := file.ReadAt(text, size-int64(len(text))) // what was read stands
	return text[:n]
}
