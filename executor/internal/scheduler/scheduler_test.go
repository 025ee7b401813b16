package scheduler

import (
	"strings"
	"testing"
)

func noEnvironment(string) string { return "" }

func TestJSONLeavesOtherDataAlone(t *testing.T) {
	for _, data := range []string{
		"", "null", "[]", `"cmd"`, "cmd: true", `{"cmd": "true"`, `{"name": "a"}`, `{"CMD": "true"}`,
		`{"command": "true", "processes": []}`, `{"cmd": "true", "processes": null}`,
	} {
		if launch, err := JSON([]byte(data), noEnvironment); launch != nil || err != nil {
			t.Errorf("%s gives %+v, %v", data, launch, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	fromJSON := func(data []byte) (*Launch, error) { return JSON(data, noEnvironment) }
	chronos := func(data []byte) (*Launch, error) { return Chronos(data, "ct:1:0:job:") }
	for _, c := range []struct {
		read       func([]byte) (*Launch, error)
		data, want string
	}{
		{Bare, " \n", "holds no command"},
		{Bare, "\x0b\x00\x01", "is not text"},
		{chronos, "echo hi", "FLAGS|COMMAND"},
		{chronos, "-v|", "holds no command"},
		{chronos, "|https://example.com/job.sh", "is a URL"},
		{fromJSON, `{"cmd": null}`, "cmd in TaskInfo.data holds no command"},
		{fromJSON, `{"command": ["a"]}`, "command in TaskInfo.data must be a string"},
		{fromJSON, `{"command": "a\u0000"}`, "is not text"},
		{fromJSON, `{"cmd": "a", "extraCmdLineArgs": "b"}`, "extraCmdLineArgs in TaskInfo.data must be a list"},
		{fromJSON, `{"cmd": "a", "sigKillProcessesAfterMillis": -1}`, "sigKillProcessesAfterMillis"},
		{fromJSON, `{"cmd": "a", "s3Artifacts": [{}]}`, "s3Artifacts"},
		{fromJSON, `{"cmd": "a", "embeddedArtifacts": [{}]}`, "embeddedArtifacts"},
		{fromJSON, `{"cmd": "a", "healthcheckOptions": {"healthcheckResultFilePath": "ok"}}`, "healthcheckResultFilePath"},
	} {
		if _, err := c.read([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gives %v, want %q", c.data, err, c.want)
		}
	}
}

func TestChronosArguments(t *testing.T) {
	for id, want := range map[string]string{
		"ct:1:0:job:": "curl http://a|wc", "ct:1:0:job:-l a:b": "curl http://a|wc -l a:b", "ct:1:0:job": "curl http://a|wc", "a:b:c:d:e": "curl http://a|wc",
	} {
		if launch, err := Chronos([]byte("|curl http://a|wc"), id); err != nil || launch.Command.GetValue() != want || launch.Ignored != nil {
			t.Errorf("%s gives %+v, %v; want %q", id, launch, err, want)
		}
	}
}
