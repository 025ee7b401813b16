//go:build !faults

package main

// leakedGoroutines looks for none, except in the fault campaign's build.
func leakedGoroutines() error { return nil }
