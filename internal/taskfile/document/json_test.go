package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"unicode/utf8"
)

// same reports whether n holds what encoding/json decoded.
func same(n *Node, want any) bool {
	switch want := want.(type) {
	case nil:
		return n.Kind == Null
	case []any:
		ok := n.Kind == List && len(n.Items) == len(want)
		for i := 0; ok && i < len(want); i++ {
			ok = same(&n.Items[i], want[i])
		}
		return ok
	case map[string]any:
		keys := map[string]bool{}
		for _, item := range n.Items {
			keys[item.Key] = true
		}
		ok := n.Kind == Object && len(keys) == len(want)
		for key, value := range want {
			ok = ok && keys[key] && same(n.Member(key), value)
		}
		return ok
	}
	return n.Kind == Scalar && n.Text == fmt.Sprint(want)
}

func FuzzJSONAgreesWithStandardLibrary(f *testing.F) {
	f.Add([]byte("{\"a\\\"\": [1.5e3, true, null, {}, []],\r\n\t\"b\": \"\\ud83d\\ude00\\/\\\\\", \"b\": -0}"))
	f.Add([]byte(`12`))
	f.Add([]byte(`{"a": 1,}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := ParseJSON(data)
		if !json.Valid(data) {
			if err == nil {
				t.Fatal("accepted invalid JSON")
			}
			return
		}
		if !utf8.Valid(data) || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxDepth {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil || !same(got, want) {
			t.Fatalf("got %+v, want %v (%v)", got, want, err)
		}
	})
}
