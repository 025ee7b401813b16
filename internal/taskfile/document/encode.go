package document

import "encoding/json"

// AppendJSON appends JSON that reads back as the same tree, on one line.
func (n *Node) AppendJSON(out []byte) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case Scalar:
		if n.Text == "true" || n.Text == "false" || isJSONNumber(n.Text) {
			return append(out, n.Text...)
		}
		return AppendString(out, n.Text)
	}
	brackets := "[]"
	if n.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i := range n.Items {
		if i > 0 {
			out = append(out, ',')
		}
		if n.Kind == Object {
			out = append(AppendString(out, n.Items[i].Key), ':')
		}
		out = n.Items[i].AppendJSON(out)
	}
	return append(out, brackets[1])
}

func isJSONNumber(text string) bool {
	_, err := json.Marshal(json.Number(text))
	return text != "" && err == nil
}

// AppendString appends text as a JSON string.
func AppendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always has an encoding
	return append(out, quoted...)
}
