// Package integration holds the black-box tests and benchmarks of the built
// dewar binary. Package harness, beneath it, builds and runs that binary.
package integration
