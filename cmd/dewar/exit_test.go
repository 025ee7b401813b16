package main

import (
	"errors"
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	for _, c := range []struct {
		err  error
		code int
		want string
	}{
		{nil, 0, ""},
		{&exitError{code: exitFailed}, exitFailed, ""},
		{errors.New("open \x1b[2J\xff"), exitFailed, `dewar: open \x1b[2J\xff` + "\n"},
		{badUsage(errors.New("Did you mean this?\n\trun")), exitUsage, "dewar: Did you mean this?\n\trun\n"},
	} {
		var stderr strings.Builder
		if code := report(&stderr, c.err); code != c.code || stderr.String() != c.want {
			t.Errorf("%q gives %d and %q, want %d and %q", c.err, code, &stderr, c.code, c.want)
		}
	}
}

func TestHelpForAnUnknownCommandIsBadUsage(t *testing.T) {
	if code := execute([]string{"dewar", "help", "nothing"}); code != exitUsage {
		t.Errorf("exit code %d, want %d", code, exitUsage)
	}
}
