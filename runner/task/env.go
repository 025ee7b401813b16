package task

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
	"github.com/dewar/dewar/internal/taskfile/schema"
)

// Env is a set of environment variables: &Env{"NAME": "value"}. Names and values
// are templates. No shell expands them.
type Env map[string]string

// Vars returns the variables, or none if e is nil.
func (e *Env) Vars() map[string]string {
	if e == nil {
		return nil
	}
	return *e
}

func envFrom(v *schema.Value) *Env {
	if len(v.Items()) == 0 {
		return nil
	}
	env := Env{}
	for _, item := range v.Items() {
		env[item.Key()] = item.Text()
	}
	return &env
}

func (e *Env) clone() *Env {
	if e == nil {
		return nil
	}
	return new(maps.Clone(*e))
}

func (e *Env) hasTemplates() bool {
	for name, value := range e.Vars() {
		if hasTemplate(name) || hasTemplate(value) {
			return true
		}
	}
	return false
}

func (e *Env) checkValues() *document.Problem {
	if count := len(e.Vars()); count > schema.MaxVariables {
		return problem("env", "%d variables are over the limit of %d; use fewer", count, schema.MaxVariables)
	}
	for name, value := range e.Vars() {
		if p := cmp.Or(checkUTF8("env", name), checkUTF8("env", value)); p != nil {
			return p
		}
	}
	return nil
}

func (e *Env) checkText() *document.Problem {
	if e == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(*e)) {
		switch value := (*e)[name]; {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return problem("env", "%s cannot be a variable's name; write NAME: VALUE", document.Quote(name))
		case strings.Contains(value, "\x00"):
			return problem("env", "%s holds a NUL byte, which no variable can; remove it", document.Quote(name))
		case len(name)+len("=")+len(value) > maxCmdlineBytes:
			return problem("env", "%s is over Linux's limit of %d bytes; move its value into a file", document.Quote(name), maxCmdlineBytes)
		}
	}
	return nil
}
