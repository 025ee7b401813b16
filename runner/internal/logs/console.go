package logs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// consolePatience is how long a console may take over one chunk.
const consolePatience = 2 * time.Second

var errStalled = errors.New("it is not being read")

// console is the runner's stdout or stderr, which under a container logger is a
// pipe. The runner's loop waits for pumps, so they must not wait on it for ever.
// The descriptor is shared with other processes, and has to stay blocking.
type console struct {
	mu      sync.Mutex
	stalled chan error // the result of a write that outlasted consolePatience
}

// write drops data for as long as an earlier write is stalled.
func (c *console) write(file *os.File, data []byte) error {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		_, err := file.Write(data)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled != nil && len(c.stalled) == 0 {
		return errStalled
	}
	c.stalled = nil
	result := make(chan error, 1)
	go func(data []byte) {
		_, err := file.Write(data)
		result <- err
	}(bytes.Clone(data))
	select {
	case err := <-result:
		return err
	case <-time.After(consolePatience):
		c.stalled = result
		return errStalled
	}
}

// echo copies a chunk to the console.
func (p *Pump) echo(chunk []byte) {
	to := &p.store.stdout
	if p.stream.Stderr {
		to = &p.store.stderr
	}
	if err := to.write(p.stream.console(), chunk); err != nil && !p.warnedOfConsole {
		p.warnedOfConsole = true
		p.warn(fmt.Errorf("process %q: the console is missing some of its output: %w", p.stream.Process, err))
	}
}
