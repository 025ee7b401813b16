//go:build !manpages

package main

import "os"

func main() {
	os.Exit(execute(os.Args))
}
