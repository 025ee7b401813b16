//go:build faults

package main

import "go.uber.org/goleak"

// leakedGoroutines lists those that have outlived the executor's work. Only the
// process's reaper is meant to, and a write to a console that nobody reads, which nothing can end.
func leakedGoroutines() error {
	return goleak.Find(
		goleak.IgnoreAnyFunction("github.com/dewar/dewar/internal/sys/child.(*Reaper).run"),
		goleak.IgnoreAnyFunction("github.com/dewar/dewar/runner/internal/logs.(*Relay).move"),
	)
}
