package executor_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dewar/dewar/executor"
	"github.com/dewar/dewar/runner"
)

// This is the main of an executor of your own. Here no agent has started it.
func Example() {
	var err error
	if len(os.Args) == 2 && os.Args[1] == runner.Arg {
		err = runner.Serve()
	} else {
		cfg := executor.DefaultConfig()
		cfg.DiskInterval = 0 // the agent enforces disk quotas
		err = executor.Run(context.Background(), cfg)
	}
	fmt.Println(errors.Is(err, executor.ErrNoAgent))
	// Output: true
}
