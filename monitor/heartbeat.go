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
	heartbeatFile     = "usage.log"
	maxHeartbeatBytes = 1 << 20
	// linesPerHeader keeps a header in sight of whoever reads the file's end.
	linesPerHeader = 40
)

// heartbeat writes usage.log. When that is full, it is rewritten at half the
// size from the thinned records.
type heartbeat struct {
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

func openHeartbeat(sandbox string, records *checkpoint.UsageWriter) (*heartbeat, error) {
	dir, err := dirfd.Open(sandbox)
	if err != nil {
		return nil, err
	}
	return &heartbeat{dir: dir, records: records, limit: maxHeartbeatBytes}, nil
}

func (h *heartbeat) append(sample *usage.Sample) (err error) {
	const longestEntry = 2048
	switch {
	case h.page == nil:
		h.page, err = h.create(heartbeatFile)
	case h.page.size+longestEntry > h.limit:
		err = h.rewrite()
	}
	if err != nil {
		return err
	}
	return h.page.append(sample)
}

func (h *heartbeat) create(name string) (*page, error) {
	file, err := h.dir.Create(name, os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	return &page{file: file}, nil
}

func (h *heartbeat) rewrite() error {
	const draft = heartbeatFile + ".new"
	next, err := h.create(draft)
	if err != nil {
		return err
	}
	if h.records != nil {
		err = h.records.Thinned(int(h.limit/2), func(*usage.Sample) int { return h.page.widest }, next.append)
	}
	if err == nil {
		err = h.dir.Rename(draft, h.dir, heartbeatFile)
	}
	if err != nil {
		return errors.Join(err, next.file.Close(), h.dir.Remove(draft))
	}
	h.page.file.Close()
	h.page = next
	return nil
}

func (h *heartbeat) close() {
	if h.page != nil {
		h.page.file.Close()
	}
	h.dir.Close()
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
