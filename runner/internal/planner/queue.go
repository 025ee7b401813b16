package planner

import (
	"container/heap"
	"time"
)

// queue is a heap of processes by the time that each is due, then by arrival,
// so that under max_concurrency a quick daemon cannot starve the others.
type queue struct {
	entries []entry
	arrived int
}

type entry struct {
	process int
	due     time.Duration
	arrival int
}

func (q *queue) add(process int, due time.Duration) {
	q.arrived++
	heap.Push(q, entry{process: process, due: due, arrival: q.arrived})
}

func (q *queue) Len() int      { return len(q.entries) }
func (q *queue) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *queue) Push(e any)    { q.entries = append(q.entries, e.(entry)) }

func (q *queue) Less(i, j int) bool {
	a, b := q.entries[i], q.entries[j]
	return a.due < b.due || (a.due == b.due && a.arrival < b.arrival)
}

func (q *queue) Pop() any {
	last := q.entries[len(q.entries)-1]
	q.entries = q.entries[:len(q.entries)-1]
	return last
}
