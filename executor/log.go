package executor

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/logline"
)

const (
	// maxLogBytes is the most that the log takes, on stderr and in its file together.
	maxLogBytes = 4 << 20
	// maxHeldBytes is how much of the log waits for a task to come.
	maxHeldBytes = 16 << 10
	// A stderr or a file system that is stuck must not hold up the task, so after
	// logTimeout lines are dropped until it answers.
	logTimeout = time.Second
)

// OwnLog is the log of an executor that has a sandbox to itself. Warnings always go to
// stderr. So does the rest in the thermos layout, and if no task starts. In the mesos
// layout, where stderr is the task's, the log is a file in Dewar's home.
//
// The log is bounded. When stderr has had its half of the room, only the file gets more,
// and that drops its oldest lines. A nil *OwnLog does nothing.
type OwnLog struct {
	stderr, file async.TimeoutWriter
	// loud is the lowest level that always goes to stderr.
	loud zap.AtomicLevel

	mu sync.Mutex
	// held is the lines that wait to be placed. It is nil from then on.
	held       *bytes.Buffer
	hidden     bool // the file has the log, and stderr only the warnings
	stderrRoom int64
	fileName   string
}

// NewOwnLog returns a log that writes to stderr. The caller flushes it at the end.
func NewOwnLog(stderr io.Writer) *OwnLog {
	l := &OwnLog{loud: zap.NewAtomicLevelAt(zapcore.WarnLevel), held: new(bytes.Buffer), stderrRoom: maxLogBytes / 2}
	l.stderr.To, l.stderr.Timeout = stderr, logTimeout
	l.file.To, l.file.Timeout = io.Discard, logTimeout
	return l
}

// Logger returns the logger for Config.Log.
func (l *OwnLog) Logger() *zap.Logger {
	encoder := logline.Encoder()
	quiet := zap.LevelEnablerFunc(func(level zapcore.Level) bool { return level >= zapcore.InfoLevel && !l.loud.Enabled(level) })
	return zap.New(zapcore.NewTee(
		zapcore.NewCore(encoder, zapcore.AddSync(logLines{l, false}), quiet),
		zapcore.NewCore(encoder, zapcore.AddSync(logLines{l, true}), l.loud),
	))
}

// logLines takes the lines of warnings and errors, or else the others.
type logLines struct {
	log      *OwnLog
	warnings bool
}

// Write drops the errors of writing, since there is nowhere to report them but the log.
func (w logLines) Write(line []byte) (int, error) {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.held == nil:
		l.write(line, w.warnings)
	case w.warnings:
		l.write(line, true)
	case l.held.Len() < maxHeldBytes:
		l.held.Write(line)
	}
	return len(line), nil
}

func (l *OwnLog) write(line []byte, isWarning bool) {
	toStderr := (isWarning || !l.hidden) && l.stderrRoom > 0
	if l.hidden || !toStderr {
		_, _ = l.file.Write(line)
	}
	if !toStderr {
		return
	}
	_, _ = l.stderr.Write(line)
	if l.stderrRoom -= int64(len(line)); l.stderrRoom <= 0 && l.fileName != "" {
		_, _ = fmt.Fprintf(&l.stderr, "Dewar logs no more here, to save disk space. Its newest lines are in %s.\n", l.fileName)
	}
}

// place is called when a task is about to start.
func (l *OwnLog) place(sandbox string, layout checkpoint.Layout, te *taskEnv) {
	if l == nil {
		return
	}
	dir, err := dirfd.Open(sandbox)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.held != nil {
		l.stderrRoom = min(cmp.Or(te.room.log, maxLogBytes), maxLogBytes) / 2
		l.hidden, l.fileName = layout == checkpoint.LayoutMesos, path.Join(layout.Home(), checkpoint.ExecutorLogFile)
		l.file.To = &logFile{file: dir.WithOwner(te.owner).Keep(l.fileName), limit: l.stderrRoom * 2 / 3}
	} else if err == nil {
		dir.Close()
	}
	l.writeHeld()
}

// hideWarnings leaves stderr only the errors, for a task that did not ask for Dewar's advice.
func (l *OwnLog) hideWarnings() {
	if l != nil {
		l.loud.SetLevel(zapcore.ErrorLevel)
	}
}

// Flush sends the log to stderr, unless a task has given it another place.
func (l *OwnLog) Flush() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writeHeld()
}

func (l *OwnLog) writeHeld() {
	if held := l.held; held != nil {
		l.held = nil
		l.write(held.Bytes(), false)
	}
}

// restore puts the file back if the task has removed it.
func (l *OwnLog) restore() {
	if l != nil {
		_, _ = l.file.Write(nil)
	}
}

// logFile keeps the newest lines within a limit. The copy that it makes on reaching
// that takes half as much again.
type logFile struct {
	file  *dirfd.KeptFile
	limit int64
}

// Write takes whole lines. Given none, it puts back a file that has been removed.
func (f *logFile) Write(lines []byte) (int, error) {
	switch {
	case len(lines) == 0 && f.file.File() == nil:
		return 0, nil
	case len(lines) == 0:
		return 0, f.file.Restore()
	case f.file.Size()+int64(len(lines)) > f.limit:
		if err := f.file.Replace(f.copyNewest); err != nil {
			return 0, err
		}
	}
	return len(lines), f.file.Append(lines)
}

func (f *logFile) copyNewest(to io.Writer) error {
	skipped := max(0, f.file.Size()-f.limit/2)
	newest, err := io.ReadAll(io.NewSectionReader(f.file.Content(), skipped, f.limit/2))
	if err != nil {
		return err
	}
	if skipped > 0 {
		_, newest, _ = bytes.Cut(newest, []byte("\n"))
	}
	_, err = to.Write(newest)
	return err
}
