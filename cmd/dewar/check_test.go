package main

import (
	"errors"
	"strings"
	"testing"
)

func TestCheckExitCodes(t *testing.T) {
	for _, c := range []struct {
		task string
		code int
		want string
	}{
		{"odd_names", 0, "with space"},
		{"odd_names", 0, "run again, up to 100 runs"},
		{"invalid_unbound_port", 0, "Ports: http"},
		{"invalid_cycle", exitUsage, "has a cycle"},
		{"odd_unknown_fields", exitUsage, `unknown field "colour"`},
		{"odd_duplicate_names", exitUsage, "duplicate name"},
		{"odd_constraint_all_unknown", exitUsage, "still run it"},
	} {
		var out strings.Builder
		cmd := newCheck()
		cmd.SetArgs([]string{"../../runner/task/testdata/" + c.task + ".json"})
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		code := 0
		if exit, failed := errors.AsType[*exitError](cmd.Execute()); failed {
			code = exit.code
		}
		if code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: got exit code %d and\n%s\nwant %d and %q", c.task, code, &out, c.code, c.want)
		}
	}
}
