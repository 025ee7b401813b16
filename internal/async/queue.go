package async

import "sync"

// Queue hands values to one consumer in the order in which they were added.
// It is safe for concurrent use.
type Queue[T any] struct {
	changed chan struct{}

	mu     sync.Mutex
	values []T
	ended  bool
}

// NewQueue returns an empty queue.
func NewQueue[T any]() *Queue[T] {
	return &Queue[T]{changed: make(chan struct{}, 1)}
}

// Add appends a value, unless the queue has ended.
func (q *Queue[T]) Add(value T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.ended {
		q.values = append(q.values, value)
		q.signal()
	}
}

// End says that no more values will come. Those already added stay.
func (q *Queue[T]) End() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
	q.signal()
}

func (q *Queue[T]) signal() {
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// Next waits for a value. It reports false once the queue has ended and is
// empty, or if stop is closed while it waits.
func (q *Queue[T]) Next(stop <-chan struct{}) (T, bool) {
	var zero T
	for {
		q.mu.Lock()
		if len(q.values) > 0 {
			value := q.values[0]
			q.values[0], q.values = zero, q.values[1:]
			q.mu.Unlock()
			return value, true
		}
		ended := q.ended
		q.mu.Unlock()
		if ended {
			return zero, false
		}
		select {
		case <-q.changed:
		case <-stop:
			return zero, false
		}
	}
}

// Changed is for a consumer that waits in a select of its own, and then calls
// Take. It may be ready when there is nothing to take.
func (q *Queue[T]) Changed() <-chan struct{} { return q.changed }

// Take removes and returns all the values, without waiting.
func (q *Queue[T]) Take() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	values := q.values
	q.values = nil
	return values
}
