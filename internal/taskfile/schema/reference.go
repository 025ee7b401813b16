package schema

import (
	"errors"
	"strings"
)

// step is one part of a reference: .name, or [name] if indexed.
type step struct {
	name    string
	indexed bool
}

const (
	letters    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	wordBytes  = letters + "0123456789"
	indexBytes = wordBytes + "-./"
	// maxSteps is more than any reference into a document can need.
	maxSteps = 128
)

// parseReference splits an address such as thermos.ports[http]. It reports
// false for text that is not one, such as .ID or json .Config.
func parseReference(address string) (steps []step, ok bool) {
	for rest := "." + address; rest != ""; {
		opener, body := rest[0], rest[1:]
		var name string
		switch {
		case len(steps) == maxSteps:
			return nil, false
		case opener == '.' && body != "" && strings.IndexByte(letters, body[0]) >= 0:
			rest = strings.TrimLeft(body, wordBytes)
			name = body[:len(body)-len(rest)]
		case opener == '[':
			name, rest, ok = strings.Cut(body, "]")
			if !ok || !IsIndex(name) {
				return nil, false
			}
		default:
			return nil, false
		}
		steps = append(steps, step{name, opener == '['})
	}
	return steps, true
}

// IsIndex reports whether name can stand in a reference's brackets.
func IsIndex(name string) bool { return name != "" && strings.TrimLeft(name, indexBytes) == "" }

// find returns what a reference means beside v: the match in the nearest
// Struct around it that has one. Each leading "super" skips a Struct.
func (v *Value) find(steps []step) *Value {
	skip := 0
	for ; len(steps) > 1 && steps[0] == (step{name: "super"}); steps = steps[1:] {
		skip++
	}
	if len(steps) > 1 && steps[0] == (step{name: "self"}) {
		steps = steps[1:]
	}
	for scope := v.parent; scope != nil; scope = scope.parent {
		if scope.typ.Kind != Struct {
			continue
		}
		if skip > 0 {
			skip--
			continue
		}
		found := scope
		for i := 0; i < len(steps) && found != nil; i++ {
			found = found.child(steps[i])
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// ErrUnbound is a Lookup's answer for an address that it does not know.
var ErrUnbound = errors.New("unbound")

// Lookup gives the text for an address that no field of the document has.
type Lookup func(address string) (string, error)

// LookupLater is the Lookup that leaves in place the templates that are bound at launch.
func LookupLater(address string) (string, error) {
	switch address {
	case "thermos.task_id", "thermos.user", "mesos.instance", "mesos.hostname":
	default:
		if _, ok := PortName(address); !ok {
			return "", ErrUnbound
		}
	}
	return "{{" + address + "}}", nil
}

// PortName returns NAME for the address thermos.ports[NAME].
func PortName(address string) (string, bool) {
	rest, isPort := strings.CutPrefix(address, "thermos.ports[")
	name, rest, _ := strings.Cut(rest, "]")
	return name, isPort && rest == ""
}
