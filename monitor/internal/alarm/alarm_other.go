//go:build !linux

package alarm

import (
	"context"
	"time"
)

// Alarm is a Go timer on this system.
type Alarm struct{ ctx context.Context }

// New returns an Alarm that works until ctx ends.
func New(ctx context.Context) *Alarm { return &Alarm{ctx} }

// Close does nothing.
func (*Alarm) Close() {}

// Ring does nothing.
func (*Alarm) Ring() {}

// Wait returns true once due has come, or false as soon as the context ends.
func (a *Alarm) Wait(due time.Time) bool { return sleep(a.ctx, due) }
