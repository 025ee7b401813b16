package main

import "github.com/spf13/cobra"

// newCompletion replaces cobra's own command, which takes an unknown shell for
// a request for help, and succeeds.
func newCompletion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell's script to complete commands, flags and task ids",
		Long: `Print a shell's script to complete commands, flags, task ids and process names.
The script for bash needs the bash-completion package.`,
		Example: `  source <(dewar completion bash)
  dewar completion zsh > "${fpath[1]}/_dewar"
  dewar completion fish > ~/.config/fish/completions/dewar.fish`,
		ValidArgs: []cobra.Completion{"bash", "zsh", "fish"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			const descriptions = true
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, descriptions)
			case "zsh":
				return root.GenZshCompletion(out)
			default:
				return root.GenFishCompletion(out, descriptions)
			}
		},
	}
}
