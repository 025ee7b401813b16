package inspect

import (
	"strings"
	"unicode"

	"github.com/dewar/dewar/internal/records/index"
)

// CompleteTask returns the ids that begin with prefix, for a shell: each with a
// tab and the task's state.
func CompleteTask(roots []string, prefix string, activeOnly bool) []string {
	x := index.New(roots...)
	_ = x.Refresh() // a completion has nowhere to complain; the command will
	var words []string
	seen := map[string]bool{}
	for _, t := range x.Tasks() {
		if !seen[t.ID] && (t.Active() || !activeOnly) && completes(prefix, t.ID) {
			words = append(words, t.ID+"\t"+t.State.String())
		}
		seen[t.ID] = true
	}
	return words
}

// CompleteProcess is CompleteTask for the started processes of a task.
func CompleteProcess(roots []string, id, prefix string) []string {
	t, err := index.Find(roots, id)
	if err != nil {
		return nil
	}
	var words []string
	for _, p := range t.Processes {
		if completes(prefix, p.Name) {
			words = append(words, p.Name+"\t"+p.Last().State.String())
		}
	}
	return words
}

// completes leaves out any word that a shell could take for more than a word:
// a task chooses it, and the shell may be root's.
func completes(prefix, word string) bool {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:+@", r)
	}
	return strings.HasPrefix(word, prefix) && !strings.HasPrefix(word, "-") && !strings.ContainsFunc(word, special)
}
