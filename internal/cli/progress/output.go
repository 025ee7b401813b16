package progress

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/internal/text/printable"
)

const (
	// maxHeldBytes is how much of a line may wait for its end.
	maxHeldBytes = 64 << 10
	// maxNameColumns is the widest name that others are padded to.
	maxNameColumns = 24
)

// UnknownProcess stands for the process in output whose writer is unknown.
const UnknownProcess = ""

// A stream is the stdout or stderr of one process.
type stream struct {
	to     *device
	prefix string
	// held has been given to the display but not written yet.
	held []byte
	// stalled says that held has not changed since the last tick.
	stalled bool
}

// Output shows a piece of a process's stdout or stderr, which may begin and end
// anywhere. It fails once stdout can no longer be written.
func (d *Display) Output(process string, stderr bool, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.streamsOf(process)[0]
	if stderr {
		s = d.streamsOf(process)[1]
	}
	s.held, s.stalled = append(s.held, data...), false
	ready := len(s.held)
	if s.to.terminal {
		ready = wholeRunes(s.held)
	}
	// Whole lines keep processes from cutting into one another.
	if lines := bytes.LastIndexByte(s.held, '\n') + 1; d.prefixed && len(s.held)-lines < maxHeldBytes {
		ready = lines
	}
	d.release(s, ready)
	d.drawLive()
	return d.out.err
}

func (d *Display) streamsOf(process string) [2]*stream {
	pair, ok := d.streams[process]
	if ok {
		return pair
	}
	name := label(process)
	name += strings.Repeat(" ", max(0, d.nameColumns-printable.Width(name)))
	for i, to := range []*device{d.out, d.errs} {
		pair[i] = &stream{to: to}
		if d.prefixed {
			pair[i].prefix = to.Paint(ansi.NameStyle(len(d.order)), name+" |") + " "
		}
	}
	d.streams[process], d.order = pair, append(d.order, process)
	return pair
}

// label returns a process's name as one line.
func label(process string) string {
	if process == UnknownProcess {
		return "(console)"
	}
	return printable.Line(process)
}

func nameColumns(processes []string) (columns int) {
	for _, name := range processes {
		columns = max(columns, printable.Width(label(name)))
	}
	return min(columns, maxNameColumns)
}

// release writes the first n held bytes.
func (d *Display) release(s *stream, n int) {
	if n == 0 {
		return
	}
	text, at := s.held[:n], s.to.cursor
	if s.to.terminal {
		d.eraseLive()
	}
	if at.owner != s && (d.prefixed || s.to.terminal) {
		at.endLine()
	}
	if d.prefixed || s.to.terminal {
		d.scratch = s.format(d.scratch[:0], text, at.owner == s)
		s.to.write(d.scratch)
	} else {
		s.to.write(text)
	}
	if *at = (cursor{s, s.to}); text[n-1] == '\n' {
		at.owner = nil
	}
	s.held = append(s.held[:0], s.held[n:]...)
}

// format appends text with the prefix before each line.
func (s *stream) format(dst, text []byte, continued bool) []byte {
	for line := range bytes.Lines(text) {
		if !continued {
			dst = append(dst, s.prefix...)
		}
		continued = false
		if !s.to.terminal {
			dst = append(dst, line...)
			continue
		}
		// A progress bar may redraw its own line, but not the name before it.
		for more := true; more; {
			var part []byte
			part, line, more = bytes.Cut(line, []byte{'\r'})
			dst = append(dst, printable.Text(string(part))...)
			if more && !bytes.Equal(line, []byte{'\n'}) {
				dst = append(append(dst, '\r'), s.prefix...)
			}
		}
	}
	return dst
}

// Flush writes all that a process has left unfinished, as Run does at its end.
func (d *Display) Flush(process string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flush(process)
}

func (d *Display) flush(process string) {
	pair, ok := d.streams[process]
	if !ok {
		return
	}
	for _, s := range pair {
		d.release(s, len(s.held))
		s.held = nil // its room too: a task may have thousands of processes
		if s.to.cursor.owner == s && (d.prefixed || s.to.terminal) {
			s.to.cursor.endLine()
		}
	}
}

// releaseStalled lets a person see a line whose end is slow to come.
func (d *Display) releaseStalled() {
	for _, process := range d.order {
		for _, s := range d.streams[process] {
			if s.stalled && s.to.terminal {
				d.release(s, wholeRunes(s.held))
			}
			s.stalled = true
		}
	}
}

// wholeRunes returns the length of text without a character that is cut short.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}
