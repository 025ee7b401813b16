package main

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// limitProcessors leaves the Go runtime two processors, whatever the host's
// size: enough for a disk walk beside everything else.
//
// By now the runtime has set up one for each core, and never gives their memory
// or threads back: 7 MB for 256. Only the environment can prevent that, so on a
// large host the program starts itself again, in the same process.
func limitProcessors() {
	const (
		setting = "GOMAXPROCS"
		// saved holds the setting that the first start had, for tasks to inherit.
		saved = "DEWAR_SAVED_GOMAXPROCS"
		large = 8
	)
	if original, again := os.LookupEnv(saved); again {
		// These fail only for a malformed name.
		_, _ = os.Unsetenv(saved), os.Unsetenv(setting)
		if original != "" {
			_ = os.Setenv(setting, original)
		}
	} else if self, err := os.Executable(); err == nil && runtime.GOMAXPROCS(0) > large {
		env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, setting+"=") })
		// If this returns, the executor is only larger than it need be.
		_ = syscall.Exec(self, os.Args, append(env, setting+"=2", saved+"="+os.Getenv(setting)))
	}
	runtime.GOMAXPROCS(min(2, runtime.GOMAXPROCS(0)))
}
