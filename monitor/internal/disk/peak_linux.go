package disk

import "sync"

// peak follows the most that a task has held. It is safe for concurrent use.
type peak struct {
	mu   sync.Mutex
	peak Peak
}

func (p *peak) add(reading Reading) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peak.Bytes = max(p.peak.Bytes, reading.UsedBytes)
	p.peak.LowerBound = p.peak.LowerBound || reading.LowerBound
}

func (p *peak) addUnmeasured(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peak.UnmeasuredBytes = max(p.peak.UnmeasuredBytes, bytes)
}

func (p *peak) get() Peak {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peak
}
