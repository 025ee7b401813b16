package schema

import (
	"fmt"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// synonyms are other programs' words for our fields.
var synonyms = map[string]string{
	"command": "cmdline", "mem": "ram", "memory": "ram", "cwd": "working_dir", "readiness": "ready", "readinessprobe": "ready",
}

// explainUnknown says what to do about a field that t lacks.
func (t *Type) explainUnknown(name string) string {
	quoted := document.Quote(name)
	if place := t.Misplaced[name]; place != "" {
		return fmt.Sprintf("field %s is ignored here; move it under %s", quoted, place)
	}
	advice := "remove it"
	if space := document.OddSpace(name); space != "" {
		advice = "its name holds " + space + ", so use plain spaces on this line"
	} else if nearest := t.nearestField(name); nearest != "" {
		advice = fmt.Sprintf("the nearest known one is %q", nearest)
	}
	return fmt.Sprintf("unknown field %s is ignored; %s", quoted, advice)
}

// nearestField returns the field that name could be a slip for, or "" if none is near.
func (t *Type) nearestField(name string) string {
	const maxBytes = 64 // longer than any field
	typed := foldName(name[:min(len(name), maxBytes)])
	if meant := synonyms[typed]; t.field(meant) >= 0 {
		return meant
	}
	nearest, least := "", maxBytes
	for _, field := range t.Fields {
		known := foldName(field.Name)
		if d := distance(typed, known); d < least && isNear(typed, known, d) {
			nearest, least = field.Name, d
		}
	}
	return nearest
}

// foldName makes max_failures, max-failures and maxFailures alike.
func foldName(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}

// isNear allows an edit for every three letters, or a shortening such as cmd for cmdline.
func isNear(a, b string, edits int) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return 3*edits <= len(b) && edits <= 4 || len(a) >= 3 && 5*len(a) >= 2*len(b) && strings.HasPrefix(b, a)
}

// distance counts the bytes to add, remove, change or swap with a neighbour, to turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
