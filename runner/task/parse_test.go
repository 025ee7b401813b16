package task_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/runner/task"
)

func parse(t testing.TB, text string) *task.Task {
	t.Helper()
	parsed, warnings, err := task.Parse([]byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("Parse: error %v, warnings %v", err, warnings)
	}
	return parsed
}

func recorded(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

const cleanJSON = `{
  "name": "web 😀",
  "resources": {"cpu": 0.5, "ram": 536870912, "disk": 1610612736},
  "finalization_wait": 120,
  "processes": [
    {"name": "a", "cmdline": "ls /tmp\nls\n", "max_failures": 3},
    {"name": "b", "cmdline": "true", "daemon": true, "logger": {"mode": "rotate"}}
  ],
  "constraints": [{"order": ["a", "b"]}]
}
`

const cleanYAML = `name: web 😀
resources: {cpu: 0.5, ram: 536870912, disk: 1610612736}
finalization_wait: 120
processes:
  - name: a
    cmdline: |
      ls /tmp
      ls
    max_failures: 3
  - name: b
    cmdline: true
    daemon: true
    logger: {mode: rotate}
constraints:
  - order: [a, b]
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	a, b := task.NewProcess("a", "ls /tmp\nls\n"), task.NewProcess("b", "true")
	a.MaxFailures, b.Daemon, b.Logger = 3, true, task.NewLogger()
	b.Logger.Mode = task.ModeRotate
	want := task.New("web 😀", a, b)
	want.Resources = task.Resources{CPU: 0.5, RAMBytes: 512 << 20, DiskBytes: 1536 << 20}
	want.FinalizationWait = 2 * time.Minute
	want.Constraints = []task.Constraint{{Order: []string{"a", "b"}}}

	swap := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	files := map[string]string{
		"json tabs":      swap(cleanJSON, "  ", "\t"),
		"json escapes":   swap(cleanJSON, "/", `\/`, "😀", `\ud83d\ude00`),
		"json nulls":     swap(cleanJSON, `"max_failures": 3`, `"max_failures": 3, "logger": null, "min_duration": null`),
		"json floats":    swap(cleanJSON, ": 3}", ": 3.0}", "536870912", "5.36870912e8", ": true", ": 1"),
		"yaml True":      swap(cleanYAML, "daemon: true", "daemon: True"),
		"yaml yes":       swap(cleanYAML, "daemon: true", "daemon: yes"),
		"yaml markers":   "# a task\n---\n" + cleanYAML + "---\n",
		"yaml merge":     "x-base: &base {daemon: true, cmdline: other}\n" + swap(cleanYAML, "daemon: true", "<<: *base"),
		"yaml flow":      swap(cleanJSON, `"name"`, "name"),
		"yaml templates": swap(cleanYAML, "max_failures: 3", "max_failures: '{{user}}'") + "user: 3\n",
	}
	for format, text := range map[string]string{"json": cleanJSON, "yaml": cleanYAML} {
		files[format] = text
		files[format+" bom"] = "\uFEFF" + text
		files[format+" crlf"] = swap(text, "\n", "\r\n")
		files[format+" cr"] = swap(text, "\n", "\r")
		files[format+" ctrl-z"] = text + "\x1A"
		files[format+" utf-16le"] = inUTF16("\uFEFF"+swap(text, "\n", "\r\n"), binary.LittleEndian)
		files[format+" utf-16be"] = inUTF16("\uFEFF"+text, binary.BigEndian)
		files[format+" two boms"] = "\uFEFF\uFEFF" + text
		files[format+" units"] = swap(text, "536870912", `"512MB"`, "1610612736", `"1.5 GiB"`, "120", `"2m"`)
		files[format+" other units"] = swap(text, "536870912", `"512*MB"`, "1610612736", `"1536m"`, "120", `"120 secs"`)
		files[format+" quoted"] = swap(text, "0.5", `"0.5"`, ": 3", `: " 03 "`, `"daemon": true`, `"daemon": "True"`)
	}
	for name, text := range files {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, parse(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// one returns a task of one process, with more fields for it on line 4.
func one(fields string) string { return "processes:\n- name: a\n  cmdline: b\n  " + fields + "\n" }

func TestMistakesNameLineFieldAndFix(t *testing.T) {
	for want, text := range map[string]string{
		`line 18: constraints[0].order[1]: "a" cannot follow "d": a daemon`:     recorded(t, "invalid_after_daemon"),
		`constraints: the order has a cycle, "a" -> "b" -> "a"; remove`:         recorded(t, "invalid_cycle"),
		`order[1]: "f" cannot follow "a": only one of them is final`:            recorded(t, "invalid_final_with_normal"),
		`line 8: processes[0].logger.destination: found "syslog"; write one of`: recorded(t, "invalid_logger_destination"),
		`line 5: processes[0].name: ".a" begins with a dot`:                     recorded(t, "invalid_name_dot"),
		`processes[0].name: is empty`:                                           recorded(t, "invalid_name_empty"),
		`processes[0].name: "a/b" holds a slash`:                                recorded(t, "invalid_name_slash"),
		`processes[0].cmdline: missing; add`:                                    recorded(t, "invalid_no_cmdline"),
		`line 6: processes[0].cmdline: "{{nothing.here}}" has no binding`:       recorded(t, "invalid_unbound_variable"),
		`constraints[0].order[1]: no process is named "ghost"`:                  recorded(t, "invalid_unknown_in_constraint"),
		`"c" cannot follow "a": only an ephemeral process`:                      one("ephemeral: true") + "- {name: c, cmdline: c}\nconstraints: [{order: [a, c]}]",
		`cycle, "a" -> "a"`:                      one("") + "constraints: [{order: [a, a]}]",
		`line 5: constraints[0].order: is empty`: one("") + "constraints: [{order: []}]",
		`constraints[0]: found a list; write an object with fields such as order`:  one("") + "constraints: [[a]]",
		`line 4: processes[0].daemon: found "maybe"; write true or false`:          one("daemon: maybe"),
		`line 4: processes[0].max_failures: found -1; write a positive number`:     one("max_failures: -1"),
		`processes[0].max_failures: found "0x10"; write a whole number`:            one("max_failures: 0x10"),
		`processes[0].min_duration: found "soon"; write a number of seconds`:       one("min_duration: soon"),
		`processes[0].min_duration: "1e30" is over the limit`:                      one("min_duration: 1e30"),
		`"{{thermos.ports[x]}}" is not known until launch`:                         one("min_duration: '{{thermos.ports[x]}}'"),
		`logger.rotate.log_size: found 0; write a positive size`:                   one("logger: {mode: rotate, rotate: {log_size: 0}}"),
		`logger.rotate.backups: found 0; write a number from 1`:                    one("logger: {mode: rotate, rotate: {backups: 0}}"),
		`line 5: resources.ram: found "1,024"; write a number of bytes`:            one("") + "resources: {ram: '1,024'}",
		`resources.disk: found "5 MBit"`:                                           one("") + "resources: {disk: 5 MBit}",
		`resources.cpu: found "nan"`:                                               one("") + "resources: {cpu: nan}",
		`processes[0].name: ".." begins with a dot`:                                `processes: [{name: "..", cmdline: b}]`,
		`processes[0].name: "a\nb" holds a line break`:                             `processes: [{name: "a\nb", cmdline: b}]`,
		`name: "\x1b[2J" holds a line break or another control`:                    one("") + `name: "\e[2J"`,
		`processes[0].cmdline: holds a NUL`:                                        `processes: [{name: a, cmdline: "\0"}]`,
		`processes[0].cmdline: found a list; write text`:                           `processes: [{name: a, cmdline: [ls, -l]}]`,
		`processes[0]: found nothing`:                                              `processes: [null]`,
		`cmdline: missing; add it, or rename the unknown field "cmd" to "cmdline"`: `processes: [{name: a, cmd: b}]`,
		`processes: missing`:                                                 `{}`,
		`the task is empty`:                                                  "# nothing\n",
		`line 4: invalid YAML: indented with a tab`:                          "processes:\n- name: a\n  cmdline: b\n\tdaemon: true\n",
		`line 1: invalid YAML: the line holds a no-break space`:              "name:\u00A0a\n" + one(""),
		`line 1: invalid YAML: a Markdown fence`:                             "```\n" + one(""),
		`line 5: a second YAML document`:                                     one("") + "---\n" + one(""),
		`line 3: a field's name must be plain text; put a value that begins`: "processes:\n- name: a\n  cmdline: {{name}}\n",
		`line 3: YAML takes a leading "!" for a tag`:                         "processes:\n- name: a\n  cmdline: ! grep x y\n",
		`line 2: byte 0xE9 is not UTF-8`:                                     "\nname: caf\xE9",
		`line 1: binary data that is not Aurora's`:                           inUTF16(cleanJSON, binary.BigEndian),
		`or UTF-16 without a byte order mark; save`:                          inUTF16(cleanYAML, binary.LittleEndian),
		`neither UTF-8 nor whole UTF-16 text`:                                inUTF16("\uFEFF"+cleanYAML, binary.LittleEndian) + "x",
		`binary data`:                                                        "\x7FELF\x02\x01\x01\x00",
		`line 2: invalid JSON: a comma follows the last item`:                "{\n\"name\": \"a\",\n}",
		`line 1: invalid JSON: JSON has no comments`:                         "// web\n" + cleanJSON,
		`invalid JSON: it is cut short`:                                      cleanJSON[:40],
		`invalid JSON: text follows the task`:                                cleanJSON + cleanJSON,
		`invalid JSON: unexpected "“"`:                                       `{“name”: “a”}`,
		`write true, false and null in lower case`:                           `{"daemon": True}`,
	} {
		_, _, err := task.Parse([]byte(text))
		testenv.WantError(t, err, want)
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ text, want, cmdline string }{
		{recorded(t, "odd_constraint_all_unknown"), `line 11: constraints[0].order: is ignored, as no process is named "ghost1"`, "echo a >> trace"},
		{recorded(t, "odd_duplicate_names"), `line 5: processes[0].name: duplicate name "a"`, "echo second >> trace"},
		{recorded(t, "odd_unknown_fields"), `line 7: processes[0]: unknown field "colour"`, "echo a >> trace"},
		{one("maxFailures: 2"), `line 4: processes[0]: unknown field "maxFailures" is ignored; the nearest known one is "max_failures"`, "b"},
		{one("cmdline: c"), `line 4: processes[0]: field "cmdline" is given twice`, "c"},
		{one("max_failures: 1.5"), `"1.5" counts as 1`, "b"},
	} {
		got, warnings, err := task.Parse([]byte(c.text))
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(fmt.Sprint(warnings), c.want) {
			t.Errorf("got warnings %v, want %s", warnings, c.want)
		}
		if diff := cmp.Diff([]task.Process{task.NewProcess("a", c.cmdline)}, got.Processes); diff != "" || len(got.Constraints) > 0 {
			t.Errorf("%s: constraints %v, processes %s", c.want, got.Constraints, diff)
		}
	}
}

