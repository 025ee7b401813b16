// Package async keeps one goroutine from being blocked by another: a queue
// without a bound, and timeouts for calls that cannot be cancelled, such as a
// write to a pipe that nobody reads or to a file system that hangs.
package async
