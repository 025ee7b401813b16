package logs

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dewar/dewar/internal/async"
)

// consolePatience is how long a console may take over one chunk.
const consolePatience = 2 * time.Second

// newConsole takes the runner's stdout or stderr, which under a container logger
// is a pipe. The runner's loop waits for pumps, so they must not wait on it for
// ever. The descriptor is shared with other processes, and has to stay blocking.
func newConsole(file *os.File) io.Writer {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file
	}
	return &async.TimeoutWriter{To: file, Timeout: consolePatience}
}

// echo copies a chunk to the console.
func (p *Pump) echo(chunk []byte) {
	to := p.store.stdout
	if p.stream.Stderr {
		to = p.store.stderr
	}
	if _, err := to.Write(chunk); err != nil && !p.warnedOfConsole {
		p.warnedOfConsole = true
		p.warn(fmt.Errorf("process %q: the console is missing some of its output: %w", p.stream.Process, err))
	}
}
