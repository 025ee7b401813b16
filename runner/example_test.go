package runner_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/runner"
	"github.com/dewar/dewar/runner/task"
)

// A program that starts a Runner begins its main as this does.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == runner.Arg {
		if err := runner.Serve(); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

func Example() {
	sandbox, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(sandbox)
	if err := os.Mkdir(filepath.Join(sandbox, checkpoint.WorkDir), 0o700); err != nil {
		log.Fatal(err)
	}

	r, err := runner.Start(runner.Config{
		Task:    task.New("example", task.NewProcess("build", "echo no input >&2; exit 3")),
		TaskID:  "example-1",
		Sandbox: sandbox,
	})
	if err != nil {
		log.Fatal(err)
	}
	for event := range r.Events() {
		if event.Stage == runner.Ended {
			r.Finish(event.Outcome)
			fmt.Println(event.Outcome.State)
			fmt.Println(event.Outcome.Cause)
		}
	}
	// Output:
	// FAILED
	// Task failed. Process "build" exited with code 3. The stderr of "build" ends:
	// no input
}
