package monitor

import (
	"errors"
	"os"

	"github.com/dewar/dewar/checkpoint"
	"github.com/dewar/dewar/internal/sys/dirfd"
	"github.com/dewar/dewar/internal/text/usagefmt"
	"github.com/dewar/dewar/proto/usage"
)

const (
	usageLogFile     = "usage.log"
	maxUsageLogBytes = 1 << 20
	// linesPerHeader keeps a header in sight of whoever reads the file's end.
	linesPerHeader = 40
)

// usageLog writes usage.log. When that is full, it is rewritten at half the
// size from the thinned records.
type usageLog struct {
	dir     *dirfd.Dir
	records *checkpoint.UsageWriter // may be nil
	page    *page                   // nil until the first sample
	limit   int64
}

// page is one file's worth of lines.
type page struct {
	file   *os.File
	table  usagefmt.Table
	size   int64
	lines  int
	widest int
}

func openUsageLog(sandbox string, records *checkpoint.UsageWriter) (*usageLog, error) {
	dir, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	return &usageLog{dir: dir, records: records, limit: maxUsageLogBytes}, nil
}

func (l *usageLog) append(sample *usage.Sample) (err error) {
	const longestEntry = 2048
	switch {
	case l.page == nil:
		l.page, err = l.create(usageLogFile)
	case l.page.size+longestEntry > l.limit:
		err = l.rewrite()
	}
	if err != nil {
		return err
	}
	return l.page.append(sample)
}

func (l *usageLog) create(name string) (*page, error) {
	file, err := l.dir.Create(name, os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	return &page{file: file}, nil
}

func (l *usageLog) rewrite() error {
	const temporary = usageLogFile + ".new"
	next, err := l.create(temporary)
	if err != nil {
		return err
	}
	if l.records != nil {
		err = l.records.Thinned(int(l.limit/2), func(*usage.Sample) int { return l.page.widest }, next.append)
	}
	if err == nil {
		err = l.dir.Rename(temporary, l.dir, usageLogFile)
	}
	if err != nil {
		return errors.Join(err, next.file.Close(), l.dir.Remove(temporary))
	}
	l.page.file.Close()
	l.page = next
	return nil
}

func (l *usageLog) close() {
	if l.page != nil {
		l.page.file.Close()
	}
	l.dir.Close()
}

func (p *page) append(sample *usage.Sample) error {
	text := p.table.Lines(sample)
	p.widest = max(p.widest, len(text))
	if p.lines%linesPerHeader == 0 && sample.Summary == nil {
		text = usagefmt.Header() + text
	}
	if _, err := p.file.WriteAt([]byte(text), p.size); err != nil {
		return errors.Join(err, p.file.Truncate(p.size))
	}
	p.size += int64(len(text))
	p.lines++
	return nil
}
