package disk

import "sync"

// peak follows the most that a task has held. Between two readings it can have held
// the first and all that it wrote meanwhile. It is safe for concurrent use.
type peak struct {
	mu   sync.Mutex
	peak Peak

	started       bool
	used, written int64 // at the last reading
	// early is growth in that reading whose writes had not been counted yet, as the
	// counters are read before the files.
	early int64
}

// add takes a reading, and what the task has written so far. If no file changed
// since the last one, it wrote elsewhere.
func (p *peak) add(reading Reading, written writeCount, changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peak.Bytes = max(p.peak.Bytes, reading.UsedBytes)
	p.peak.BoundBytes = max(p.peak.BoundBytes, reading.UsedBytes)
	p.peak.LowerBound = p.peak.LowerBound || reading.LowerBound || !written.known
	if most := p.used + written.bytes - p.written; p.started {
		if changed {
			p.peak.BoundBytes = max(p.peak.BoundBytes, most-p.early)
		}
		p.early = max(0, reading.UsedBytes-most)
	}
	p.started, p.used, p.written = true, reading.UsedBytes, written.bytes
}

func (p *peak) get() Peak {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peak
}
