package task

import (
	"regexp"
	"strings"
)

// Literal escapes whatever in text looks like a template, so that [Task.Bind] gives
// text back as it is. Use it for a command that comes from a user or another program.
func Literal(text string) string {
	return regexp.MustCompile(`\{\{[^{}]+\}\}`).ReplaceAllStringFunc(text, func(template string) string {
		inside := template[2 : len(template)-2]
		if strings.HasSuffix(inside, "&") {
			inside += "&" // as {{&x&}} is also {{x}}
		}
		return "{{&" + inside + "}}"
	})
}
