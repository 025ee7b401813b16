package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/dewar/dewar/internal/text/printable"
)

// Exit codes other than success.
const (
	exitFailed = 1 // the task failed or was killed, or the command could not do its job
	exitUsage  = 2 // bad usage or an invalid task
)

// exitError ends the program with a code. Its error is printed unless it is nil.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return "failed"
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// badUsage marks err as the caller's mistake: a flag, an argument or a task.
func badUsage(err error) error { return &exitError{code: exitUsage, err: err} }

// report prints a command's error, if it has one to print, and returns its exit
// code. Any error may quote a task, a file name or a server.
func report(stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	exit := &exitError{code: exitFailed, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(stderr, "dewar:", printable.Text(err.Error()))
	}
	return exit.code
}
