package logs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/runner/internal/crash"
)

// chunkBytes is a pipe's default capacity, and so the most that a file can
// pass its rotation size by.
const chunkBytes = 64 << 10

// largestPipe is the most that an unprivileged process can make a pipe hold.
const largestPipe = 1 << 20

// movingPumps is how many pumps may be at work at once.
const movingPumps = 2

// PumpThreads bounds the goroutines that a Store's pumps have in system calls,
// however many they are: those at work, one that closes a file, and a write to
// each stream of a stalled console.
const PumpThreads = movingPumps + 1 + 2

// buffers are shared, since most pumps are idle most of the time.
var buffers = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// Pump moves a stream from its pipe to its file, and to the console if asked.
//
// It splices: bytes leave the pipe only as they enter the file, so a runner
// that is killed holds none, and its successor carries on from the same pipe.
type Pump struct {
	store *Store
	spec  OutputSpec
	pipe  *os.File
	warn  func(error)

	mu                      sync.Mutex // Flush and Run take turns
	file                    *os.File   // nil until needed, and after a rotation
	warned, warnedOfConsole bool
}

// NewPump returns a Pump that owns pipe. Output that cannot be stored is
// dropped, so that the process never blocks on a full disk; warn is told once.
func (s *Store) NewPump(spec OutputSpec, pipe *os.File, warn func(error)) *Pump {
	return &Pump{store: s, spec: spec, pipe: pipe, warn: warn}
}

// Run pumps until every writer has closed the pipe.
func (p *Pump) Run() {
	defer p.close()
	raw, err := p.pipe.SyscallConn()
	if err == nil {
		err = raw.Read(func(fd uintptr) (done bool) {
			for {
				p.store.moving <- struct{}{}
				n, err := p.move(int(fd))
				<-p.store.moving
				if n == 0 {
					return !errors.Is(err, syscall.EAGAIN)
				}
				runtime.Gosched() // a flood must not hold up the runner's loop
			}
		})
	}
	if err != nil {
		p.warn(fmt.Errorf("read the output of %q: %w", p.spec.Process, err))
	}
}

// Flush stores what is in the pipe now, so that a run's logs are whole before
// anything that follows the run looks at them.
func (p *Pump) Flush() {
	raw, err := p.pipe.SyscallConn()
	if err != nil {
		return
	}
	// An error means that Run has finished.
	_ = raw.Control(func(fd uintptr) {
		for moved := 0; moved < largestPipe; {
			n, _ := p.move(int(fd))
			if n == 0 {
				return
			}
			moved += n
		}
	})
}

func (p *Pump) close() {
	p.store.moving <- struct{}{}
	defer func() { <-p.store.moving }()
	p.pipe.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.file.Close()
}

// move takes one chunk from the pipe. It returns zero at the end of the
// stream, or with EAGAIN if the pipe is empty.
func (p *Pump) move(pipe int) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file == nil && atEOF(pipe) {
		return 0, nil // the file may be another pump's: see Store.dirs
	}
	size, storeErr := p.openAtEnd()
	var n int
	if storeErr == nil {
		var err error
		if n, err = splice(pipe, int(p.file.Fd()), chunkBytes); errors.Is(err, syscall.EAGAIN) {
			return 0, err
		} else if err == nil && n == 0 {
			return 0, nil
		}
	}
	if n > 0 && p.spec.Policy.Console {
		buffer := buffers.Get().(*[chunkBytes]byte)
		defer buffers.Put(buffer)
		read, _ := p.file.ReadAt(buffer[:n], size)
		p.copyToConsole(buffer[:read])
	}
	if n <= 0 {
		return p.copy(pipe, storeErr)
	}
	crash.Point()
	p.rotateIfFull(size + int64(n))
	return n, nil
}

