//go:build mesos && linux

package mesos

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const inPlace = "in-place"

// BenchmarkLaunchOnAnAgent times "true", from ACCEPT to the terminal update. The two executors take turns.
func BenchmarkLaunchOnAnAgent(b *testing.B) {
	const rounds = 15
	agents := ownPair(b, isolation)
	for name, c := range map[string]comparison{"host": {line: "true"}, "image": {line: "true", image: bareImage}} {
		b.Run(name, func(b *testing.B) {
			schedulers := []*scheduler{newScheduler(b, agents.stock), newScheduler(b, agents.dewar)}
			var millis [2][]float64
			for i := range 2 * rounds {
				s := schedulers[i%2]
				k := s.launch(c.plan(s))
				accepted := time.Now()
				last := k.ends(finished, exited(0))
				millis[i%2] = append(millis[i%2], last.GetTimestamp()*1e3-float64(accepted.UnixMicro())/1e3)
				k.awaitContainerEnd()
			}
			stock, dewar := slices.Sorted(slices.Values(millis[0]))[rounds/2], slices.Sorted(slices.Values(millis[1]))[rounds/2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(stock, "mesos-ms")
			b.ReportMetric(dewar, "dewar-ms")
			b.ReportMetric(dewar/stock, "x-baseline")
		})
	}
}

// footprint is the mean of what an idle task's executor takes, with its runner.
type footprint struct{ sandboxKB, pssMiB, anonMiB, corePercent float64 }

// BenchmarkTenTasksOnAnAgent compares Dewar in its place, and the two ways in which Aurora can start
// Dewar, with Mesos's own command executor, which runs first and is the baseline.
func BenchmarkTenTasksOnAnAgent(b *testing.B) {
	const sleep = "exec sleep 86400"
	payload := fmt.Appendf(nil, `{"name": "idle", "processes": [{"name": "a", "cmdline": %[1]q}, {"name": "b", "cmdline": %[1]q}, {"name": "c", "cmdline": %[1]q}]}`, sleep)
	var baseline footprint
	for _, way := range []struct {
		name string
		plan func(s *scheduler, id string) plan
	}{
		{"mesos-executor", func(s *scheduler, _ string) plan { return s.stockCommand(sleep) }},
		{inPlace, func(s *scheduler, _ string) plan { return s.stockCommand(sleep) }},
		{"thermos_executor", func(s *scheduler, id string) plan { return s.aurora(id, payload, "") }},
		{"thermos_launcher", func(s *scheduler, id string) plan { return s.auroraLauncher(id, payload) }},
	} {
		b.Run(way.name, func(b *testing.B) {
			agents := ownPair(b, isolation)
			a := agents.stock
			if way.name == inPlace {
				a = agents.dewar
			}
			f := idleFootprint(b, a, 10, way.plan)
			if way.name == "mesos-executor" {
				baseline = f
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(f.sandboxKB, "sandbox-KB")
			b.ReportMetric(f.pssMiB, "Pss-MiB")
			b.ReportMetric(f.anonMiB, "anon-MiB")
			b.ReportMetric(f.corePercent, "%core")
			if baseline.pssMiB > 0 {
				b.ReportMetric(f.pssMiB/baseline.pssMiB, "x-baseline-Pss")
			}
		})
	}
}

func idleFootprint(b *testing.B, a *agent, count int, planOf func(*scheduler, string) plan) (f footprint) {
	// Long enough for one of the collections that Go forces on an idle program.
	const settle, watch = 10 * time.Second, 2 * time.Minute
	s, n := newScheduler(b, a), float64(count)
	var tasks []*task
	for i := range count {
		k := s.launch(planOf(s, fmt.Sprint("idle-", i)))
		k.awaitStates("STARTING RUNNING")
		tasks = append(tasks, k)
	}
	time.Sleep(settle)
	executors := executorProcesses(b)
	if len(executors) != count && len(executors) != 2*count {
		b.Fatalf("%d tasks have %d processes of executors", count, len(executors))
	}
	before := runningTime(b, executors)
	time.Sleep(watch)
	f.corePercent = 100 * float64(runningTime(b, executors)-before) / float64(watch) / n
	for _, process := range executors {
		memory, err := process.ProcSMapsRollup()
		testenv.Must(b, err)
		f.pssMiB += float64(memory.Pss) / megabyte / n
		f.anonMiB += float64(memory.Anonymous) / megabyte / n
	}
	for _, k := range tasks {
		output, err := exec.Command("du", "-s", "--block-size=1", k.Path+"/").Output()
		testenv.Must(b, err)
		var bytes float64
		_, err = fmt.Sscan(string(output), &bytes)
		testenv.Must(b, err)
		f.sandboxKB += bytes / 1000 / n
	}
	s.teardown()
	testenv.Until(b, "the executors to exit", func() bool { return len(executorProcesses(b)) == 0 })
	return f
}

// executorProcesses relies on the suite's PID namespace holding no others.
func executorProcesses(b *testing.B) procfs.Procs {
	all, err := procfs.AllProcs()
	testenv.Must(b, err)
	return slices.DeleteFunc(all, func(process procfs.Proc) bool {
		program, _ := process.Executable() // empty for one that has gone
		name := strings.TrimPrefix(filepath.Base(program), "lt-")
		return name != "dewar" && name != "thermos_executor" && name != "mesos-executor"
	})
}

func runningTime(b *testing.B, processes procfs.Procs) (sum time.Duration) {
	for _, process := range processes {
		threads, err := procfs.AllThreads(process.PID)
		testenv.Must(b, err)
		for _, thread := range threads {
			stat, err := thread.Schedstat()
			testenv.Must(b, err)
			sum += time.Duration(stat.RunningNanoseconds)
		}
	}
	return sum
}
