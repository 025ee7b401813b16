package view

import (
	"slices"
	"strings"

	"github.com/dewar/dewar/cmd/dewar/internal/tasks"
)

func searchWords(search string) []string { return strings.Fields(strings.ToLower(search)) }

// hasAll reports whether each of searchWords is somewhere in one of the texts.
func hasAll(texts, words []string) bool {
	text := strings.ToLower(strings.Join(texts, "\n"))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// searchText returns what a task's row shows.
func searchText(t *tasks.Task) []string {
	texts := append(make([]string, 0, 16), t.ID, t.Name, t.Job(), t.Header.User, t.State.String(), string(t.Reason), t.Cause)
	if t.IsUnreachable() {
		texts = append(texts, stateUnreachable)
	}
	if t.Active() && t.Health != nil && !t.Health.Healthy {
		texts = append(texts, "unhealthy")
	}
	if t.Unready != nil {
		texts = append(texts, "not ready")
	}
	if t.Crashed != nil {
		texts = append(texts, "crashed")
	}
	if t.DiskOverrun() != nil {
		texts = append(texts, "over disk")
	}
	if t.Agent != nil {
		texts = append(texts, t.Agent.Name())
	}
	for key, value := range t.Header.Labels {
		texts = append(texts, key+"="+value)
	}
	for _, m := range t.Members {
		texts = append(texts, m.TaskID, m.Process)
	}
	return texts
}
