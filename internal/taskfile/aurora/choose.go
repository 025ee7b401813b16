package aurora

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Choice picks from a file of jobs. Its zero value picks the only job, and the
// instance that the job itself names, or else 0.
type Choice struct {
	// Job is CLUSTER/ROLE/ENVIRONMENT/NAME, less any of its leading parts.
	Job      string
	Instance *int
}

// IsConfig reports whether a document that is no valid task is meant as a job, or a list of jobs.
func IsConfig(root *document.Node) bool {
	has := func(key string) bool { return root.Member(key) != nil }
	return has("task") || !has("processes") && slices.ContainsFunc([]string{"jobs", "role", "cluster"}, has)
}

// Choose takes a job from an object that is one, or has them under "jobs".
func Choose(root *document.Node, choice Choice) (*Config, error) {
	jobs := []document.Node{*root}
	if list := root.Member("jobs"); list != nil {
		notAJob := func(n document.Node) bool { return n.Kind != document.Object }
		if list.Kind != document.List || len(list.Items) == 0 || slices.ContainsFunc(list.Items, notAJob) {
			return nil, &document.Problem{Line: int(list.Line), Field: "jobs", Message: "write a list of one or more Aurora jobs, each an object with a task"}
		}
		jobs = list.Items
	}
	at := 0
	if choice.Job != "" || len(jobs) > 1 {
		var err error
		if at, err = findKey(keysOf(jobs), choice.Job); err != nil {
			return nil, err
		}
	}
	job := jobs[at]
	if choice.Instance != nil {
		job.Items = slices.DeleteFunc(slices.Clone(job.Items), func(n document.Node) bool { return n.Key == "instance" })
		job.Items = append(job.Items, document.Node{Key: "instance", Kind: document.Scalar, Text: strconv.Itoa(*choice.Instance)})
	}
	return &Config{node: job}, nil
}

// findKey returns the index of the one key that is name, or else ends with it.
func findKey(keys []string, name string) (int, error) {
	if name == "" {
		return 0, fmt.Errorf("there are %d jobs: %s; choose one with --job, or keep only one", len(keys), listKeys(keys))
	}
	whole := slices.Contains(keys, name)
	matching := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return key != name && (whole || !strings.HasSuffix(key, "/"+name))
	})
	switch {
	case len(matching) == 1:
		return slices.Index(keys, matching[0]), nil
	case len(matching) == 0:
		return 0, fmt.Errorf("no job is named %s; the file has %s", document.Quote(name), listKeys(keys))
	case whole:
		return 0, fmt.Errorf("%d jobs have the key %s; rename all but one", len(matching), document.Quote(name))
	}
	return 0, fmt.Errorf("%d jobs are named %s: %s; give --job more of the key", len(matching), document.Quote(name), listKeys(matching))
}

// keysOf returns the parts of CLUSTER/ROLE/ENVIRONMENT/NAME that each job has. Those
// of an invalid job are as written, so that it can be chosen and its mistake shown.
func keysOf(jobs []document.Node) []string {
	// With one resolver, the limit on templates is for the whole file.
	resolver, typ := schema.Resolver{Lookup: schema.LookupLater}, configType(false)
	keys := make([]string, len(jobs))
	for i := range jobs {
		config, _ := schema.Conform(&jobs[i], typ, &resolver.Warnings)
		var parts []string
		for _, field := range []string{"cluster", "role", "environment", "name"} {
			if v := config.Get(field); v != nil && resolver.Resolve(v) == nil {
				parts = append(parts, v.Text())
			} else if written := jobs[i].Member(field); written != nil {
				parts = append(parts, written.Text)
			}
		}
		keys[i] = joinKey(parts...)
	}
	return keys
}

func joinKey(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
}

func listKeys(keys []string) string {
	const most = 20
	var quoted []string
	for _, key := range keys[:min(len(keys), most)] {
		quoted = append(quoted, document.Quote(key))
	}
	if len(keys) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(keys)-most))
	}
	return strings.Join(quoted, ", ")
}
