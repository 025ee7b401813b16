package terminal

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/cmd/dewar/internal/history"
	"github.com/dewar/dewar/internal/text/printable"
)

// writeCSV writes a line of titles, and a line for each job. The columns are a promise.
func writeCSV(w io.Writer, jobs []history.Job) error {
	out := bufio.NewWriter(w) // which keeps the first error
	titles, _ := csvRow(new(history.Job))
	_, _ = out.WriteString(strings.Join(titles, ",") + "\n")
	for i := range jobs {
		_, cells := csvRow(&jobs[i])
		_, _ = out.WriteString(strings.Join(cells, ",") + "\n")
	}
	return out.Flush()
}

func csvRow(j *history.Job) (titles, cells []string) {
	add := func(title, cell string) { titles, cells = append(titles, title), append(cells, cell) }
	add("job", csvText(j.Name))
	add("runs", strconv.Itoa(j.Runs))
	add("active", strconv.Itoa(j.Active))
	for _, reason := range append(checkpoint.Reasons(), history.UnknownReason) {
		add("reason_"+string(reason), strconv.Itoa(j.Reasons[reason]))
	}
	add("run_time_secs", csvNumber(&j.RunTimeSecs))
	for _, r := range reportedResources(j) {
		for i, figure := range r.figures() {
			add([...]string{"reserved_", "median_", "p95_", "max_", "advice_", "frees_", "frees_hours_"}[i]+r.field, csvNumber(figure))
		}
	}
	add("reserved_gpus", strconv.FormatUint(j.Reserved.GPUs, 10))
	var notes []string
	if j.Advice != nil {
		notes = j.Advice.Notes
	}
	add("notes", csvText(strings.Join(notes, " ")))
	resources := reportedResources(j)
	for _, r := range resources[1:] { // a rate of CPU is never a lower bound
		add("max_"+r.field+"_at_least", strconv.FormatBool(r.highestIsLowerBound()))
	}
	add("disk_overruns", strconv.Itoa(j.DiskOverruns))
	return titles, cells
}

func csvNumber(figure *float64) string {
	if figure == nil {
		return ""
	}
	return strconv.FormatFloat(*figure, 'f', -1, 64)
}

// csvText puts an apostrophe before text that does not begin with a letter, which a
// spreadsheet could take for a formula or a number. Unlike encoding/csv it always
// quotes, since some spreadsheets also end a bare cell at a semicolon.
func csvText(text string) string {
	text = printable.Line(text)
	if first, _ := utf8.DecodeRuneInString(text); text != "" && !unicode.IsLetter(first) {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
