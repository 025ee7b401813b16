package taskfile

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// The commands that turn other formats into one of ours.
const (
	convertAurora    = `aurora job inspect --write-json CLUSTER/ROLE/ENVIRONMENT/NAME FILE > job.json`
	convertThermos   = `thermos inspect FILE | python3 -c 'import ast, json, sys; print(json.dumps(ast.literal_eval(sys.stdin.read())))' > task.json`
	convertAustralis = `yq '(.jobConfig // .) | {"role": .role, "environment": .environment, "name": .name, "task": {` +
		`"resources": {"cpu": .cpu, "ram": (.ram * 1048576), "disk": (.disk * 1048576), "gpu": (.gpu // 0)}, ` +
		`"processes": [.thermos[] | {"name": .name, "cmdline": .cmd}], "constraints": [{"order": [.thermos[].name]}]}}' FILE > job.yaml`
)

// explainPython returns nil unless data, which is no task, is a configuration in
// Python. It looks at the left margin, where the commands of a task are only by mistake.
func explainPython(data []byte) error {
	const statement = `(?m)^(\x{FEFF})?(jobs *\+?=|jobs\.\w+\(|(export|include)\(|import \w|from [\w.]+ import |class \w+\(|def \w+\(|` +
		`\w+ *= *(\w*(Process|Task|Job|Service|Resources)|Tasks\.\w+) *\()`
	const ourField = `(?m)^(processes|task|jobs):|^\s*\{?\s*"(processes|task|jobs)" *:`
	switch {
	case !regexp.MustCompile(statement).Match(data), regexp.MustCompile(ourField).Match(data):
		return nil
	case regexp.MustCompile(`(?m)^\s*export\(`).Match(data):
		return errors.New("this is a Thermos configuration in Python (.thermos), which Dewar does not evaluate; convert it with: " + convertThermos)
	}
	return errors.New("this is an Aurora configuration in Python (.aurora), which Dewar does not evaluate; convert it with: " + convertAurora)
}

// explainClient returns nil unless a document is the input of one of Aurora's
// other clients, which describe a job in their own words.
func explainClient(root *document.Node) error {
	if update := root.Member("jobConfig"); update != nil {
		root = update
	}
	has := func(key string) bool { return root.Member(key) != nil }
	switch {
	case has("processes") || has("task"):
		return nil
	case has("exec_data_file"):
		return fmt.Errorf("this is a job for gorealis's JSON client; give Dewar the file that holds its processes, %s", document.Quote(root.Member("exec_data_file").Text))
	case has("ram_mb") && has("executor"):
		return errors.New("this is a job for gorealis's JSON client, with no exec_data_file, so it has no processes for Dewar to run")
	case has("thermos"):
		return errors.New("this is a job in australis's YAML, which Dewar does not read; convert it with: " + convertAustralis)
	case has("role") && has("cpu") && has("ram"):
		return errors.New(`this is a job in australis's YAML, with no "thermos" list, so it has no processes for Dewar to run`)
	}
	return nil
}
