package schema

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/taskfile/document"
)

// Every whole number up to MaxNumber is exact in a float64, and every count of
// seconds up to MaxSeconds (285 years) fits in a time.Duration.
const (
	MaxNumber  = 1 << 53
	MaxSeconds = 9e9
)

func (t *Type) expected() string {
	switch t.Kind {
	case Integer:
		return "a whole number, such as 3"
	case Bytes:
		return "a number of bytes, or a size such as 512MB or 1.5GB"
	case Seconds, FloatSeconds:
		return "a number of seconds, or a time such as 30s or 5m"
	case Float:
		return "a number, such as 0.5"
	case Boolean:
		return "true or false"
	}
	if t.OneOf != nil {
		return "one of " + strings.Join(t.OneOf, ", ")
	}
	return "text, in quotes"
}

// read interprets v.text by its type, and rewrites it as Python would print it.
func (v *Value) read(warnings *Warnings) error {
	kind, text := v.typ.Kind, strings.TrimSpace(v.text)
	var ok bool
	switch kind {
	case String:
		if v.typ.OneOf == nil || slices.Contains(v.typ.OneOf, v.text) {
			return nil
		}
	case Boolean:
		v.number, ok = readBoolean(text)
	case Bytes:
		v.number, ok = readBytes(text)
	case Seconds, FloatSeconds:
		v.number, ok = readSeconds(text)
	default:
		v.number, ok = readNumber(text)
	}
	if !ok {
		return v.Problem("found %s; write %s", document.Quote(v.text), v.typ.expected())
	}

	limit := float64(MaxNumber)
	if kind == Seconds || kind == FloatSeconds {
		limit = MaxSeconds
	}
	if math.Abs(v.number) > limit {
		return v.Problem("%s is over the limit of %.0f; use a smaller number", document.Quote(v.text), limit)
	}
	if whole := math.Trunc(v.number); kind == Integer && whole != v.number {
		warnings.Add(v.Problem("%s counts as %.0f; write a whole number", document.Quote(v.text), whole))
	}
	if kind == Integer || kind == Bytes {
		v.number = math.Trunc(v.number)
	}
	v.text = pythonText(kind, v.number)
	return nil
}

func readNumber(text string) (float64, bool) {
	// Go would also take hexadecimal, "inf" and "nan".
	if strings.Trim(text, "0123456789+-.eE_") != "" {
		return 0, false
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil
}

func readBoolean(text string) (float64, bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return 1, true
	case "false", "no", "off":
		return 0, true
	}
	return readNumber(text)
}

// readBytes takes units as powers of 1024, as Thermos's KB, MB, GB and TB are.
func readBytes(text string) (float64, bool) {
	text = strings.TrimSuffix(strings.ToUpper(text), "B")
	at := strings.IndexAny(text, "KMGT")
	if at < 0 {
		return readNumber(strings.TrimSpace(text))
	}
	number, ok := readNumber(strings.TrimRight(text[:at], " *\u00A0"))
	power := strings.IndexByte("KMGT", text[at]) + 1
	return math.Ldexp(number, 10*power), ok && (text[at+1:] == "" || text[at+1:] == "I")
}

func readSeconds(text string) (float64, bool) {
	if number, ok := readNumber(text); ok {
		return number, true
	}
	// Mesos writes 30secs, 5mins and 1hrs.
	text = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "hrs", "h").Replace(text)
	duration, err := time.ParseDuration(text)
	return duration.Seconds(), err == nil
}

// pythonText is Python 2's str of a number or a boolean.
func pythonText(kind Kind, number float64) string {
	switch {
	case kind == Boolean && number != 0:
		return "True"
	case kind == Boolean:
		return "False"
	case kind != Float && kind != FloatSeconds && number == math.Trunc(number):
		return strconv.FormatInt(int64(number), 10)
	}
	text := strconv.FormatFloat(number, 'g', 12, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}
