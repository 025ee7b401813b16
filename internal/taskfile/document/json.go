package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// looksLikeJSON tells JSON from YAML's flow style, {name: a}, by the first key.
// Broken JSON is never retried as YAML, which would accept it with another meaning.
func looksLikeJSON(data []byte) bool {
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(data), []byte("{"))
	if !isObject {
		// A list, or a comment that JSON's reader can explain.
		return bytes.IndexAny(rest, "[/") == 0
	}
	first, _ := utf8.DecodeRune(bytes.TrimSpace(rest))
	return strings.ContainsRune(`"}/“”`, first)
}

// ParseJSON reads JSON in UTF-8, of any length.
func ParseJSON(data []byte) (*Node, error) {
	if !json.Valid(data) {
		return nil, explainJSON(data)
	}
	r := jsonReader{text: string(data), line: 1}
	root, err := r.value(0)
	if err != nil {
		return nil, err
	}
	return &root, nil
}

func explainJSON(data []byte) error {
	var syntax *json.SyntaxError
	if err := json.Unmarshal(data, new(json.RawMessage)); !errors.As(err, &syntax) {
		return err
	}
	at := max(int(syntax.Offset)-1, 0)
	cause := syntax.Error()
	found, _ := utf8.DecodeRune(data[at:])
	switch {
	case strings.Contains(cause, "unexpected end"):
		cause = "it is cut short; close every string, list and object"
	case strings.Contains(cause, "max depth"):
		return new(valueCounter).count(lineAt(data, at), maxDepth+1)
	case strings.Contains(cause, "in string literal"):
		cause = `a string holds a raw line break, tab or control character; close the string, or write \n or \t`
	case strings.Contains(cause, "escape"):
		cause += `; write a backslash as \\`
	case (found == '}' || found == ']') && bytes.HasSuffix(bytes.TrimSpace(data[:at]), []byte(",")):
		at = bytes.LastIndexByte(data[:at], ',')
		cause = "a comma follows the last item; remove it"
	case found == '/' || found == '#':
		cause = "JSON has no comments; remove this one, or write the task in YAML"
	case strings.Contains(cause, "after top-level"):
		cause = "text follows the task; keep one task in a file"
	case found >= utf8.RuneSelf || found == '\'':
		cause = "unexpected " + Quote(string(found)) + `; use plain spaces and straight double quotes (")`
	case strings.Contains(cause, "after"):
		cause += "; look for a missing comma, colon or quote"
	default:
		cause += "; put text in double quotes, and write true, false and null in lower case"
	}
	return problemAt(lineAt(data, at), "invalid JSON: %s", cause)
}

// jsonReader walks text that is known to be valid JSON. The standard decoder
// gives no positions, and its token stream allocates for every token.
type jsonReader struct {
	valueCounter
	text     string
	at, line int
	pending  []Node // the items of the lists and objects that are open
}

// next skips spaces and separators, and returns the byte that follows.
func (r *jsonReader) next() byte {
	for ; ; r.at++ {
		switch c := r.text[r.at]; c {
		case '\n':
			r.line++
		case ' ', '\t', '\r', ',', ':':
		default:
			return c
		}
	}
}

func (r *jsonReader) value(depth int) (node Node, err error) {
	first := r.next()
	if err := r.count(r.line, depth); err != nil {
		return node, err
	}
	node = Node{Kind: Scalar, Line: int32(r.line)}
	switch first {
	case '{':
		node.Kind = Object
		node.Items, err = r.items('}', depth)
	case '[':
		node.Kind = List
		node.Items, err = r.items(']', depth)
	case '"':
		node.Text, err = r.quoted()
	default:
		node.Text = r.text[r.at:]
		if end := strings.IndexAny(node.Text, ",]} \t\r\n"); end >= 0 {
			node.Text = node.Text[:end]
		}
		r.at += len(node.Text)
		if first == 'n' {
			node.Kind, node.Text = Null, ""
		}
	}
	return node, err
}

func (r *jsonReader) items(closer byte, depth int) (items []Node, err error) {
	start := len(r.pending)
	for r.at++; r.next() != closer; {
		var key string
		if closer == '}' {
			if key, err = r.quoted(); err != nil {
				return nil, err
			}
		}
		item, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		if len(r.pending) == maxOpen {
			return nil, problemAt(r.line, "a list or object has more values than the limit of %d; split the task", maxOpen)
		}
		item.Key = key
		r.pending = append(r.pending, item)
	}
	r.at++
	items = append(items, r.pending[start:]...)
	r.pending = r.pending[:start]
	return items, nil
}

func (r *jsonReader) quoted() (string, error) {
	start, escaped := r.at, false
	for r.at++; r.text[r.at] != '"'; r.at++ {
		if r.text[r.at] == '\\' {
			escaped = true
			r.at++
		}
	}
	r.at++
	if !escaped {
		return r.text[start+1 : r.at-1], nil
	}
	var text string
	err := json.Unmarshal([]byte(r.text[start:r.at]), &text)
	return text, err
}
