package inspect

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/dewar/dewar/internal/text/printable"
)

// screen is what is known of the place that output goes to. The zero value is
// a pipe or a file, where nothing is shortened.
type screen struct {
	width, height int
	// escapes allows colour and redrawing.
	escapes bool
}

func screenOf(w io.Writer) screen {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return screen{}
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		width, height = 80, 24 // a serial line, or a terminal that nobody has sized
	}
	return screen{width, height, os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// style is the parameter of an SGR escape sequence.
type style string

const (
	plain   style = ""
	bold    style = "1"
	dim     style = "2"
	inverse style = "7"
	red     style = "31"
	green   style = "32"
	yellow  style = "33"
	cyan    style = "36"
)

// text is one line, or a part of one. All of it is made by say, which escapes
// it, so nothing that a task wrote can reach a terminal in any other form.
type text []span

type span struct {
	chars string
	style style
}

func say(s style, format string, args ...any) text {
	return text{{printable.Line(fmt.Sprintf(format, args...)), s}}
}

func blank(columns int) text { return text{{chars: strings.Repeat(" ", max(0, columns))}} }

func (t text) width() (columns int) {
	for _, s := range t {
		columns += printable.Width(s.chars)
	}
	return columns
}

// fit shortens t to at most that many columns, with an ellipsis.
func (t text) fit(columns int) text {
	if t.width() <= columns {
		return t
	}
	var kept text
	for _, s := range t {
		if width := printable.Width(s.chars); width < columns {
			kept, columns = append(kept, s), columns-width
			continue
		}
		return append(kept, span{printable.Fit(s.chars+"…", columns), s.style})
	}
	return kept
}

// in returns the same characters in one style.
func (t text) in(s style) text { return text{{screen{}.render(t), s}} }

func (s screen) render(line text) string {
	var out strings.Builder
	for _, span := range line {
		if s.escapes && span.style != plain && span.chars != "" {
			out.WriteString("\x1b[" + string(span.style) + "m" + span.chars + "\x1b[m")
		} else {
			out.WriteString(span.chars)
		}
	}
	return out.String()
}

func (s screen) print(w io.Writer, lines ...text) error {
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(strings.TrimRight(s.render(line), " ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// warn writes a remark that does not fail the command.
func warn(stderr io.Writer, format string, args ...any) {
	_ = screen{}.print(stderr, say(plain, "dewar: "+format, args...)) // nowhere is left to report that
}
