package sizing

import (
	"math"
	"slices"
)

// From bendShare off a straight line on, a rise is two rises.
const bendShare = 1.0 / 3

// A level is a height that some memory has not fallen below since it got there.
// With those below it, it is the history of that memory without what was taken and
// freed again. A level does not change once it is made, and nil is an empty history.
type level struct {
	bytes uint64
	// reached is the time since which memory has been this high, and left the last
	// time at which it was no higher, noise aside.
	reached, left float64
	below         *level
}

// add returns the history after another reading.
func (l *level) add(bytes uint64, now float64) *level {
	reached := now
	for ; l != nil && l.bytes > bytes; l = l.below {
		reached = l.reached
	}
	// Noise grows with the height, which keeps the levels few.
	if l != nil && bytes < l.bytes+max(noiseBytes, l.bytes/128) {
		return &level{l.bytes, l.reached, now, l.below}
	}
	return &level{bytes, reached, now, l}
}

// gainSince returns how far memory is above the lowest that it has been since a time.
func (l *level) gainSince(time float64) uint64 {
	if l == nil {
		return 0
	}
	start := l
	for start.below != nil && start.reached > time {
		start = start.below
	}
	return l.bytes - start.bytes
}

// lastBelow returns the last time at which memory was so many bytes lower, or else
// at its lowest.
func (l *level) lastBelow(bytes uint64) float64 {
	start := l
	for start.below != nil && l.bytes-start.bytes < bytes {
		start = start.below
	}
	return start.left
}

// lastRise returns the last stretch in which memory gained leastBytes or more at a
// roughly even pace. So it begins after a start-up or a plateau, and a slow leak is
// one rise, even if it comes in steps. Without such a stretch it returns a smaller rise.
func (l *level) lastRise(leastBytes uint64) Rise {
	if l.below == nil {
		return Rise{FromBytes: l.bytes, ToBytes: l.bytes, Began: l.left, Ended: l.left}
	}
	var path []Step
	for ; l != nil; l = l.below {
		path = append(path, Step{l.left, l.bytes}, Step{l.reached, l.bytes})
	}
	slices.Reverse(path)
	for {
		// Standing still at either end is no part of a rise.
		for path[0].Bytes == path[1].Bytes {
			path = path[1:]
		}
		for path[len(path)-2].Bytes == path[len(path)-1].Bytes {
			path = path[:len(path)-1]
		}
		first, last := path[0], path[len(path)-1]
		switch i, ahead := sharpestBend(path); {
		case math.Abs(ahead) > bendShare && last.Bytes-path[i].Bytes >= leastBytes:
			path = path[i:]
		case ahead > bendShare: // It has levelled off.
			path = path[:i+1]
		default:
			return Rise{FromBytes: first.Bytes, ToBytes: last.Bytes, Began: first.Time, Ended: last.Time}
		}
	}
}

// sharpestBend returns the point of a rising path that is furthest from the line
// between its ends, and by what share of the whole rise it is ahead of that line.
func sharpestBend(path []Step) (index int, ahead float64) {
	first, last := path[0], path[len(path)-1]
	for i := 1; i < len(path)-1; i++ {
		// The clock may have been set back.
		elapsed := min(max((path[i].Time-first.Time)/(last.Time-first.Time), 0), 1)
		gained := float64(path[i].Bytes-first.Bytes) / float64(last.Bytes-first.Bytes)
		if math.Abs(gained-elapsed) > math.Abs(ahead) {
			index, ahead = i, gained-elapsed
		}
	}
	return index, ahead
}
