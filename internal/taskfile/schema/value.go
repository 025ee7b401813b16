package schema

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// Value is a part of a document that has the shape of its Type. A nil *Value
// is an absent one, for which the accessors return zero.
type Value struct {
	typ    *Type
	parent *Value
	key    string   // in a Struct or Map
	items  []*Value // a Struct's are in the order of its fields
	text   string   // once resolved, as Python would print it
	number float64
	line   int32
	index  int32 // in a List
	state  state
}

// Get returns a field of a Struct, or nil if it is absent and has no default.
func (v *Value) Get(name string) *Value {
	if v == nil {
		return nil
	}
	return v.items[v.typ.field(name)]
}

// Member returns an item of a Map, or nil if it is absent or v is no Map.
func (v *Value) Member(key string) *Value {
	if v == nil || v.typ.Kind != Map {
		return nil
	}
	return v.child(step{name: key})
}

// Items returns the items of a List or Map.
func (v *Value) Items() []*Value {
	if v == nil {
		return nil
	}
	return v.items
}

// Key returns the key of an item of a Map.
func (v *Value) Key() string { return v.key }

// Text returns a resolved scalar as text.
func (v *Value) Text() string {
	if v == nil {
		return ""
	}
	return v.text
}

// Float returns a resolved number.
func (v *Value) Float() float64 {
	if v == nil {
		return 0
	}
	return v.number
}

// Int returns a resolved Integer.
func (v *Value) Int() int { return int(v.Float()) }

// Bytes returns resolved Bytes.
func (v *Value) Bytes() int64 { return int64(v.Float()) }

// Bool returns a resolved Boolean.
func (v *Value) Bool() bool { return v.Float() != 0 }

// Duration returns resolved Seconds or FloatSeconds.
func (v *Value) Duration() time.Duration {
	return time.Duration(math.Round(v.Float() * float64(time.Second)))
}

// Problem describes a mistake in v.
func (v *Value) Problem(format string, args ...any) *document.Problem {
	return &document.Problem{Line: int(v.line), Field: v.path(), Message: fmt.Sprintf(format, args...)}
}

// LineOf returns the line of a field such as processes[0].name, or else of the
// nearest thing around it.
func (v *Value) LineOf(field string) int {
	steps, _ := parseReference(field)
	for _, step := range steps {
		child := v.child(step)
		if child == nil {
			break
		}
		v = child
	}
	return int(v.line)
}

func (v *Value) path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.typ.Kind == List:
		return fmt.Sprintf("%s[%d]", v.parent.path(), v.index)
	case v.parent.typ.Kind == Map:
		return fmt.Sprintf("%s[%s]", v.parent.path(), document.Quote(v.key))
	}
	return strings.TrimPrefix(v.parent.path()+"."+v.key, ".")
}

// child returns the item that one step of a reference names, or nil.
func (v *Value) child(s step) *Value {
	switch {
	case v.typ.Kind == Struct && !s.indexed:
		if i := v.typ.field(s.name); i >= 0 {
			return v.items[i]
		}
	case v.typ.Kind == List && s.indexed:
		i, err := strconv.Atoi(s.name)
		if i < 0 {
			i += len(v.items) // as in Python
		}
		if err == nil && 0 <= i && i < len(v.items) {
			return v.items[i]
		}
	case v.typ.Kind == Map:
		for i := len(v.items) - 1; i >= 0; i-- {
			if v.items[i].key == s.name {
				return v.items[i]
			}
		}
	}
	return nil
}

// AppendJSON appends a resolved value as JSON that conforms to the same type.
func (v *Value) AppendJSON(out []byte) []byte {
	switch v.typ.Kind {
	case String:
		return document.AppendString(out, v.text)
	case List:
		return append(v.appendItems(append(out, '[')), ']')
	case Struct, Map:
		return append(v.appendItems(append(out, '{')), '}')
	}
	return strconv.AppendFloat(out, v.number, 'f', -1, 64)
}

func (v *Value) appendItems(out []byte) []byte {
	start := len(out)
	for _, item := range v.items {
		if item == nil {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if v.typ.Kind != List {
			out = append(document.AppendString(out, item.key), ':')
		}
		out = item.AppendJSON(out)
	}
	return out
}
