package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	api "github.com/mesos/mesos-go/api/v1/lib/master"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/mesos/transport"
	"github.com/dewar/dewar/internal/testutil/clustertest"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

const tasksPerAgent = 50

// A simulation is a cluster of running tasks of Dewar's. It shares the machine with the viewer.
type simulation struct {
	*clustertest.Cluster
	agents []*clustertest.Agent
}

func simulate(b *testing.B, agents int) simulation {
	s := simulation{Cluster: clustertest.Start(b, clustertest.Config{})}
	records := clustertest.Start(b, clustertest.Config{}).AddAgent(clustertest.AgentConfig{}).LaunchDewar("original", 0.5, 64<<20).Sandbox
	for i := range agents {
		s.agents = append(s.agents, s.AddAgent(clustertest.AgentConfig{}))
		for j := range tasksPerAgent {
			job := fmt.Sprint("www-data-prod-service", (i*tasksPerAgent+j)%500)
			id := fmt.Sprint(job, "-", i, "-", uuid.New())
			s.agents[i].Launch(clustertest.Task{
				ID: id, Name: job, Executor: "thermos-" + id, Labels: map[string]string{"team": job, "tier": "preferred"},
				Sandbox: records, Copy: true, Cores: float64(j) / 100, RSSBytes: 64 << 20,
			})
		}
	}
	return s
}

// download is the baseline: it fetches the master's tasks and each agent's statistics,
// 64 at a time, and decodes nothing.
func (s simulation) download(b *testing.B) time.Duration {
	client, began := transport.NewClient("http", "", ""), time.Now()
	defer client.Transport.CloseIdleConnections()
	fetch := func(r transport.Request) {
		err := client.Stream(context.Background(), r, func(body io.Reader) error {
			_, err := io.Copy(io.Discard, body)
			return err
		})
		if err != nil {
			b.Error(err)
		}
	}
	fetch(transport.Request{Address: s.Address(0), Path: "/api/v1", Call: &api.Call{Type: api.Call_GET_TASKS}})
	var fetchers sync.WaitGroup
	for first := range 64 {
		fetchers.Go(func() {
			for i := first; i < len(s.agents); i += 64 {
				fetch(transport.Request{Address: s.agents[i].Address, Path: "/monitor/statistics"})
			}
		})
	}
	fetchers.Wait()
	return time.Since(began)
}

func (s simulation) takeRequests() (requests int) {
	for _, a := range s.agents {
		requests += a.TakeTraffic().Requests
	}
	return requests
}

// watchPeak returns a function that waits for the process to end, and gives its highest
// resident memory. The kernel's figure for a child that has exited includes its parent's.
func watchPeak(p *harness.Process) (megabytes func() float64) {
	result := make(chan float64, 1)
	go func() {
		for kB := 0.0; ; {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID)) // it may have ended
			if _, peak, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(peak, &kB)
			}
			select {
			case <-p.Done():
				result <- kB * 1024 / 1e6
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() float64 { return <-result }
}

// The ratio staying the same from size to size is what shows a linear cost.
func BenchmarkTopOfACluster(b *testing.B) {
	const watched = 30 * time.Second
	escapes := regexp.MustCompile("\x1b\\[[0-9;]*m")
	for _, agents := range []int{250, 500, 1000} {
		b.Run(fmt.Sprint(agents), func(b *testing.B) {
			s, m := simulate(b, agents), harness.New(b)
			s.download(b) // which has the master encode its answer
			baseline := median([]time.Duration{s.download(b), s.download(b), s.download(b)})

			cmd, began := m.Command("top", "--master", s.Address(0)), time.Now()
			cmd.Env = append(cmd.Env, "TERM=xterm")
			top, keyboard := m.StartOnTerminal(cmd, 160)
			peak := watchPeak(top)
			await := func(totals string) time.Duration {
				line := regexp.MustCompile(fmt.Sprintf("%d active on %d agents", agents*tasksPerAgent, agents) + totals)
				testenv.Until(b, line.String(), func() bool { return line.MatchString(escapes.ReplaceAllString(top.Stdout(), "")) })
				return time.Since(began)
			}
			// A total without a ">" has a figure of every task.
			first, complete := await(""), await(` +cpu \d\S* +memory \d`)
			s.takeRequests()
			time.Sleep(watched)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(first.Seconds(), "first-screen-s")
			b.ReportMetric(complete.Seconds(), "all-figures-s")
			b.ReportMetric(baseline.Seconds(), "baseline-s")
			b.ReportMetric(float64(first)/float64(baseline), "x-baseline")
			b.ReportMetric(float64(s.takeRequests())/watched.Seconds(), "requests/s")
			_, err := io.WriteString(keyboard, "q")
			testenv.Must(b, err)
			top.Wait().Expect(0)
			b.ReportMetric(peak(), "peak-MB")
			b.ReportMetric((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/time.Since(began).Seconds(), "cores")
		})
	}
}

// Unlike top, status reads every task's records.
func BenchmarkStatusOfACluster(b *testing.B) {
	for _, agents := range []int{100, 1000} {
		b.Run(fmt.Sprint(agents), func(b *testing.B) {
			s, m := simulate(b, agents), harness.New(b)
			s.download(b)
			baseline := s.download(b)
			status, began := m.Start("status", "--master", s.Address(0)), time.Now()
			peak := watchPeak(status)()
			r, took := status.Wait().Expect(0), time.Since(began)
			if rows := strings.Count(r.Stdout, " 0.50/2.00 "); rows != agents*tasksPerAgent || r.Stderr != "" {
				b.Fatalf("%d rows have the figure in their records: %s", rows, r.Stderr)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(float64(took)/float64(baseline), "x-baseline")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
