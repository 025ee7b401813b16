package async

import "testing"

func TestEveryValueArrivesInOrder(t *testing.T) {
	const values = 10000
	q := NewQueue[int]()
	go func() {
		for i := range values {
			q.Add(i)
		}
		q.End()
		q.Add(-1)
	}()
	for want := range values {
		if got, ok := q.Next(nil); !ok || got != want {
			t.Fatalf("got %d, %t, want %d", got, ok, want)
		}
	}
	if got, ok := q.Next(nil); ok {
		t.Errorf("got %d after the end", got)
	}
}

func TestStopEndsAWait(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	if _, ok := NewQueue[int]().Next(stop); ok {
		t.Error("an empty queue gave a value")
	}
}