// atEOF reports whether a pipe is empty and has no writer.
func atEOF(pipe int) bool {
	state := []unix.PollFd{{Fd: int32(pipe), Events: unix.POLLIN}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents == unix.POLLHUP
}

// copy is move for when splicing failed: the file system cannot do it, or is full.
func (p *Pump) copy(pipe int, storeErr error) (int, error) {
	buffer := buffers.Get().(*[chunkBytes]byte)
	defer buffers.Put(buffer)
	n, err := syscall.Read(pipe, buffer[:])
	if n <= 0 {
		return 0, err
	}
	if p.spec.Policy.Console {
		p.copyToConsole(buffer[:n])
	}
	if storeErr == nil {
		_, storeErr = p.file.Write(buffer[:n])
	}
	if storeErr == nil {
		_, storeErr = p.openAtEnd()
	}
	p.warnOnce("output is being dropped", storeErr)
	return n, nil
}

// openAtEnd returns the size of the current file, which is then open at its end.
func (p *Pump) openAtEnd() (size int64, err error) {
	if p.file == nil {
		if err := p.inDir(p.open); err != nil {
			return 0, err
		}
	}
	// The task may have truncated the file, and splice refuses O_APPEND.
	if size, err = p.file.Seek(0, io.SeekEnd); err != nil {
		return 0, err
	}
	if p.rotateIfFull(size) {
		return 0, nil
	}
	if p.file == nil {
		return 0, errors.New("the log file could not be replaced")
	}
	return size, nil
}

func (p *Pump) open(dir *dirfd.Dir) (err error) {
	name := p.spec.fileName()
	if p.file, err = dir.OpenFile(name, os.O_RDWR); err != nil {
		p.file, err = dir.Create(name, os.O_RDWR, 0o644)
	}
	return err
}

// rotateIfFull reports whether it has started a new file.
func (p *Pump) rotateIfFull(size int64) bool {
	if limit := p.spec.Policy.RotateBytes; limit <= 0 || size < limit {
		return false
	}
	err := p.inDir(p.rotate)
	p.warnOnce("its log could not be rotated", err)
	return err == nil
}

// rotate shifts the backups only as far as the first gap, so a rotation that a
// crash interrupted is finished, not repeated.
func (p *Pump) rotate(dir *dirfd.Dir) error {
	name := func(age int) string {
		if age == 0 {
			return p.spec.fileName()
		}
		return p.spec.fileName() + "." + strconv.Itoa(age)
	}
	gap := 0
	for gap < p.spec.Policy.Backups && dir.Exists(name(gap)) {
		gap++
	}
	if gap == p.spec.Policy.Backups {
		p.store.removeBackup(dir, name(gap))
	}
	for age := gap; age > 0; age-- {
		if err := dir.Rename(name(age-1), dir, name(age)); err != nil {
			return err
		}
		crash.Point()
	}
	p.file.Close()
	var err error
	p.file, err = dir.Create(name(0), os.O_RDWR, 0o644)
	return err
}

// removeBackup removes the oldest backup, if there is one. Renaming over it would make
// ext4 write the newer file out at once; and its pages are freed by the last
// close, which the stream need not wait for.
func (s *Store) removeBackup(dir *dirfd.Dir, name string) {
	file, err := dir.OpenFile(name, os.O_RDONLY)
	_ = dir.Remove(name) // if it stays, the rename replaces it or says why not
	if err != nil {
		return
	}
	s.closing.Lock()
	go func() {
		defer s.closing.Unlock()
		file.Close()
	}()
}

// inDir finds the run's directory anew each time: the task may have removed it.
func (p *Pump) inDir(do func(*dirfd.Dir) error) error {
	p.store.dirs.Lock()
	defer p.store.dirs.Unlock()
	dir, err := p.store.mkdir(p.spec.Process, p.spec.Run)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(dir)
}

func (p *Pump) warnOnce(what string, err error) {
	if err != nil && !p.warned {
		p.warned = true
		p.warn(fmt.Errorf("process %q: %s: %w", p.spec.Process, what, err))
	}
}
