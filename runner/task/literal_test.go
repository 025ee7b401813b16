package task_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/dewar/dewar/runner/task"
)

// The text takes a scheduler's path: validated, sent as JSON, parsed and bound.
func TestLiteralSurvivesALaunch(t *testing.T) {
	pieces := []string{"{{", "{{", "}}", "}}", "{", "}", "&", "name", "thermos.task_id", "thermos.ports[http]", " mesos.", ".ID", "end", " ", "\n", "é"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := "x"
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		built := task.New("t", task.NewProcess("main", task.Literal(text)))
		if err := built.Validate(); err != nil || len(built.Ports()) > 0 {
			t.Fatalf("%q: %v, with the ports %q", text, err, built.Ports())
		}
		data, err := json.Marshal(built)
		if err != nil {
			t.Fatal(err)
		}
		parsed, _, err := task.Parse(data)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if bound, err := parsed.Bind(task.Bindings{}); err != nil || bound.Processes[0].Cmdline != text {
			t.Fatalf("%q became %+v (%v)", text, bound, err)
		}
	}
}
