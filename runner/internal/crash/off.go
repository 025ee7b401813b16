//go:build !faults

// Package crash marks the moments at which the fault campaign kills a runner.
// Without the build tag "faults" it compiles to nothing.
package crash

// Arm does nothing.
func Arm(int) {}

// Point does nothing.
func Point() {}
