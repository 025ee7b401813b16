package monitor

import (
	"bufio"
	"io"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/proto/usage"
)

const (
	usageLogFile = checkpoint.UsageLogFile
	// linesPerHeader keeps a header in sight of whoever reads the file's end.
	linesPerHeader = 40
)

// usageLog writes usage.log. When that is full, it is rewritten at half the
// size from the thinned records.
type usageLog struct {
	file    *dirfd.KeptFile
	records *checkpoint.UsageWriter
	page    page
	limit   int64
}

// page formats one file's worth of lines.
type page struct {
	table  usagefmt.Table
	lines  int
	widest int
}

func (l *usageLog) append(sample *usage.Sample) error {
	const longestEntry = 2048
	if l.file.Size()+longestEntry > l.limit {
		if err := l.file.Replace(l.writeThinned); err != nil {
			return err
		}
	}
	return l.file.Append([]byte(l.page.format(sample)))
}

func (l *usageLog) writeThinned(to io.Writer) error {
	out := bufio.NewWriter(to)
	var next page
	err := l.records.Thinned(int(l.limit/2), func(*usage.Sample) int { return l.page.widest }, func(sample *usage.Sample) error {
		_, err := out.WriteString(next.format(sample))
		return err
	})
	if err != nil {
		return err
	}
	l.page = next
	return out.Flush()
}

func (p *page) format(sample *usage.Sample) string {
	text := p.table.Lines(sample)
	p.widest = max(p.widest, len(text))
	if p.lines%linesPerHeader == 0 && sample.Summary == nil {
		text = usagefmt.Header() + text
	}
	p.lines++
	return text
}
