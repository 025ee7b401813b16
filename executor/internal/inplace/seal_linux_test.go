package inplace

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestASealedCopyRunsAndCannotBeChanged(t *testing.T) {
	sealed, err := SealedCopy("/bin/sh")
	testenv.Must(t, err)
	defer sealed.Close()
	cmd := exec.Command(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), sealed.Fd()), "-c", "echo runs")
	cmd.Args[0] = "sh"
	if output, err := cmd.Output(); string(output) != "runs\n" {
		t.Errorf("it printed %q (%v)", output, err)
	}
	_, err = sealed.WriteAt([]byte("x"), 0)
	testenv.WantError(t, err, "not permitted")
}
