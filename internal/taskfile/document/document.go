// Package document reads JSON or YAML, as people save them, into one tree that
// remembers lines. Its cost is bounded whatever the input.
package document

import (
	"fmt"
	"strconv"
	"strings"
)

// The limits on a document. docs/tasks.md states them.
const (
	MaxBytes  = 16 << 20
	maxValues = 1 << 20
	maxOpen   = 1 << 18 // values in a JSON list or object, with those around it
	maxDepth  = 64
)

// Kind is the shape of a Node.
type Kind uint8

// The kinds. A Scalar is a string, a number or a boolean: which one is meant
// is for the schema to say, so that "3" and 3 are alike.
const (
	Null Kind = iota
	Scalar
	List
	Object
)

// Node is one value of a document.
type Node struct {
	Kind  Kind
	Line  int32
	Key   string // set in the members of an Object
	Text  string // of a Scalar
	Items []Node // of a List or an Object, in the order written
}

// Member returns the last member of an object that has the key, or nil.
func (n *Node) Member(key string) *Node {
	for i := len(n.Items) - 1; i >= 0; i-- {
		if n.Items[i].Key == key {
			return &n.Items[i]
		}
	}
	return nil
}

// Problem is a mistake at a place in a document.
type Problem struct {
	Line    int    // from 1; 0 if unknown
	Field   string // such as processes[0].name; may be empty
	Message string
}

func (p *Problem) Error() string {
	text := p.Message
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

func problemAt(line int, format string, args ...any) error {
	return &Problem{Line: line, Message: fmt.Sprintf(format, args...)}
}

// Quote makes text from a document fit for a message: short, on one line and
// free of control characters.
func Quote(text string) string {
	const maxBytes = 80
	if len(text) > maxBytes {
		return strconv.Quote(strings.ToValidUTF8(text[:maxBytes], "")) + "..."
	}
	return strconv.Quote(text)
}

// Parse reads one JSON or YAML document.
func Parse(data []byte) (*Node, error) {
	if len(data) > MaxBytes {
		return nil, problemAt(0, "the task is larger than the limit of %d MiB; move scripts and data into files", MaxBytes>>20)
	}
	data, err := cleanText(data)
	if err != nil {
		return nil, err
	}
	if looksLikeJSON(data) {
		return ParseJSON(data)
	}
	return parseYAML(data)
}

// valueCounter counts a tree's values against the limits as it is built.
type valueCounter struct{ values int }

func (a *valueCounter) count(line, depth int) error {
	if depth > maxDepth {
		return problemAt(line, "nested deeper than the limit of %d levels; a task needs 5", maxDepth)
	}
	if a.values++; a.values > maxValues {
		return problemAt(line, "more values than the limit of %d; split the task", maxValues)
	}
	return nil
}
