//go:build !faults

package main

// leakedGoroutines does nothing, except in the fault campaign's build.
func leakedGoroutines() error { return nil }
