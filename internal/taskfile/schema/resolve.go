package schema

import (
	"bytes"
	"errors"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// The limits on templates. docs/tasks.md states them.
const (
	maxChain     = 100     // fields that refer to one another, in a row
	maxOpen      = 1 << 17 // more than a command has bytes
	maxExpansion = document.MaxBytes
)

type state uint8

const (
	unresolved state = iota
	resolving
	resolved
)

// Resolver fills in the templates of one document.
type Resolver struct {
	// Lookup is asked for what the document's own fields do not give. Its
	// answers are not searched for templates. If it is nil, all text is literal.
	Lookup Lookup
	// Unescape turns {{&x}} into {{x}}, so it belongs to the last pass only.
	Unescape bool
	Warnings Warnings

	chain    int
	expanded int
}

// Resolve fills in the templates of v, and of all that it holds, and reads its
// scalars. Each field is resolved once, however many templates name it.
func (r *Resolver) Resolve(v *Value) (err error) {
	if v == nil || v.state == resolved {
		return nil
	}
	if !v.typ.isScalar() {
		for _, item := range v.items {
			if err := r.Resolve(item); err != nil {
				return err
			}
			if v.typ.Kind == Map {
				if item.key, err = r.expand(item.key, item); err != nil {
					return err
				}
			}
		}
		return nil
	}

	v.state = resolving
	if v.text, err = r.expand(v.text, v); err != nil {
		return err
	}
	v.state = resolved
	if v.typ.Kind != String && strings.Contains(v.text, "{{") {
		return v.Problem("%s is not known until launch, so it can stand only in text; write %s", document.Quote(v.text), v.typ.expected())
	}
	return v.read(&r.Warnings)
}

// Expand fills in the templates of a string that is in no document.
func (r *Resolver) Expand(text string) (string, error) {
	return r.expand(text, &Value{})
}

// expand makes one pass over text, which belongs to v. A template is replaced
// as it closes, so an inner one can supply part of an outer one's address.
func (r *Resolver) expand(text string, v *Value) (string, error) {
	if r.Lookup == nil || !strings.Contains(text, "{{") {
		return text, nil
	}
	out := make([]byte, 0, len(text))
	var open []int   // the offsets in out of each "{{" that may yet close
	foreign := false // whether text holds another language's templates
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '{' && i > 0 && text[i-1] == '{' {
			if len(open) == maxOpen {
				return "", v.Problem(`more unclosed "{{" than the limit of %d; move this text into a file`, maxOpen)
			}
			open = append(open, len(out)-1)
		}
		if len(open) == 0 || !strings.HasPrefix(text[i:], "}}") {
			out = append(out, c)
			continue
		}
		i++
		start := open[len(open)-1]
		for len(open) > 0 && open[len(open)-1] >= start-1 { // "{{{" opens twice
			open = open[:len(open)-1]
		}
		inside := out[start+2:]
		value, ours, err := r.replacement(inside, v, foreign)
		if err != nil {
			return "", err
		}
		foreign = foreign || !ours || bytes.HasPrefix(inside, []byte("&"))
		if !ours {
			open, out = open[:0], append(out, "}}"...)
			continue
		}
		if r.expanded += len(value); r.expanded > maxExpansion {
			return "", v.Problem("templates expand past the limit of %d MiB; repeat less", maxExpansion>>20)
		}
		out = append(out[:start], value...)
	}
	return string(out), nil
}

// replacement returns the text for {{inside}}, or false if that is to stay as written.
func (r *Resolver) replacement(inside []byte, v *Value, foreign bool) (string, bool, error) {
	if bytes.ContainsAny(inside, "{}") {
		return "", false, nil
	}
	address := string(inside)
	if escaped, ok := strings.CutPrefix(address, "&"); ok && escaped != "" {
		return "{{" + strings.TrimSuffix(escaped, "&") + "}}", r.Unescape, nil
	}
	steps, ok := parseReference(address)
	if !ok {
		if meant := strings.TrimSpace(address); strings.HasPrefix(meant, "thermos.") || strings.HasPrefix(meant, "mesos.") {
			return "", false, v.Problem("%s is a malformed template; write it like {{thermos.ports[http]}}, without spaces or quotes", quoteTemplate(address))
		}
		return "", false, nil
	}
	if field := v.find(steps); field != nil {
		text, err := r.textOf(field, address, v)
		return text, true, err
	}

	text, err := r.Lookup(address)
	switch {
	case err == nil:
		return text, true, nil
	case !errors.Is(err, ErrUnbound):
		return "", false, v.Problem("%s: %v", quoteTemplate(address), err)
	case foreign && isGoKeyword(address):
		return "", false, nil
	}
	return "", false, v.Problem("%s has no binding; name a field, thermos.task_id, thermos.user or thermos.ports[NAME], or write %s to keep the braces",
		quoteTemplate(address), quoteTemplate("&"+address))
}

// textOf resolves the field that a template in v refers to.
func (r *Resolver) textOf(field *Value, address string, v *Value) (string, error) {
	switch {
	case !field.typ.isScalar():
		return "", v.Problem("%s is a list or an object; name one value inside it", quoteTemplate(address))
	case field.state == resolving:
		return "", v.Problem("%s depends on itself; for a field of the enclosing object write {{super.NAME}}", quoteTemplate(address))
	case r.chain == maxChain:
		return "", v.Problem("templates lead through more fields than the limit of %d; name the last one directly", maxChain)
	}
	r.chain++
	err := r.Resolve(field)
	r.chain--
	return field.text, err
}

// isGoKeyword spots the parts of a Go template that look like references, as in
// docker inspect -f '{{range .Mounts}}{{.Source}}{{end}}'.
func isGoKeyword(address string) bool {
	switch address {
	case "end", "else", "break", "continue", "println":
		return true
	}
	return false
}

func quoteTemplate(address string) string { return document.Quote("{{" + address + "}}") }
