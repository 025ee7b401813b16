package task_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

// chain returns a task of n processes, in one long order if ordered is set.
func chain(t testing.TB, n int, ordered bool) []byte {
	built := task.New("chain")
	var order []string
	for i := range n {
		order = append(order, fmt.Sprint("p", i))
		built.Processes = append(built.Processes, task.NewProcess(order[i], "echo {{name}} {{thermos.task_id}}"))
	}
	if ordered {
		built.Constraints = []task.Constraint{{Order: order}}
	}
	data, err := json.Marshal(built)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// lines formats line for each i below n, with i and i+1 as its arguments.
func lines(n int, line string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, line+"\n", i, i+1)
	}
	return out.String()
}

func TestLimits(t *testing.T) {
	repeat := strings.Repeat
	for _, c := range []struct{ name, text, want string }{
		{"size", repeat(" ", 16<<20+1), "limit of 16 MiB"},
		{"YAML size", repeat("# a\n", 1<<20+1), "limit of 4 MiB for YAML"},
		{"YAML values", "a: [" + repeat("a,", 1<<20) + "]", "limit of 250000 for YAML"},
		{"JSON list", "[" + repeat("0,", 8<<20-2) + "0]", "limit of 262144"},
		{"JSON values", "[" + repeat("["+repeat("0,", 1000)+"0],", 8000) + "0]", "limit of 1048576"},
		{"processes", `{"processes":[` + repeat("{},", 32768) + "{}]}", "limit of 32768"},
		{"ordered names", one("") + "x-o: &o {order: [" + repeat("z,", 1000) + "z]}\nconstraints: [" + repeat("*o,", 140) + "]", "limit of 131072"},
		{"JSON nesting", repeat("[", 100) + repeat("]", 100), "limit of 64 levels"},
		{"deep JSON nesting", repeat("[", 1<<20), "limit of 64 levels"},
		{"YAML nesting", "a: " + repeat("[", 100_000), "limit of 64 levels"},
		{"YAML alias of itself", "a: &a [*a]", "limit of 64 levels"},
		{"YAML aliases", "a0: &a0 x\n" + lines(25, "a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d, *a%[1]d]"), "more values than the limit"},
		{"YAML aliases of text", "a: &a " + repeat("x", 1<<20) + "\nb: [" + repeat("*a,", 20) + "]", "aliases expand past"},
		{"template expansion", "processes:\n- {name: a, cmdline: x}\n" +
			lines(60, `- {name: p%[2]d, cmdline: "{{processes[%[1]d].cmdline}}{{processes[%[1]d].cmdline}}"}`), "templates expand past"},
		{"template chain", "processes:\n" + lines(200, `- {name: p%[1]d, cmdline: "{{processes[%[2]d].cmdline}}"}`), "limit of 100"},
		{"name", "processes: [{cmdline: a, name: " + repeat("n", 256) + "}]", "processes[0].name: 256 bytes are over the limit of 255"},
		{"cmdline", "processes: [{name: a, cmdline: " + repeat("c", 128<<10) + "}]", "limit of 131071"},
		{"braces", `{"processes":[{"name":"a","cmdline":"` + repeat("{", 15<<20) + `"}]}`, "limit of 131072"},
		{"YAML's rare line ends", repeat("-\u0085", 1<<20), "limit of 250000 for YAML"},
		{"backups", one("logger: {mode: rotate, rotate: {backups: 10001}}"), "limit of 10000"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var before, after runtime.MemStats
			data := []byte(c.text)
			runtime.ReadMemStats(&before)
			_, _, err := task.Parse(data)
			runtime.ReadMemStats(&after)
			testenv.WantError(t, err, c.want)
			allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
			t.Logf("allocated %d MiB", allocated)
			if allocated > 160 {
				t.Errorf("allocated %d MiB", allocated)
			}
		})
	}
}

func TestAtTheLimits(t *testing.T) {
	parse(t, "processes: [{name: "+strings.Repeat("n", 255)+", cmdline: "+strings.Repeat("c", 128<<10-1)+"}]")
	if got := parse(t, string(chain(t, 32768, true))); len(got.Processes) != 32768 {
		t.Errorf("got %d processes", len(got.Processes))
	}
	_, warnings, err := task.Parse([]byte(one("") + lines(1000, "u%d: %d")))
	if err != nil || len(warnings) != 101 {
		t.Errorf("got %d warnings and %v, want 100 and a note of the rest", len(warnings), err)
	}
}

// BenchmarkLaunch reads and binds a task as the executor does. The baseline is
// encoding/json reading the same bytes into a map; a steady ns/process is linear cost.
func BenchmarkLaunch(b *testing.B) {
	for _, ordered := range []bool{false, true} {
		for _, n := range []int{100, 1000, 10000} {
			b.Run(fmt.Sprintf("processes=%d/ordered=%t", n, ordered), func(b *testing.B) {
				data := chain(b, n, ordered)
				var ours, baseline time.Duration
				for b.Loop() {
					start := time.Now()
					if _, err := parse(b, string(data)).Bind(task.Bindings{TaskID: "id"}); err != nil {
						b.Fatal(err)
					}
					ours += time.Since(start)

					start = time.Now()
					if err := json.Unmarshal(data, new(map[string]any)); err != nil {
						b.Fatal(err)
					}
					baseline += time.Since(start)
				}
				b.ReportMetric(float64(ours)/float64(b.N*n), "ns/process")
				b.ReportMetric(float64(ours)/float64(baseline), "x-json")
			})
		}
	}
}
