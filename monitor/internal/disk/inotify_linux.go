package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// changes are the events that can alter a directory's total. The last close of
// a file is the only sign of writes through a mapping that has since gone.
const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE

// maxEventBytes bounds one drain, so that a flood cannot keep it going.
const maxEventBytes = 4 << 20

// inotify is an inotify instance. Events lie in the kernel's queue until a
// sample wants them.
type inotify struct {
	fd       int
	share    *share
	dirs     map[int32]*dir
	position int64 // bytes of events read so far
	buffer   []byte

	waiter *os.File    // see notify
	rung   atomic.Bool // the waiter has seen an event, and is closed
}

func newInotify(rootFD int, spare bool) (*inotify, error) {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(rootFD, &fs); err != nil {
		return nil, fmt.Errorf("statfs: %w", err)
	}
	const zfsMagic = 0x2fc12fc1
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
	default:
		return nil, fmt.Errorf("a file system of type %#x may change without inotify events", fs.Type)
	}
	share, err := newShare(spare)
	if err != nil {
		return nil, err
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		share.release()
		return nil, fmt.Errorf("no inotify instance (raise fs.inotify.max_user_instances): %w", err)
	}
	return &inotify{fd: fd, share: share, dirs: map[int32]*dir{}, buffer: make([]byte, 16<<10)}, nil
}

func (in *inotify) close() {
	if in.waiter != nil {
		in.waiter.Close()
	}
	_ = unix.Close(in.fd)
	in.share.release()
}

// add watches the directory open at fd. Unless everyEvent is set the watch fires
// once, so a flood of writes costs neither the task nor the queue any more than
// one write does.
func (in *inotify) add(d *dir, fd int, everyEvent bool) error {
	if d.watch == 0 {
		if err := in.share.cover(len(in.dirs) + 1); err != nil {
			return err
		}
	}
	mask := uint32(changes | unix.IN_ONLYDIR)
	if !everyEvent {
		mask |= unix.IN_ONESHOT
	}
	if d.parent == nil {
		mask |= unix.IN_MOVE_SELF
	}
	watch, err := unix.InotifyAddWatch(in.fd, fdPath(fd), mask)
	if errors.Is(err, unix.ENOSPC) {
		return errors.New("no inotify watches left (raise fs.inotify.max_user_watches)")
	} else if err != nil {
		return fmt.Errorf("adding an inotify watch: %w", err)
	}
	delete(in.dirs, d.watch)
	d.watch = int32(watch)
	in.dirs[d.watch] = d
	return nil
}

func (in *inotify) remove(d *dir) {
	if d.watch != 0 {
		_, _ = unix.InotifyRmWatch(in.fd, uint32(d.watch)) // it may have gone with the directory
		delete(in.dirs, d.watch)
		d.watch = 0
	}
}

// end returns the position that the next event to be queued will have.
func (in *inotify) end() int64 {
	queued, err := unix.IoctlGetUint32(in.fd, unix.TIOCINQ) // FIONREAD
	if err != nil {
		return math.MaxInt64
	}
	return in.position + int64(queued)
}

// notify calls wake once, as soon as an event is queued. It does nothing if that
// is arranged already, or if there is no instance.
func (in *inotify) notify(wake func()) {
	if in == nil || in.waiter != nil {
		return
	}
	// The runtime's poller gets a copy, so that later events do not wake it.
	fd, err := unix.FcntlInt(uintptr(in.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	waiter := os.NewFile(uintptr(fd), "inotify")
	in.waiter = waiter
	go func() {
		if conn, err := waiter.SyscallConn(); err == nil {
			_ = conn.Read(func(fd uintptr) bool { // it fails once closed
				queued, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
				return queued > 0
			})
		}
		waiter.Close()
		in.rung.Store(true)
		wake()
	}()
}

// woke says whether notify has seen an event since the last drain.
func (in *inotify) woke() bool { return in != nil && in.rung.Load() }

// drain hands over the queued events, and says whether that was all of them.
func (in *inotify) drain(handle func(*dir, event)) (complete bool) {
	const longestEvent = unix.SizeofInotifyEvent + unix.NAME_MAX + 1
	if in.rung.Swap(false) {
		in.waiter = nil
	}
	complete = true
	for stop := in.position + maxEventBytes; in.position < stop; {
		n, err := unix.Read(in.fd, in.buffer)
		if err != nil {
			return complete && errors.Is(err, unix.EAGAIN)
		}
		for e := range events(in.buffer[:n], in.position) {
			if e.mask&unix.IN_Q_OVERFLOW != 0 {
				complete = false
			} else if d := in.dirs[e.watch]; d != nil {
				if e.mask&unix.IN_IGNORED != 0 {
					delete(in.dirs, e.watch)
					d.watch = 0
				}
				handle(d, e)
			}
		}
		in.position += int64(n)
		if n <= len(in.buffer)-longestEvent {
			return complete
		}
	}
	return false
}

// event is a struct inotify_event. Its name lies in the buffer that was parsed.
type event struct {
	watch    int32
	mask     uint32
	name     []byte
	position int64 // in the stream of all events
}

func events(buffer []byte, position int64) iter.Seq[event] {
	const maskAt, lengthAt, nameAt = 4, 12, unix.SizeofInotifyEvent
	return func(yield func(event) bool) {
		for rest := buffer; len(rest) >= nameAt; {
			length := nameAt + int64(binary.NativeEndian.Uint32(rest[lengthAt:]))
			if length > int64(len(rest)) {
				return
			}
			name, _, _ := bytes.Cut(rest[nameAt:length], []byte{0})
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[maskAt:])
			if !yield(event{watch, mask, name, position + int64(len(buffer)-len(rest))}) {
				return
			}
			rest = rest[length:]
		}
	}
}
