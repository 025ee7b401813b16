package logs

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dewar/dewar/internal/async"
)

// consoleTimeout is how long a write to the console may take.
const consoleTimeout = 2 * time.Second

// newConsole takes the runner's stdout or stderr, which under a container logger
// is a pipe. The runner's loop waits for pumps, so they must not wait on it for
// ever. The descriptor is shared with other processes, and has to stay blocking.
func newConsole(file *os.File) io.Writer {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file
	}
	return &async.TimeoutWriter{To: file, Timeout: consoleTimeout}
}

// copyToConsole copies a chunk to the console.
func (p *Pump) copyToConsole(chunk []byte) {
	to := p.store.stdout
	if p.spec.Stderr {
		to = p.store.stderr
	}
	if _, err := to.Write(chunk); err != nil && !p.warnedOfConsole {
		p.warnedOfConsole = true
		p.warn(fmt.Errorf("process %q: the console is missing some of its output: %w", p.spec.Process, err))
	}
}
