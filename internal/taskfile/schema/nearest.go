package schema

import "strings"

// nearestField returns the field whose name is most like name, for its length.
func (t *Type) nearestField(name string) string {
	nearest, least := "", 2.0
	for _, field := range t.Fields {
		d := float64(distance(name, field.Name)) / float64(max(len(name), len(field.Name)))
		if d < least {
			nearest, least = field.Name, d
		}
	}
	return nearest
}

// distance counts the single-byte edits from the start of typed, in any case, to known.
func distance(typed, known string) int {
	typed = strings.ToLower(typed[:min(len(typed), 64)])
	row := make([]int, len(known)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(typed) {
		diagonal := row[0]
		row[0]++
		for j := range len(known) {
			if typed[i] != known[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(known)]
}
