package runner

import (
	"encoding/json"
	"os"

	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/runner/internal/journal"
)

// RecordUnstarted leaves the records of a task that has ended before any process of it ran, in
// place of any that a failed Start has left. It uses only what cfg says is recorded, and
// needs no working directory.
func RecordUnstarted(cfg Config, outcome Outcome) error {
	sandbox, err := dirfd.Open(cfg.Sandbox)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	place := cfg.place(sandbox)
	file, err := place.Create()
	if err != nil {
		return err
	}
	defer file.Close()
	err = cfg.beginRecords(place, file, os.Getpid())
	if err != nil {
		return err
	}
	j, err := journal.Open(place, file, 0)
	if err != nil {
		return err
	}
	return j.Finish(journal.Outcome(outcome))
}

func (c *Config) place(sandbox *dirfd.Dir) journal.Place {
	return journal.Place{Sandbox: sandbox.WithOwner(c.Owner), Home: c.Layout.Home(), TaskID: c.TaskID}
}

// beginRecords writes the head of a new checkpoint, and files the task as active.
func (c *Config) beginRecords(place journal.Place, checkpoint *os.File, runnerPID int) error {
	err := journal.Begin(checkpoint, c.header(), runnerPID)
	if err != nil {
		return err
	}
	return c.storeTask(place)
}

func (c *Config) storeTask(place journal.Place) error {
	return place.StoreTask(func() ([]byte, error) { return json.Marshal(c.Task) })
}
