package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/dewar/dewar/internal/taskfile/aurora"
)

// jobFlags pick from a file of Aurora jobs, as Aurora's client and scheduler would.
type jobFlags struct {
	set      *pflag.FlagSet
	job      string
	instance int
}

func addJobFlags(fs *pflag.FlagSet) *jobFlags {
	f := &jobFlags{set: fs}
	fs.StringVar(&f.job, "job", "", "of several Aurora jobs in the file, take the one with this `NAME`,\nor ENVIRONMENT/NAME, up to the whole key")
	fs.IntVar(&f.instance, "instance", 0, "the `NUMBER` of an Aurora job's instance, which is {{mesos.instance}} (default 0)")
	return f
}

func (f *jobFlags) choice() (aurora.Choice, error) {
	if f.instance < 0 {
		return aurora.Choice{}, badUsage(fmt.Errorf("--instance is %d; instances count from 0", f.instance))
	}
	return aurora.Choice{Job: f.job, Instance: ifGiven(f.set, "instance", &f.instance)}, nil
}
