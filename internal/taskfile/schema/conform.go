package schema

import (
	"strings"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// Warnings collects mistakes that do not stop a task, up to a limit.
type Warnings []*document.Problem

const maxWarnings = 100

// full reports whether further warnings would be dropped.
func (w Warnings) full() bool { return len(w) > maxWarnings }

// Add records a warning.
func (w *Warnings) Add(p *document.Problem) {
	if len(*w) == maxWarnings {
		p = &document.Problem{Message: "there are more warnings; fix those above to see them"}
	}
	if !w.full() {
		*w = append(*w, p)
	}
}

// Conform checks that a document has the shape of a type and supplies defaults.
// Null counts as absent. Unknown and repeated fields are warnings.
func Conform(node *document.Node, typ *Type, warnings *Warnings) (*Value, error) {
	root := &Value{typ: typ, line: node.Line}
	if err := root.conform(node, warnings); err != nil {
		return nil, err
	}
	return root, nil
}

func (v *Value) conform(node *document.Node, warnings *Warnings) error {
	if v.typ.Kind == Any {
		v.typ = typeLike(node, v.typ)
	}
	switch v.typ.Kind {
	case Struct:
		if node.Kind != document.Object {
			return v.Problem("found %s; write an object with fields such as %s", describe(node), v.typ.Fields[0].Name)
		}
		return v.conformFields(node, warnings)
	case List:
		if node.Kind != document.List {
			return v.Problem("found %s; write a list, in [ ]", describe(node))
		}
		return v.conformItems(node, warnings)
	case Map:
		if node.Kind != document.Object {
			return v.Problem("found %s; write an object, in { }", describe(node))
		}
		return v.conformItems(node, warnings)
	}
	if node.Kind != document.Scalar {
		return v.Problem("found %s; write %s", describe(node), v.typ.expected())
	}
	v.text = node.Text
	return nil
}

// typeLike infers the type of a value of kind Any.
func typeLike(node *document.Node, unchecked *Type) *Type {
	const maxMapItems = 1024 // a Map is searched from end to end
	switch node.Kind {
	case document.List:
		return &Type{Kind: List, Item: unchecked, MaxItems: len(node.Items)}
	case document.Object:
		return &Type{Kind: Map, Item: unchecked, MaxItems: maxMapItems}
	}
	return &Type{}
}

func describe(node *document.Node) string {
	switch node.Kind {
	case document.Null:
		return "nothing"
	case document.List:
		return "a list"
	case document.Object:
		return "an object"
	}
	return document.Quote(node.Text)
}

func (v *Value) conformItems(node *document.Node, warnings *Warnings) error {
	if len(node.Items) > v.typ.MaxItems {
		return v.Problem("%d items are over the limit of %d; use fewer", len(node.Items), v.typ.MaxItems)
	}
	v.items = make([]*Value, 0, len(node.Items))
	for i := range node.Items {
		from := &node.Items[i]
		if from.Kind == document.Null && (v.typ.Kind == Map || v.typ.Item.Kind == Any) {
			continue
		}
		item := &Value{typ: v.typ.Item, parent: v, key: from.Key, index: int32(i), line: from.Line}
		if err := item.conform(from, warnings); err != nil {
			return err
		}
		v.items = append(v.items, item)
	}
	return nil
}

func (v *Value) conformFields(node *document.Node, warnings *Warnings) error {
	given := make([]*document.Node, len(v.typ.Fields))
	for i := range node.Items {
		member := &node.Items[i]
		at := v.typ.field(member.Key)
		if at < 0 || given[at] != nil {
			v.warnAbout(member, at >= 0, warnings)
		}
		if at >= 0 {
			given[at] = member
		}
	}

	v.items = make([]*Value, len(given))
	for i, from := range given {
		field := &v.typ.Fields[i]
		if from == nil || from.Kind == document.Null {
			if field.Required {
				return v.missing(field, node)
			}
			if field.Default == "" {
				continue
			}
			from = &document.Node{Kind: document.Scalar, Text: field.Default, Line: v.line}
			if !field.isScalar() {
				var err error
				if from, err = document.ParseJSON([]byte(field.Default)); err != nil {
					return err
				}
			}
		}
		v.items[i] = &Value{typ: field, parent: v, key: field.Name, line: from.Line}
		if err := v.items[i].conform(from, warnings); err != nil {
			return err
		}
	}
	return nil
}

func (v *Value) warnAbout(member *document.Node, repeated bool, warnings *Warnings) {
	// As in Compose files, "x-" fields are a place for YAML anchors.
	if warnings.full() || strings.HasPrefix(member.Key, "x-") {
		return
	}
	message := "field " + document.Quote(member.Key) + " is given twice and the last one counts; remove the other"
	if !repeated {
		message = v.typ.explainUnknown(member.Key)
	}
	p := v.Problem("%s", message)
	p.Line = int(member.Line)
	warnings.Add(p)
}

func (v *Value) missing(field *Type, in *document.Node) error {
	absent := Value{parent: v, key: field.Name, line: v.line}
	for _, member := range in.Items[:min(len(in.Items), maxWarnings)] {
		if v.typ.field(member.Key) < 0 && v.typ.nearestField(member.Key) == field.Name {
			return absent.Problem("missing; add it, or rename the unknown field %s to %q", document.Quote(member.Key), field.Name)
		}
	}
	return absent.Problem("missing; add this field, which has no default")
}
