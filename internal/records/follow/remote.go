package follow

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
)

// markBytes is how much of what has been read is read again, to recognise a file.
const markBytes = 512

// Fetch returns up to length bytes of a file in the sandbox, and fewer only at
// its end; or fs.ErrNotExist. The length is at most 64 KiB.
type Fetch func(name string, offset int64, length int) ([]byte, error)

// NewRemote is New for a sandbox that can be read only by name and offset, as
// through an agent. Config.Sandbox and Config.Sample are not used.
func NewRemote(cfg Config, fetch Fetch) *Follower {
	cfg.Sample = nil
	return newFollower(cfg, nil, fetch, &remoteLedger{fetch: fetch})
}

// A mark is a place in a file that cannot be held open. The bytes before it tell
// that file from another that has taken its name.
type mark struct {
	offset int64
	before []byte
}

// next returns what follows the mark, if the named file is the marked one, and
// whether more may follow that.
func (m mark) next(fetch Fetch, name string) (data []byte, more, same bool, err error) {
	data, err = fetch(name, m.offset-int64(len(m.before)), chunkBytes)
	if err != nil {
		return nil, false, false, unlessMissing(err)
	}
	more = len(data) == chunkBytes
	data, same = bytes.CutPrefix(data, m.before)
	return data, more, same, nil
}

func (m mark) after(data []byte) mark {
	before := slices.Concat(m.before, data[max(0, len(data)-markBytes):])
	return mark{m.offset + int64(len(data)), before[max(0, len(before)-markBytes):]}
}

type remoteLedger struct {
	fetch Fetch
	at    mark
	// fetched follows at.
	fetched []byte
}

func (l *remoteLedger) unread(name string) (io.Reader, int64, error) {
	l.fetched = nil
	for at := l.at; ; {
		data, more, same, err := at.next(l.fetch, name)
		switch {
		case err != nil:
			return nil, 0, err
		case !same && at.offset == 0:
			return nil, 0, fs.ErrNotExist
		case !same:
			at, l.at, l.fetched = mark{}, mark{}, nil
			continue
		}
		if at, l.fetched = at.after(data), append(l.fetched, data...); !more {
			return bytes.NewReader(l.fetched), l.at.offset, nil
		}
	}
}

func (l *remoteLedger) readTo(offset int64) {
	l.at, l.fetched = l.at.after(l.fetched[:offset-l.at.offset]), nil
}

func (l *remoteLedger) close() {}

// A remoteLog follows a log through rotation without holding its files. While the
// backups grow in number, that tells how far its file has moved. After that only
// the mark does, so of output that repeats exactly, whole files can be missed.
type remoteLog struct {
	fetch Fetch
	name  string
	lost  func()
	// at is in the backup of this age, and oldest is the age of the last one.
	at          mark
	age, oldest int
}

func (l *remoteLog) path() string { return l.name }

func (l *remoteLog) close() {}

func (l *remoteLog) read(_ []byte, limit int64, emit func([]byte) error) error {
	for draining := limit == math.MaxInt64; limit > 0; {
		data, more, same, err := l.at.next(l.fetch, backup(l.name, l.age))
		at, age := l.at, l.age
		if err == nil && same && len(data) == 0 && age > 0 {
			// This backup is finished, if it is still in its place once the next has been read.
			at, age = mark{}, age-1
			if data, more, _, err = at.next(l.fetch, backup(l.name, age)); err == nil {
				_, _, same, err = l.at.next(l.fetch, backup(l.name, l.age))
			}
		}
		if err != nil || same && len(data) == 0 && !draining {
			return err
		}
		if moved, err := l.relocate(same); err != nil {
			return err
		} else if moved {
			continue
		}
		if !same || len(data) == 0 {
			return nil
		}
		l.at, l.age, limit = at.after(data), age, limit-int64(len(data))
		if err := emit(data); err != nil || !more && age == 0 {
			return err
		}
	}
	return nil
}

// relocate finds the marked file if rotation has moved it; same says that it
// seemed to be in its place just now.
func (l *remoteLog) relocate(same bool) (moved bool, err error) {
	for l.oldest < maxBackups {
		if _, err := l.fetch(backup(l.name, l.oldest+1), 0, 0); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return false, err
		}
		l.oldest, l.age, moved = l.oldest+1, l.age+1, true
	}
	if moved || same || l.at.offset == 0 {
		return moved, nil
	}
	// Files move only upwards, but a count taken in mid-rotation may have run ahead.
	for step := 1; step <= l.oldest+1; step++ {
		age := (l.age + step) % (l.oldest + 1)
		if _, _, same, err := l.at.next(l.fetch, backup(l.name, age)); same || err != nil {
			l.age = age
			return same, err
		}
	}
	if l.oldest > 0 { // else it was truncated, as by "echo > /dev/stdout"
		l.lost()
	}
	l.at, l.age = mark{}, l.oldest
	return true, nil
}
