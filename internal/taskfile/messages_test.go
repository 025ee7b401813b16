package taskfile_test

import (
	"strings"
	"testing"

	"github.com/dewar/dewar/internal/taskfile"
	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestAdviceForAnUnknownField(t *testing.T) {
	inTask := func(field string) string { return "processes: [{name: a, cmdline: b}]\n" + field + ": 1" }
	inProcess := func(field string) string { return "processes: [{name: a, cmdline: b, " + field + ": 1}]" }
	inCheck := func(field string) string {
		return "task: {name: a, processes: []}\nhealth_check_config: {" + field + ": 1}"
	}
	for text, want := range map[string]string{
		inTask("production"):                          "; remove it",
		inTask("contact"):                             "; remove it",
		inTask("cluster"):                             "; remove it",
		inTask("command"):                             "; remove it",
		inTask("constraint"):                          `one is "constraints"`,
		inTask("Max-Concurrency"):                     `one is "max_concurrency"`,
		inProcess("retries"):                          "; remove it",
		inProcess("fianl"):                            `one is "final"`,
		inProcess("command"):                          `one is "cmdline"`,
		inProcess("readinessProbe"):                   `one is "ready"`,
		inProcess("health_check"):                     "move it under the task",
		inTask("timeout"):                             "move it under a process",
		"task: {name: a, processes: []}\nenv: {A: b}": "move it under task",
		inCheck("timeout"):                            `one is "timeout_secs"`,
		inCheck("port"):                               "; remove it",
		inCheck("endpoint"):                           "move it under health_checker.http",
		inCheck("expected_response"):                  "move it under health_checker.http",
		inCheck("expected_response_code"):             "move it under health_checker.http",
		inCheck("shell_command"):                      "move it under health_checker.shell",
		inTask("\u00A0\u00A0daemon"):                  "holds a no-break space (U+00A0), so use plain spaces on this line",
	} {
		file, err := taskfile.Decode([]byte(text))
		testenv.Must(t, err)
		if len(file.Warnings) != 1 || !strings.HasSuffix(file.Warnings[0].Message, want) {
			t.Errorf("%q: got %v, want %q", text, file.Warnings, want)
		}
	}
	_, err := taskfile.Decode([]byte("production: true"))
	testenv.WantError(t, err, "processes: missing; add this field")
}

func TestOtherFormatsAreNamed(t *testing.T) {
	const (
		auroraFile = "(.aurora), which Dewar does not evaluate; convert it with: aurora job inspect --write-json"
		australis  = "australis's YAML, which Dewar does not read; convert it with: yq "
	)
	for text, want := range map[string]string{
		"jobs = [Service(task = web)]":                                          auroraFile,
		"# Shared\ninclude('base.aurora')\n":                                    auroraFile,
		"import os\nif os.getenv('A'):\n  jobs = []\n":                          auroraFile,
		"web = Process(\n  name = 'web',\n  cmdline = 'echo a: b')\n":           auroraFile,
		"a = Process(name = 'a', cmdline = 'b')\nexport(Task(processes = [a]))": "(.thermos), which Dewar does not evaluate; convert it with: thermos inspect",
		"role: www\ncpu: 1\nram: 64\nthermos: [{name: a, cmd: b}]":              australis,
		"jobConfig: {thermos: [{name: a, cmd: b}]}\nupdateSettings: {}":         australis,
		"role: www\ncpu: 1\nram: 64\ncontainer: {docker: {name: a}}":            `australis's YAML, with no "thermos" list`,
		`{"executor": "thermos", "ram_mb": 1, "exec_data_file": "web.json"}`:    `the file that holds its processes, "web.json"`,
		`{"executor": "compose", "ram_mb": 1}`:                                  "with no exec_data_file",
		// A script that has lost its indentation is a mistake in YAML.
		"processes:\n- name: a\n  cmdline: |\n    python3 <<END\nimport os\nEND": "invalid YAML",
	} {
		_, err := taskfile.Decode([]byte(text))
		testenv.WantError(t, err, want)
	}
}

func TestOddSpacesAreBlamedWhereTheyAreTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"name:~a\n\nprocesses:\n~~-~name:~a\n~~~~cmdline:~b":                        "line 1: found a no-break space (U+00A0), and again on line 4, 5; use plain spaces",
		"processes:\n- name: a\n~ cmdline: b":                                       "line 3: found a no-break space",
		"processes:\n- name: a\n  cmdline:~b":                                       "line 3: found a no-break space",
		"processes:~\n- {name: a, cmdline: b}":                                      "line 1: found a no-break space",
		"task:\n~~processes: []":                                                    "line 2: found a no-break space",
		"processes: [{name: a, cmdline: b},~{name: c, cmdline: d}]":                 "line 1: found a no-break space",
		"{\n~\"processes\": []}":                                                    "line 2: found a no-break space",
		"name: a\n\u200Bprocesses: []":                                              "line 2: found a zero-width space (U+200B)",
		"processes:\n\u3000- {name: a, cmdline: b}":                                 "line 2: found a typographic space (U+3000)",
		"processes: [{name: a, cmdline: echo 5~km, daemon: maybe}] # 5~km is meant": `daemon: found "maybe"`,
	} {
		_, err := taskfile.Decode([]byte(strings.ReplaceAll(text, "~", "\u00A0")))
		testenv.WantError(t, err, want)
	}

	const cmdline = "echo distance:\u00A05\u00A0km"
	file, err := taskfile.Decode([]byte("processes:\n- name: a\n  cmdline: " + cmdline))
	if err != nil || file.Task.Processes[0].Cmdline != cmdline || len(file.Warnings) > 0 {
		t.Errorf("got %+v and %v, want the command as it is", file, err)
	}
}
