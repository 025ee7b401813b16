package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/child"
	"github.com/dewar/dewar/internal/sys/loopback"
	"github.com/dewar/dewar/internal/text/ansi"
	"github.com/dewar/dewar/runner/internal/wire"
	"github.com/dewar/dewar/runner/task"
)

// requestTimeout gives up on a connection that a starting server has accepted and
// forgotten. A command has all of the check's time.
const requestTimeout = 10 * time.Second

// beginProbe runs a readiness check until it passes or is ended. It tells the present
// runner process of the pass, and of each new kind of failure.
func (s *supervisor) beginProbe(probe wire.Probe) {
	ctx, cancel := context.WithCancel(context.Background())
	s.endProbe(probe.Process)
	s.probes[probe.Process] = cancel
	ready, runner := s.cfg.Task.Processes[probe.Process].Ready, s.process
	s.probing.Go(func() {
		for {
			err := s.attempt(ctx, probe.Process, &ready.Probe)
			if ctx.Err() != nil {
				return
			}
			if err == nil {
				runner.send(wire.Order{Probed: &wire.Probe{Process: probe.Process, Run: probe.Run}})
				return
			}
			if failure := fmt.Sprintf("%.500v", err); failure != probe.Failure {
				probe.Failure = failure
				runner.send(wire.Order{Probed: new(probe)})
			}
			select {
			case <-time.After(ready.Interval):
			case <-ctx.Done():
				return
			}
		}
	})
}

func (s *supervisor) endProbe(process int) {
	if cancel := s.probes[process]; cancel != nil {
		cancel()
		delete(s.probes, process)
	}
}

// endProbes ends them all. A successor begins again those that it needs.
func (s *supervisor) endProbes() {
	for process := range s.probes {
		s.endProbe(process)
	}
}

func (s *supervisor) attempt(ctx context.Context, process int, probe *task.Probe) error {
	if probe.Command != "" {
		return s.runCommand(ctx, process, probe.Command)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if probe.TCP != nil {
		return loopback.CheckTCP(ctx, net.JoinHostPort("127.0.0.1", strconv.Itoa(probe.PortNumber())))
	}
	url, err := loopback.NewURL("http", "127.0.0.1", probe.PortNumber(), probe.HTTP.Path)
	if err != nil {
		return err
	}
	return loopback.CheckHTTP(ctx, url)
}

// runCommand runs a check's command with its process's user, environment and directory.
func (s *supervisor) runCommand(ctx context.Context, process int, command string) error {
	work := s.work
	if s.cfg.Layout != checkpoint.LayoutMesos {
		// The task may have replaced it.
		if current, err := s.sandbox.Sub(checkpoint.WorkDir); err == nil {
			defer current.Close()
			work = current
		}
	}
	_, err := s.reaper.Output(ctx, child.Command{
		Argv: []string{"/bin/bash", "-c", command}, Env: s.spec.Environ(process, work), Dir: s.spec.StartDir(process),
		Root: s.cfg.Root, Enter: s.cfg.Enter, User: s.cfg.User,
	})
	if exit, ok := errors.AsType[*child.ExitError](err); ok && exit.Output != "" {
		return fmt.Errorf("its command %v, with output %q", exit.Code, ansi.LastLines(exit.Output))
	} else if ok {
		return fmt.Errorf("its command %v", exit.Code)
	}
	return err
}
