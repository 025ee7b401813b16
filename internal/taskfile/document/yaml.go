package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds its whole tree, at hundreds of bytes a value, before
// any of it can be counted. So the marks that can begin a value are counted first.
const (
	maxYAMLBytes = 4 << 20
	maxYAMLMarks = 250_000
)

func parseYAML(data []byte) (*Node, error) {
	if len(data) > maxYAMLBytes {
		return nil, problemAt(0, "larger than the limit of %d MiB for YAML; write the task in JSON", maxYAMLBytes>>20)
	}
	marks := 0
	for _, mark := range []string{",", ":", "- ", "-\t", "-\n", "-\u0085", "-\u2028", "-\u2029", "?", "[", "{"} {
		marks += bytes.Count(data, []byte(mark))
	}
	if marks > maxYAMLMarks {
		return nil, problemAt(0, "more colons, commas, dashes and brackets than the limit of %d for YAML; write the task in JSON", maxYAMLMarks)
	}

	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, explainYAML(data, err)
		}
		if len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
			continue
		}
		if root != nil {
			return nil, problemAt(doc.Line, "a second YAML document begins; keep one task in a file")
		}
		root = doc.Content[0]
	}
	if root == nil {
		return nil, errEmpty()
	}
	r := yamlReader{bangs: findBangs(data)}
	node, err := r.value(root, 0)
	if err != nil {
		return nil, err
	}
	return &node, nil
}

func explainYAML(data []byte, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 0
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	if strings.Contains(cause, "max depth") {
		return new(valueCounter).count(line, maxDepth+1)
	}
	// The library may blame the line before or after, and does not number the first.
	number := 0
	for text := range bytes.Lines(data) {
		if number++; number >= line-1 && number <= line+1 {
			if mistake := commonMistake(text); mistake != "" {
				return problemAt(number, "invalid YAML: %s", mistake)
			}
		}
	}
	return problemAt(line, `invalid YAML: %.200s; check the indentation, and quote a value that holds ": " or begins with a symbol`, cause)
}

// commonMistake names what editors and web pages do to a line that YAML forbids.
func commonMistake(line []byte) string {
	text := bytes.TrimLeft(line, " ")
	switch {
	case bytes.HasPrefix(text, []byte("\t")):
		return "indented with a tab; use spaces"
	case bytes.Contains(text, []byte("\u00A0")):
		return "the line holds a no-break space; use plain spaces"
	case bytes.HasPrefix(text, []byte("```")):
		return "a Markdown fence surrounds the task; remove it"
	}
	return ""
}

type position struct{ line, column int }

// findBangs finds where a value could begin with "! ". To a shell that is
// "not"; to YAML it is a tag, which the library drops without a trace.
func findBangs(data []byte) map[position]bool {
	if !bytes.Contains(data, []byte("! ")) {
		return nil
	}
	bangs := map[position]bool{}
	line := 0
	for text := range bytes.Lines(data) {
		line++
		before, _, found := bytes.Cut(text, []byte("! "))
		if found && bytes.Contains(before, []byte(":")) {
			bangs[position{line, utf8.RuneCount(before) + 1}] = true
		}
	}
	return bangs
}

// yamlReader copies the library's tree, following aliases and merges.
type yamlReader struct {
	valueCounter
	textBytes int
	bangs     map[position]bool
}

func (r *yamlReader) value(from *yaml.Node, depth int) (Node, error) {
	node := Node{Line: int32(from.Line)}
	if err := r.count(from.Line, depth); err != nil {
		return node, err
	}
	if r.bangs[position{from.Line, from.Column}] || from.Tag != "" && !strings.HasPrefix(from.Tag, "!!") {
		return node, problemAt(from.Line, `YAML takes a leading "!" for a tag; put the value in quotes`)
	}
	switch from.Kind {
	case yaml.AliasNode:
		return r.value(from.Alias, depth+1)
	case yaml.MappingNode:
		return r.object(from, depth)
	case yaml.SequenceNode:
		node.Kind, node.Items = List, make([]Node, len(from.Content))
		for i, item := range from.Content {
			var err error
			if node.Items[i], err = r.value(item, depth+1); err != nil {
				return node, err
			}
		}
	default:
		if from.Tag != "!!null" {
			node.Kind, node.Text = Scalar, from.Value
		}
	}
	return node, r.countText(from)
}

func (r *yamlReader) countText(from *yaml.Node) error {
	if r.textBytes += len(from.Value); r.textBytes > MaxBytes {
		return problemAt(from.Line, "YAML aliases expand past the limit of %d MiB; use fewer", MaxBytes>>20)
	}
	return nil
}

func (r *yamlReader) object(from *yaml.Node, depth int) (Node, error) {
	node := Node{Kind: Object, Line: int32(from.Line), Items: make([]Node, 0, len(from.Content)/2)}
	var merges []Node
	for i := 0; i < len(from.Content); i += 2 {
		key := from.Content[i]
		if key.Kind != yaml.ScalarNode {
			return node, problemAt(key.Line, `a field's name must be plain text; put a value that begins with "{{" in quotes`)
		}
		item, err := r.value(from.Content[i+1], depth+1)
		if err == nil {
			err = r.countText(key)
		}
		switch {
		case err != nil:
			return node, err
		case key.Tag != "!!merge":
			item.Key, item.Line = key.Value, int32(key.Line)
			node.Items = append(node.Items, item)
		case item.Kind == List:
			merges = append(merges, item.Items...)
		default:
			merges = append(merges, item)
		}
	}
	return node, merge(&node, merges)
}

// merge adds the members of "<<" objects: the first to give a key wins.
func merge(into *Node, merges []Node) error {
	if len(merges) == 0 {
		return nil
	}
	given := make(map[string]bool, len(into.Items))
	for _, item := range into.Items {
		given[item.Key] = true
	}
	for _, from := range merges {
		if from.Kind != Object {
			return problemAt(int(into.Line), `"<<" merges only objects; give it an alias of one`)
		}
		for _, item := range from.Items {
			if !given[item.Key] {
				given[item.Key] = true
				into.Items = append(into.Items, item)
			}
		}
	}
	return nil
}
