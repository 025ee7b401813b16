package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/dewar/dewar/internal/text/units"
)

// interval is a flag in seconds, with fractions.
type interval struct{ to *time.Duration }

func (i interval) Type() string { return "seconds" }

func (i interval) String() string {
	if i.to == nil {
		return "0"
	}
	return strconv.FormatFloat(i.to.Seconds(), 'f', -1, 64)
}

func (i interval) Set(text string) error {
	const year = 365 * 24 * 3600
	secs, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(secs == 0 || (secs >= 0.001 && secs <= year)) {
		return errors.New("give a number of seconds, such as 0.5 or 60: either 0, or from 0.001 up to a year")
	}
	*i.to = time.Duration(secs * float64(time.Second))
	return nil
}

// choice is a flag with a few allowed values.
type choice[T ~string] struct {
	to      *T
	allowed []T
}

func (c choice[T]) String() string { return string(*c.to) }

func (c choice[T]) Type() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(c.allowed), "[]"), " ", "|")
}

func (c choice[T]) Set(text string) error {
	if !slices.Contains(c.allowed, T(text)) {
		return fmt.Errorf("give one of %s", c.Type())
	}
	*c.to = T(text)
	return nil
}

// addThermosLogFlags accepts the flags that Thermos's programs get from their
// logging library. Dewar always logs to stderr.
func addThermosLogFlags(fs *pflag.FlagSet) {
	addIgnoredFlags(fs,
		[]string{"log-to-stderr", "log-to-disk", "log-dir", "log-to-scribe", "scribe-category", "scribe-host", "scribe-port"},
		[]string{"log-simple", "scribe-buffer", "app-debug", "app-ignore-rc-file"})
}

// addIgnoredFlags accepts flags that mean nothing here, so that a command line
// written for Thermos works as it stands.
func addIgnoredFlags(fs *pflag.FlagSet, withValue, switches []string) {
	const usage = "accepted as Thermos's, and ignored"
	for _, name := range withValue {
		fs.String(name, "", usage)
		fs.Lookup(name).Hidden = true
	}
	for _, name := range switches {
		fs.Bool(name, false, usage)
		fs.Lookup(name).Hidden = true
	}
}

// age is a flag for a length of time, in units up to weeks.
type age struct{ to *time.Duration }

func (a age) Type() string { return "age" }

func (a age) String() string {
	if a.to == nil || *a.to == 0 {
		return ""
	}
	return a.to.String()
}

func (a age) Set(text string) (err error) {
	*a.to, err = units.ParseAge(text)
	return err
}
