package inplace

import (
	"fmt"
	"strings"
	"syscall"
)

// UnknownExit is Mesos's message for a command whose end it did not see.
const UnknownExit = "Failed to get exit status for Command"

// ExitMessage returns Mesos's message for an exit code, or minus a signal.
func ExitMessage(code int) string {
	if code >= 0 {
		return fmt.Sprintf("Command exited with status %d", code)
	}
	return "Command terminated with signal " + strsignal(-code)
}

// strsignal is glibc's, whose names Go has too, but in lower case.
func strsignal(number int) string {
	const lastNamed, firstRealTime = 31, 34
	switch {
	case number >= firstRealTime:
		return fmt.Sprint("Real-time signal ", number-firstRealTime)
	case number > lastNamed:
		return fmt.Sprint("Unknown signal ", number)
	}
	name := syscall.Signal(number).String()
	return strings.ToUpper(name[:1]) + name[1:]
}
