package index

import "cmp"

// Job returns what the task's runs have in common. Where no job is recorded, it is the task's name.
func (t *Task) Job() string { return cmp.Or(t.Header.Job, t.Name) }
