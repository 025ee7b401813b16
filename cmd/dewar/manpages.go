//go:build manpages

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// main writes a man page for each command, and is all that a binary with this
// build tag does. (Cobra's own generator reads help as Markdown, which drops
// "<FLAG>", and shows a flag's default where its argument belongs.)
func main() {
	if len(os.Args) != 3 {
		os.Exit(report(os.Stderr, badUsage(fmt.Errorf("usage: %s DIRECTORY YYYY-MM-DD", os.Args[0]))))
	}
	os.Exit(report(os.Stderr, writeManPages(newRoot(), os.Args[1], os.Args[2])))
}

func writeManPages(cmd *cobra.Command, dir, date string) error {
	for _, sub := range subcommands(cmd) {
		if err := writeManPages(sub, dir, date); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(manPage(cmd, date)), 0o644)
}

func subcommands(cmd *cobra.Command) (shown []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			shown = append(shown, sub)
		}
	}
	return shown
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func manPage(cmd *cobra.Command, date string) string {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	var page strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }

	line(`.TH %s 1 %s Dewar "Dewar Manual"`, strings.ToUpper(pageName(cmd)), date)
	line(".nh\n.ad l") // a flag is never hyphenated
	line(".SH NAME\n%s \\- %s", roff(pageName(cmd)), roff(cmd.Short))
	synopsis := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		synopsis = cmd.CommandPath() + " COMMAND [flags]"
	}
	line(".SH SYNOPSIS\n%s", roff(synopsis))
	line(".SH DESCRIPTION\n%s", paragraphs(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.HasAvailableSubCommands() {
		line(".SH COMMANDS")
		for _, sub := range subcommands(cmd) {
			line(".TP\n.BR %s (1)\n%s", roff(pageName(sub)), roff(sub.Short))
		}
	}
	line(".SH OPTIONS")
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			line(".TP\n%s", option(flag))
		}
	})
	line(".SH EXAMPLES\n.nf\n%s\n.fi", roff(strings.TrimRight(cmd.Example, "\n")))
	if cmd.HasParent() {
		line(".SH SEE ALSO\n.BR %s (1)", roff(pageName(cmd.Parent())))
	} else {
		line(".SH EXIT STATUS\n0 is success. %d: the task failed or was killed, or the command could not do its job.", exitFailed)
		line("%d: bad usage or an invalid task.", exitUsage)
		line(".SH SEE ALSO\nThe manual and the examples, in\n.I share/doc/dewar\nbeneath /usr or /usr/local.")
	}
	return page.String()
}

// option returns a flag's names on one line, and its meaning on the next.
func option(flag *pflag.Flag) string {
	argument, meaning := pflag.UnquoteUsage(flag)
	names := `\fB` + roff("--"+flag.Name) + `\fR`
	if flag.Shorthand != "" {
		names = `\fB` + roff("-"+flag.Shorthand) + `\fR, ` + names
	}
	if argument != "" {
		names += ` \fI` + roff(argument) + `\fR`
	}
	switch flag.DefValue {
	case "", "0", "0s", "false", "[]":
	default:
		value := flag.DefValue
		if flag.Value.Type() == "string" {
			value = strconv.Quote(value)
		}
		meaning += " (default " + value + ")"
	}
	return names + "\n" + roff(meaning)
}

// paragraphs fills text, but for its indented lines, which roff leaves alone.
func paragraphs(text string) string {
	return strings.ReplaceAll(roff(strings.TrimSpace(text)), "\n\n", "\n.PP\n")
}

// roff escapes text so that it is shown as written, and can be pasted in a shell.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}
