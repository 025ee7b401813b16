package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dewar/dewar/proto/thermos"
)

// Apply folds one record into s. It refuses what Thermos's reader refuses, and
// then leaves s as it was.
func (s *State) Apply(record *thermos.RunnerCkpt) error {
	switch {
	case record.RunnerHeader != nil:
		return s.applyHeader(record.RunnerHeader)
	case record.TaskStatus != nil:
		return s.applyTask(record.TaskStatus)
	case record.ProcessStatus != nil:
		if err := s.applyProcess(record.ProcessStatus); err != nil {
			return fmt.Errorf("process %.64q: %w", record.ProcessStatus.GetProcess(), err)
		}
		return nil
	}
	return errors.New("an empty record")
}

func (s *State) applyHeader(h *thermos.RunnerHeader) error {
	if s.Header != nil {
		return errors.New("a second header")
	}
	s.Header = &Header{
		TaskID:        h.GetTaskID(),
		Launched:      fromMillis(h.GetLaunchTimeMs()),
		WorkDir:       h.GetSandbox(),
		LogDir:        h.GetLogDir(),
		Hostname:      h.GetHostname(),
		User:          h.GetUser(),
		Ports:         h.Ports,
		Job:           h.GetJob(),
		Labels:        h.Labels,
		Members:       membersOf(h),
		FormatVersion: int(h.GetFormatVersion()),
		MemBytes:      max(0, h.GetMemBytes()),
		DiskBytes:     max(0, h.GetDiskBytes()),
		GPUs:          max(0, int(h.GetGpus())),
	}
	if Layout(h.GetLayout()) == LayoutMesos {
		s.Header.Layout = LayoutMesos
		s.Header.ConsoleOnly = h.LogDir != nil && h.GetLogDir() == h.GetSandbox()
	}
	if cpus := h.GetCpus(); cpus > 0 && cpus <= math.MaxInt32 {
		s.Header.CPUs = cpus
	}
	return nil
}

func (s *State) applyTask(t *thermos.TaskStatus) error {
	state := TaskState(t.GetState())
	if t.State == nil || state < TaskActive || state > TaskFinalizing {
		return errors.New("a task status without a known state")
	}
	if t.RunEvent != nil || t.Health != nil {
		s.applyRunEvent(t.RunEvent)
		s.applyHealth(t.Health)
		return nil
	}
	outcome := TaskState(t.GetOutcome())
	if !outcome.Terminal() {
		outcome = TaskActive
	}
	s.Statuses = append(s.Statuses, Status{
		State:     state,
		Time:      fromMillis(t.GetTimestampMs()),
		Monotonic: time.Duration(t.GetMonotonicNs()),
		Outcome:   outcome,
		Cause:     t.GetCause(),
	})
	if t.Reason != nil {
		s.Reason, s.ExitCode = ParseReason(*t.Reason), nil
		if t.ExitCode != nil {
			s.ExitCode = new(int(*t.ExitCode))
		}
	}
	return nil
}

func (s *State) applyProcess(u *thermos.ProcessStatus) error {
	if u.Process == nil || u.Seq == nil || u.State == nil {
		return errors.New("a record without its name, sequence number or state")
	}
	p, next := s.byName[*u.Process], RunState(*u.State)
	switch {
	case next < RunWaiting || next > RunLost:
		return fmt.Errorf("unknown state %d", *u.State)
	case p == nil && next != RunWaiting:
		return fmt.Errorf("%v before WAITING", next)
	case p == nil:
		p = s.addProcess(*u.Process)
	case *u.Seq != p.Seq+1:
		return fmt.Errorf("sequence number %d after %d", *u.Seq, p.Seq)
	case !mayFollow(p.Last().State, next):
		return fmt.Errorf("%v after %v", next, p.Last().State)
	case !hasRequiredFields(u):
		return fmt.Errorf("%v without the fields that it needs", next)
	}

	p.Seq = *u.Seq
	if next == RunWaiting {
		s.addRun(p, u)
		return nil
	}
	run := p.Last()
	run.State = next
	switch next {
	case RunForked:
		run.PID, run.Started = int(*u.CoordinatorPid), fromSeconds(u.ForkTime)
	case RunRunning:
		run.PID, run.Started = int(*u.Pid), fromSeconds(u.StartTime)
		run.StartedMonotonic = time.Duration(u.GetMonotonicNs())
	default:
		run.end(u)
		if run.Failed() {
			p.Failures++
		}
	}
	return nil
}

func (s *State) addProcess(name string) *Process {
	if s.byName == nil {
		s.byName = map[string]*Process{}
	}
	p := &Process{Name: name}
	s.byName[name] = p
	s.Processes = append(s.Processes, p)
	return p
}

func (s *State) addRun(p *Process, u *thermos.ProcessStatus) {
	run := Run{State: RunWaiting}
	if u.Run != nil {
		run.Number, p.Failures = int(*u.Run), int(u.GetFailures())
		p.Restarts, p.WasReady = int(u.GetRestarts()), u.GetWasReady()
	} else if len(p.Runs) > 0 {
		run.Number = p.Last().Number + 1
	}
	if s.KeepRuns > 0 && len(p.Runs) >= s.KeepRuns {
		p.Runs = slices.Delete(p.Runs, 0, 1)
	}
	p.Runs = append(p.Runs, run)
}

func (r *Run) end(u *thermos.ProcessStatus) {
	r.Stopped = fromSeconds(u.StopTime)
	r.StoppedMonotonic = time.Duration(u.GetMonotonicNs())
	r.OutOfMemory = u.GetOutOfMemory()
	r.StartError, r.Stop = u.GetStartError(), stopOf(u)
	if u.ReturnCode != nil {
		r.ReturnCode = new(int(*u.ReturnCode))
	}
}

func mayFollow(last, next RunState) bool {
	switch next {
	case RunWaiting:
		return last.Terminal()
	case RunForked:
		return last == RunWaiting
	case RunRunning:
		return last == RunForked
	case RunSuccess:
		return last == RunRunning
	case RunFailed:
		return last == RunWaiting || last == RunRunning
	case RunKilled, RunLost:
		return last == RunForked || last == RunRunning
	}
	return false
}

// hasRequiredFields reports whether a record has the fields that its state requires.
func hasRequiredFields(u *thermos.ProcessStatus) bool {
	switch RunState(*u.State) {
	case RunForked:
		return u.CoordinatorPid != nil && u.ForkTime != nil
	case RunRunning:
		return u.Pid != nil && u.StartTime != nil
	case RunSuccess, RunKilled:
		return u.ReturnCode != nil && u.StopTime != nil
	}
	return true
}

const year9999 = 253370764800 // in Unix seconds

// fromMillis converts Unix milliseconds. What is no plausible time is zero.
func fromMillis(millis int64) time.Time {
	if millis <= 0 || millis/1000 >= year9999 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// fromSeconds converts Unix seconds. What is absent or no plausible time is zero.
func fromSeconds(seconds *float64) time.Time {
	if seconds == nil || !(*seconds > 0 && *seconds < year9999) {
		return time.Time{}
	}
	return time.UnixMicro(int64(math.Round(*seconds * 1e6)))
}
