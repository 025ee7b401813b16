//go:build !manpages

// Dewar is a Mesos executor with an embedded resource monitor. Run
// "dewar help" for its commands.
package main

import "os"

func main() {
	os.Exit(execute(os.Args))
}
