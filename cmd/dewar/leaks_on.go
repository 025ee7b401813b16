//go:build faults

package main

import "go.uber.org/goleak"

// leakedGoroutines lists those that have outlived the executor's work. Only the
// process's reaper is meant to.
func leakedGoroutines() error {
	return goleak.Find(goleak.IgnoreAnyFunction("github.com/dewar/dewar/internal/sys/child.(*Reaper).run"))
}
