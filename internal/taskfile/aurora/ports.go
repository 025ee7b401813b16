package aurora

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

const maxPort = 65535

// resolvePorts sets Ports from the assigned ports and the port map, whose
// values are numbers or other names. An assigned port wins over an entry of its
// name, and a name that leads to no number is dropped.
func (j *Job) resolvePorts(portmap *schema.Value) error {
	j.Ports = maps.Clone(j.AssignedPorts)
	aliases := map[string]string{}
	for _, entry := range portmap.Items() {
		if _, assigned := j.AssignedPorts[entry.Key()]; assigned {
			continue
		}
		port, err := strconv.Atoi(strings.TrimSpace(entry.Text()))
		switch {
		case err != nil:
			aliases[entry.Key()] = entry.Text()
		case port < 0 || port > maxPort:
			return entry.Problem("found %d; write a port from 0 to %d, or another port's name", port, maxPort)
		default:
			j.Ports[entry.Key()] = port
		}
	}

	for _, name := range slices.Sorted(maps.Keys(aliases)) {
		target := name
		for steps := 0; ; steps++ {
			next, isAlias := aliases[target]
			if !isAlias {
				break
			}
			if steps == len(aliases) {
				return portmap.Problem("the aliases from %s form a cycle; point one at an assigned port or a number", document.Quote(name))
			}
			target = next
		}
		if port, ok := j.Ports[target]; ok {
			j.Ports[name] = port
		}
	}
	return nil
}

// neededPorts returns what Aurora's client asks the scheduler for: the names that
// the task or the port map uses, and that the map does not define.
func neededPorts(used []string, portmap *schema.Value) []string {
	for _, entry := range portmap.Items() {
		if _, err := strconv.Atoi(strings.TrimSpace(entry.Text())); err != nil {
			used = append(used, entry.Text())
		}
	}
	slices.Sort(used)
	return slices.DeleteFunc(slices.Compact(used), func(name string) bool { return portmap.Member(name) != nil })
}

// TrialPort makes up the number of a task's ith port, in Mesos's default range.
func TrialPort(i int) int { return 31000 + i%1000 }
