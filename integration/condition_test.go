package integration

import (
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

func TestReadTakesAnIDOrAFile(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Dewar("run", "--task-id=hello", "--", "true").Expect(0)
	wantLines(t, m.Dewar("read", "hel").Expect(0).Stdout, `header +task hello`, `SUCCESS +task`)
	wantLines(t, m.Dewar("read", "absent").Expect(1).Stderr, `no such file.*no task "absent"`)
	m.Write("hello", "some text")
	wantLines(t, m.Dewar("read", "hello").Expect(1).Stderr, `hello is not a runner checkpoint`)
}
