package child

import "os"

// OutputPipe is os.Pipe for a child's stdout or stderr. The child can open it
// again as /dev/stdout or /dev/stderr, whichever user it is or becomes. Others
// gain nothing: the only way to the pipe is through a process that holds it.
func OutputPipe() (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err == nil {
		_ = w.Chmod(0o666) // where a pipe has no mode, none is checked
	}
	return r, w, err
}