func TestOddButValid(t *testing.T) {
	if got := parse(t, recorded(t, "no_processes")); len(got.Processes) != 0 {
		t.Errorf("got processes %v, want none", got.Processes)
	}
	if got := parse(t, recorded(t, "odd_names")); got.Processes[1].Name != "-a.b" {
		t.Errorf("got processes %v", got.Processes)
	}
	if got := parse(t, one("min_duration: 0.25")); got.Name != "a" || got.Processes[0].MinDuration != 250*time.Millisecond {
		t.Errorf("got %+v, want the first process's name and a pause of 250ms", got)
	}
}

func TestJSONIsThermoss(t *testing.T) {
	got, err := parse(t, "processes: [{name: a, cmdline: a > b}]").MarshalJSON()
	const want = `{"name":"a","processes":[{"name":"a","cmdline":"a > b","max_failures":1,"daemon":false,"ephemeral":false,` +
		`"final":false,"min_duration":5}],"constraints":[],"max_failures":1,"max_concurrency":0,"finalization_wait":30}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	got, err = json.Marshal(*parse(t, one("")+"resources: {disk: 1KB}"))
	if want := `"resources":{"cpu":0,"ram":0,"disk":1024,"gpu":0}`; !strings.Contains(string(got), want) {
		t.Errorf("got %s, %v\nwant %s in it", got, err, want)
	}
	testenv.WantError(t, json.Unmarshal([]byte(recorded(t, "invalid_name_slash")), new(task.Task)), "holds a slash")
}

// FuzzParse checks that messages are safe to print, and that whatever is
// accepted survives the journey to a runner: as JSON, bound, and as JSON again.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		cleanJSON, cleanYAML, recorded(f, "interpolation"), recorded(f, "interpolation_own_fields"),
		recorded(f, "odd_duplicate_names"), inUTF16(cleanYAML, binary.BigEndian),
		"x-a: &a {name: a, cmdline: '{{&b}}'}\nprocesses: [*a, {<<: *a, name: b, min_duration: 1m}]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, warnings, err := task.Parse(data)
		if text := fmt.Sprint(warnings, err); strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("a control character in %q", text)
		}
		if err != nil {
			return
		}
		bindings := task.Bindings{TaskID: "id", User: "user", Ports: map[string]int{}}
		for _, name := range parsed.Ports() {
			bindings.Ports[name] = 1
		}
		bound, err := parsed.Bind(bindings)
		if err != nil {
			return
		}
		stored, err := json.Marshal(bound)
		if err != nil {
			t.Fatal(err)
		}
		var read task.Task
		if err := json.Unmarshal(stored, &read); err != nil {
			t.Fatal(err)
		}
		if err := read.Validate(); err != nil {
			t.Fatal(err)
		}
		near := cmp.Comparer(func(a, b time.Duration) bool { return (a - b).Abs() <= max(a, b)>>50 })
		if diff := cmp.Diff(bound, &read, cmpopts.EquateEmpty(), near); diff != "" {
			t.Fatal(diff)
		}
	})
}
