//go:build !linux

package disk

import "context"

// Collector measures nothing on this system.
type Collector struct{}

// New logs that nothing will be measured.
func New(config Config) *Collector {
	if config.Log != nil {
		config.Log.Warn("disk use is measured and enforced only on Linux")
	}
	return &Collector{}
}

// Run reports nothing, and returns when ctx ends.
func (*Collector) Run(ctx context.Context, _ func(Reading)) { <-ctx.Done() }

// Last has no reading to return.
func (*Collector) Last(context.Context) (Reading, bool) { return Reading{}, false }

// Close does nothing.
func (*Collector) Close() {}

// Peak is zero.
func (*Collector) Peak() Peak { return Peak{} }
