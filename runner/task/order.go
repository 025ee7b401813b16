package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// index maps each name to the last process that has it, which is the one that Thermos runs.
func (t *Task) index() map[string]int {
	index := make(map[string]int, len(t.Processes))
	for i, p := range t.Processes {
		index[p.Name] = i
	}
	return index
}

func orderField(i int) string { return fmt.Sprintf("constraints[%d].order", i) }

// namesAny reports whether the order names a process. Thermos ignores one that does not.
func (c Constraint) namesAny(index map[string]int) bool {
	return slices.ContainsFunc(c.Order, func(name string) bool {
		_, known := index[name]
		return known
	})
}

func (t *Task) checkOrder() *document.Problem {
	if len(t.Constraints) == 0 {
		return nil
	}
	index := t.index()
	next := make([][]int, len(t.Processes))
	names := 0
	for i, c := range t.Constraints {
		if names += len(c.Order); names > schema.MaxOrdered {
			return problem("constraints", "more names than the limit of %d; join pairs into longer orders", schema.MaxOrdered)
		}
		if len(c.Order) == 0 {
			return problem(orderField(i), "is empty; list processes, or remove the constraint")
		}
		if !c.namesAny(index) {
			continue
		}
		for j, name := range c.Order {
			this, known := index[name]
			mistake := ""
			if !known {
				mistake = fmt.Sprintf("no process is named %s; correct the name, or add the process", document.Quote(name))
			} else if j > 0 {
				before := index[c.Order[j-1]]
				next[before] = append(next[before], this)
				mistake = whyNotInOrder(&t.Processes[before], &t.Processes[this])
			}
			if mistake != "" {
				return problem(fmt.Sprintf("%s[%d]", orderField(i), j), "%s", mistake)
			}
		}
	}
	if p := t.checkRoom(next); p != nil {
		return p
	}
	if cycle := findCycle(next); cycle != nil {
		return problem("constraints", "the order has a cycle, %s; remove one of these steps", t.describeCycle(cycle))
	}
	return nil
}

// checkRoom refuses a task in which the daemons that others follow leave those no place to run.
func (t *Task) checkRoom(next [][]int) *document.Problem {
	daemons := map[bool]int{} // by whether they are final
	for i, p := range t.Processes {
		if !p.Daemon || len(next[i]) == 0 {
			continue
		}
		if daemons[p.Final]++; daemons[p.Final] == t.MaxConcurrency {
			return problem("max_concurrency", "daemons take all %d places, so what follows %s could never start; raise it", t.MaxConcurrency, document.Quote(p.Name))
		}
	}
	return nil
}

// whyNotInOrder returns the reason that after cannot wait for before, if there is one.
func whyNotInOrder(before, after *Process) string {
	var why string
	switch {
	case before.Final != after.Final:
		why = "only one of them is final; order final processes among themselves, as they run after all others anyway"
	case before.Ready != nil:
		return ""
	case before.Daemon:
		why = "a daemon never finishes; give it a ready check, put it last, or take it out of the order"
	case before.Ephemeral && !after.Ephemeral:
		why = "only an ephemeral process may wait for an ephemeral one; give that one a ready check, or make both ephemeral, or neither"
	default:
		return ""
	}
	return fmt.Sprintf("%s cannot follow %s: %s", document.Quote(after.Name), document.Quote(before.Name), why)
}

// findCycle searches depth first, and returns the nodes of a cycle or nil. It
// consumes next.
func findCycle(next [][]int) []int {
	onPath := make([]bool, len(next))
	var path []int
	for start := range next {
		path, onPath[start] = append(path, start), true
		for len(path) > 0 {
			at := path[len(path)-1]
			if len(next[at]) == 0 {
				path, onPath[at] = path[:len(path)-1], false
				continue
			}
			to := next[at][0]
			next[at] = next[at][1:]
			if onPath[to] {
				return path[slices.Index(path, to):]
			}
			path, onPath[to] = append(path, to), true
		}
	}
	return nil
}

func (t *Task) describeCycle(cycle []int) string {
	const most = 12
	var names []string
	for _, i := range cycle[:min(len(cycle), most)] {
		names = append(names, document.Quote(t.Processes[i].Name))
	}
	if len(cycle) > most {
		names = append(names, fmt.Sprintf("(%d more)", len(cycle)-most))
	}
	return strings.Join(append(names, names[0]), " -> ")
}

// dropIgnored removes what Thermos accepts but never acts on, and reports each.
func (t *Task) dropIgnored(report func(*document.Problem)) {
	index := t.index()
	processes := t.Processes[:0]
	for i, p := range t.Processes {
		if last := index[p.Name]; last != i {
			report(problem(processField(i, "name"), "duplicate name %s: only the last definition, processes[%d], runs; rename one", document.Quote(p.Name), last))
			continue
		}
		processes = append(processes, p)
	}
	constraints := t.Constraints[:0]
	for i, c := range t.Constraints {
		if !c.namesAny(index) {
			report(problem(orderField(i), "is ignored, as no process is named %s or anything else in it; correct the names", document.Quote(c.Order[0])))
			continue
		}
		constraints = append(constraints, c)
	}
	t.Processes, t.Constraints = processes, constraints
}
