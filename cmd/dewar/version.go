package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// The linker sets these: make the commit, and "make dist" the release too.
var commit, release string

// version is what --version prints after the program's name.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return fmt.Sprintf("%s, %s %s/%s", describeBuild(release, commit, info), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// describeBuild names the release and the commit. Where the linker was told
// neither, as by "go install", they are what the go command recorded.
func describeBuild(release, commit string, info *debug.BuildInfo) string {
	var revision, dirty string
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = fmt.Sprintf("%.12s", setting.Value)
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "-dirty"
		}
	}
	if revision != "" {
		commit = cmp.Or(commit, revision+dirty)
	} else if module := info.Main.Version; commit == "" && module != "" && module != "(devel)" {
		// Built from a module, whose version is a tag or ends in the commit.
		return module
	}
	return cmp.Or(release, "devel") + ", commit " + cmp.Or(commit, "unknown")
}
