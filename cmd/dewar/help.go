package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// amendHelp amends cobra's own help command, which has no example, and
// succeeds when asked about a command that does not exist.
func amendHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	for _, help := range root.Commands() {
		if help.Name() != "help" {
			continue
		}
		help.Example = "  dewar help run"
		help.Args = func(_ *cobra.Command, args []string) error {
			if _, _, err := root.Find(args); err != nil {
				return fmt.Errorf("there is no command %q", args[0])
			}
			return nil
		}
	}
}
