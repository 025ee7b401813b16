package harness

import (
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// StartOnTerminal is StartCommand on a new pseudo-terminal of that width. All
// that appears there is the process's Stdout; keyboard is for typing.
func (m *Machine) StartOnTerminal(cmd *exec.Cmd, columns int) (p *Process, keyboard io.Writer) {
	m.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Lacks(m.t, "needs a pseudo-terminal: %v", err)
	}
	m.t.Cleanup(func() { master.Close() })
	fd := int(master.Fd())
	m.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	m.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: uint16(columns)}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	m.must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	m.must(err)
	defer terminal.Close()

	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = terminal, terminal, terminal, true
	return m.start(cmd, master), master
}
