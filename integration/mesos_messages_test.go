package integration

import (
	"strings"
	"testing"
	"unicode"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// colourfulFailure draws a progress bar, and then an error as a compiler would.
const colourfulFailure = `printf '\r 10%%\r 90%%\r\033[K\033[1;31merror\033(B\033[m: ‘café’ is \033]8;;file:///a\033\\gone\033]8;;\033\\\r\n' >/dev/stderr; exit 1`

func TestMessagesHaveNoTerminalCodes(t *testing.T) {
	t.Parallel()
	p := place(t, placement{task: mesos.TaskInfo{Command: &mesos.CommandInfo{Value: new(colourfulFailure)}}})
	p.ends("STARTING RUNNING FAILED", "ends:\nerror: ‘café’ is gone")
}

func TestAuroraMessagesAreASCII(t *testing.T) {
	t.Parallel()
	const plain = `error: 'caf\u00e9' is gone`
	check := func(line string) auroraJob {
		return auroraJob{cmdline: untilDone, config: quickCheck(shellCheck(line), jsonObject{"initial_interval_secs": 0})}
	}
	for name, c := range map[string]struct {
		job          auroraJob
		states, text string
	}{
		"stderr":       {auroraJob{cmdline: colourfulFailure}, "STARTING RUNNING FAILED", "ends:\n" + plain},
		"health check": {check(colourfulFailure), "STARTING FAILED", "with output '" + plain + "'"},
		"progress bar": {check(`printf '\r\033[32mwaiting %d\033[0m' $(seq 300) >&2; ` + colourfulFailure), "STARTING FAILED", "with output '" + plain + "'"},
		"too long":     {check("false " + strings.Repeat("é", 1000)), "STARTING FAILED", "..."},
		"not decoded":  {auroraJob{config: jsonObject{"task": "é"}}, "FAILED", `\u00e9`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			last := c.job.place(t, "").ends(c.states, c.text)
			if message := last.GetMessage(); len(message) > 4099 || strings.ContainsFunc(message, func(r rune) bool { return r > unicode.MaxASCII }) {
				t.Errorf("the message is %q", message)
			}
		})
	}
}
