// Package schema gives a document the meaning that pystachio, the configuration
// library of Thermos and Aurora, gives it: types, defaults, and {{templates}}
// that see the fields around them.
//
// Conform checks a document's shape, Resolve fills in templates and reads the
// scalars, and the accessors of Value then cannot fail.
package schema

// Kind says how a value is read.
type Kind uint8

// The kinds.
const (
	String Kind = iota // any text, or one of Type.OneOf
	Integer
	Bytes   // an integer that may have a unit: 512MB
	Seconds // an integer in Thermos, but a fraction is kept and a unit is allowed: 30s
	FloatSeconds
	Float
	Boolean
	Struct
	List
	Map
	Any // not checked, but templates can refer into it
)

// Type describes a value, and its place if it is a field of a Struct.
type Type struct {
	Name     string
	Kind     Kind
	Required bool
	// Default stands in for an absent value. For a Struct, List or Map it is JSON.
	Default string

	Fields   []Type   // of a Struct
	Item     *Type    // of a List or Map
	MaxItems int      // the limit on the items of a List or Map
	OneOf    []string // of a String
	// Misplaced gives, for names that are often written in this Struct, the field they belong under.
	Misplaced map[string]string
}

// Empty is the default that gives a Struct its fields' defaults.
const Empty = "{}"

func (t *Type) field(name string) int {
	for i := range t.Fields {
		if t.Fields[i].Name == name {
			return i
		}
	}
	return -1
}

func (t *Type) isScalar() bool { return t.Kind != Struct && t.Kind != List && t.Kind != Map }
