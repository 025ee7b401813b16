package runner

import (
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/dewar/dewar/internal/async"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/runner/internal/logs"
	"github.com/dewar/dewar/runner/internal/wire"
)

// process is one runner process, and the connection to it.
type process struct {
	*child.Process
	conn *wire.Conn[wire.Order, wire.Notice]
	// notices is closed when the process has died and all it sent has been read.
	notices chan notice
	// outbox keeps the supervisor from waiting on a process that is stopped.
	outbox *async.Queue[order]
	writer sync.WaitGroup
	quit   chan struct{}
	ready  bool // see wire.Notice
}

type (
	notice = wire.Message[wire.Notice]
	order  = wire.Message[wire.Order]
)

// spawn starts a runner process with the given files as its descriptors.
// The relay may be nil.
func spawn(reaper *child.Reaper, enter func(func()), given []*os.File, relay *logs.Relay) (*process, error) {
	self, err := child.Self()
	if err != nil {
		return nil, err
	}
	local, remote, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer remote.Close()
	p := &process{notices: make(chan notice, 16), outbox: async.NewQueue[order](), quit: make(chan struct{})}
	if p.conn, err = wire.New[wire.Order, wire.Notice](local); err != nil {
		return nil, err
	}
	files := append([]*os.File{nil, os.Stdout, os.Stderr, remote}, given...)
	if relay != nil {
		inherited := relay.Files()
		files[1], files[2] = relay.Stdout, relay.Stderr
		files = append(files, inherited[:]...)
	}
	p.Process, err = reaper.Start(child.Command{
		Path:  self,
		Argv:  []string{"dewar", Arg},
		Env:   processEnv(),
		Files: files,
		Enter: enter,
		// A run that it is forking is in its group until it calls setsid.
		SpareGroup: true,
	})
	if err != nil {
		p.conn.Close()
		return nil, err
	}
	go p.conn.Receive(p.notices)
	p.writer.Go(p.write)
	return p, nil
}

// processEnv is the runner process's own environment. The task's is in its spec.
func processEnv() []string {
	// The runner's work is one loop, and each further processor would cost it
	// memory. By default Go would also let 4 MB of garbage build up.
	env := []string{"GOMAXPROCS=1", "GOGC=50"}
	for _, setting := range os.Environ() {
		switch name, _, _ := strings.Cut(setting, "="); name {
		case "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR", "DEWAR_CRASH_AT":
			env = append(env, setting)
		}
	}
	return env
}

func (p *process) write() {
	for {
		o, ok := p.outbox.Next(p.quit)
		if !ok || p.conn.Send(o.Body, o.File) != nil {
			return // it has died, and notices is closed
		}
	}
}

func (p *process) send(o wire.Order) { p.outbox.Add(order{Body: o}) }

// starved reports whether the Go runtime ended the process before it had its
// threads. The runtime exits with 2, or under cgo may abort.
func (p *process) starved(death child.Code) bool {
	return !p.ready && (death == 2 || death == -child.Code(syscall.SIGABRT))
}

// killAndWait makes sure that the process is dead, and returns how it died. From then
// on its children are the caller's.
func (p *process) killAndWait() child.Code {
	p.Kill()
	close(p.quit)
	p.conn.Close()
	p.writer.Wait()
	for n := range p.notices {
		n.File.Close()
	}
	return p.Wait()
}
