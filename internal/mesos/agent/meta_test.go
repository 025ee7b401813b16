package agent

import (
	"os"
	"path/filepath"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestMetaHoldsTheTaskAndEveryUpdate(t *testing.T) {
	for name, test := range map[string]struct{ checkpoint, record bool }{"checkpoint": {true, false}, "record": {false, true}, "neither": {}} {
		t.Run(name, func(t *testing.T) {
			c := launch(t, start(t, Config{}), idle, func(l *Launch) {
				l.Framework.Checkpoint, l.Record, l.Tasks[0].Name = &test.checkpoint, test.record, "job"
			})
			subscribe(t, c)
			post(t, c, update("t", mesos.TASK_RUNNING), 202)
			testenv.Must(t, c.Destroy())
			testenv.Must(t, c.Wait().RecordErr)
			meta, _ := protocol.MetaDir(c.Sandbox)
			if _, err := os.Stat(filepath.Join(meta, sentinelFile)); (err == nil) != (name != "neither") {
				t.Fatalf("the sentinel: %v", err)
			} else if err != nil {
				return
			}
			dir := protocol.TaskMetaDir(meta, "t")
			if task, err := protocol.DecodeTask([]byte(testenv.Read(t, dir, protocol.TaskInfoFile))); err != nil || task.Name != "job" {
				t.Errorf("the task is %v (%v)", task, err)
			}
			got, err := protocol.DecodeUpdates([]byte(testenv.Read(t, dir, protocol.TaskUpdatesFile)))
			if err != nil || len(got) != 2 || got[0].GetState() != mesos.TASK_RUNNING || !got[1].Equal(&c.Statuses()[1]) {
				t.Errorf("the updates are %v (%v), want %v", got, err, c.Statuses())
			}
		})
	}
}

func TestMetaThatCannotBeWrittenStopsNoTask(t *testing.T) {
	a := start(t, Config{})
	testenv.Must(t, os.WriteFile(filepath.Join(a.cfg.WorkDir, "meta"), nil, 0o644))
	c := launch(t, a, "echo ran")
	if got := output(t, c); got != "ran\n" {
		t.Errorf("the executor printed %q", got)
	}
	testenv.WantError(t, c.Wait().RecordErr, "not a directory")
}
