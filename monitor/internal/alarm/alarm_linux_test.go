package alarm

import (
	"testing"
	"time"
)

func TestRingEndsOneWait(t *testing.T) {
	a := New(t.Context())
	defer a.Close()
	for i := range 200 {
		// Some rings come before the wait, and some during it.
		time.AfterFunc(time.Duration(i)*time.Microsecond, a.Ring)
		if !a.Wait(time.Now().Add(time.Hour)) {
			t.Fatal("the context ended")
		}
	}
	if due := time.Now().Add(10 * time.Millisecond); !a.Wait(due) || time.Now().Before(due) {
		t.Error("a ring was left over")
	}
}
