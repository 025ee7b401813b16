package harness

import (
	"encoding/json"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// A Form is one way in which a scheduler sends a command to a custom executor. Each
// was written from that scheduler's source, at the commit that docs/schedulers.md names.
type Form struct {
	Name string
	// Send returns the executor's command and the task's data, for the binary at
	// that path and a line for sh.
	Send func(dewar, line string) (executor *mesos.CommandInfo, data []byte)
}

// The forms, as the recipes of docs/schedulers.md make them.
var (
	Marathon = Form{"marathon", func(dewar, line string) (*mesos.CommandInfo, []byte) {
		command := MarathonCommand("'$MESOS_SANDBOX'/dewar", "executor -- sh -c '"+strings.ReplaceAll(line, "'", `'\''`)+"'")
		command.URIs = fetchDewar(dewar)
		return command, nil
	}}
	Singularity = Form{"singularity", func(dewar, line string) (*mesos.CommandInfo, []byte) {
		return &mesos.CommandInfo{Value: new(dewar + " executor --nosetuid")}, SingularityData(map[string]any{"cmd": line})
	}}
	SingularityBare = Form{"singularity-bare", func(dewar, line string) (*mesos.CommandInfo, []byte) {
		return &mesos.CommandInfo{Value: new(dewar + " executor --data-format command")}, []byte(line)
	}}
	Cook = Form{"cook", func(dewar, line string) (*mesos.CommandInfo, []byte) {
		return &mesos.CommandInfo{Value: new("$MESOS_SANDBOX/dewar executor"), URIs: fetchDewar(dewar)}, mustJSON(map[string]any{"command": line})
	}}
	Chronos = Form{"chronos", func(dewar, line string) (*mesos.CommandInfo, []byte) {
		return &mesos.CommandInfo{Value: new(dewar + " executor --data-format chronos")}, []byte("|" + line)
	}}

	Forms = []Form{Marathon, Singularity, SingularityBare, Cook, Chronos}
)

func fetchDewar(path string) []mesos.CommandInfo_URI {
	return []mesos.CommandInfo_URI{{Value: "file://" + path, OutputFile: new("dewar"), Executable: new(true)}}
}

// MarathonCommand is what Marathon makes of an app's executor and cmd.
func MarathonCommand(executor, cmd string) *mesos.CommandInfo {
	return &mesos.CommandInfo{Value: new("chmod ug+rx '" + executor + "' && exec '" + executor + "' " + cmd)}
}

// SingularityData adds to a deploy's executorData what Singularity always sends.
func SingularityData(deploy map[string]any) []byte {
	none := []any{}
	data := map[string]any{
		"embeddedArtifacts": none, "externalArtifacts": none, "s3Artifacts": none, "successfulExitCodes": none,
		"extraCmdLineArgs": none, "loggingExtraFields": map[string]any{}, "s3UploaderAdditionalFiles": none,
		"defaultS3Bucket": "", "s3UploaderKeyPattern": "", "serviceLog": "service.log",
		"serviceFinishedTailLog": "tail_of_finished_service.log",
	}
	for name, value := range deploy {
		data[name] = value
	}
	return mustJSON(data)
}

func mustJSON(fields map[string]any) []byte {
	data, err := json.Marshal(fields)
	if err != nil {
		panic(err)
	}
	return data
}

// Variables makes an environment of names and values.
func Variables(pairs ...string) *mesos.Environment {
	env := &mesos.Environment{}
	for i := 0; i < len(pairs); i += 2 {
		env.Variables = append(env.Variables, mesos.Environment_Variable{Name: pairs[i], Value: &pairs[i+1]})
	}
	return env
}
