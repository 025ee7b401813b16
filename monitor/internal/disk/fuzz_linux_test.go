package disk

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzParseMapping(f *testing.F) {
	f.Add("7f00-7f10 rw-s 00000000 fe:00 12      /a b (deleted)")
	f.Add("00400000-00452000 r-xp 00000000 08:02 173521 /bin/x")
	f.Fuzz(func(t *testing.T, line string) {
		if m, ok := parseMapping([]byte(line)); ok && (!strings.HasPrefix(m.path, "/") || !m.removed && !m.writesThrough) {
			t.Errorf("accepted %+v", m)
		}
	})
}

func FuzzDirents(f *testing.F) {
	fd, err := openDir(unix.AT_FDCWD, "/proc/self/fd")
	must(f, err)
	defer unix.Close(fd)
	seed := make([]byte, 256)
	n, err := unix.Getdents(fd, seed)
	must(f, err)
	f.Add(seed[:n])
	f.Fuzz(func(t *testing.T, buffer []byte) {
		for entry, ok := nextDirent(&buffer); ok; entry, ok = nextDirent(&buffer) {
			if n := len(entry.name); n == 0 || entry.name[:n+1][n] != 0 || string(entry.name) == ".." {
				t.Errorf("yielded %+v", entry)
			}
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x04\x00\x00\x00ab\x00\x00"))
	f.Fuzz(func(t *testing.T, buffer []byte) {
		fired := slices.Collect(firedWatches(buffer))
		if len(fired)*unix.SizeofInotifyEvent > len(buffer) {
			t.Errorf("%d events in %d bytes", len(fired), len(buffer))
		}
	})
}
