package main

import (
	"runtime/debug"
	"testing"
)

func TestDescribeBuild(t *testing.T) {
	const pseudo = "v0.0.0-20260102030405-0123456789ab"
	clone := func(modified string) debug.BuildInfo {
		return debug.BuildInfo{Main: debug.Module{Version: pseudo}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"},
			{Key: "vcs.modified", Value: modified},
		}}
	}
	for _, c := range []struct {
		how, release, commit string
		info                 debug.BuildInfo
		want                 string
	}{
		{"make dist", "1.2.3", "fedcba987654", debug.BuildInfo{}, "1.2.3, commit fedcba987654"},
		{"make build", "", "fedcba987654-dirty", clone("true"), "devel, commit fedcba987654-dirty"},
		{"go install in a clone", "", "", clone("false"), "devel, commit 0123456789ab"},
		{"go install with changes", "", "", clone("true"), "devel, commit 0123456789ab-dirty"},
		{"go install of a module", "", "", debug.BuildInfo{Main: debug.Module{Version: pseudo}}, pseudo},
		{"go build without git", "", "", debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}, "devel, commit unknown"},
	} {
		if got := describeBuild(c.release, c.commit, &c.info); got != c.want {
			t.Errorf("%s: %q, want %q", c.how, got, c.want)
		}
	}
}
