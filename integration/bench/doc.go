// Package bench measures the built dewar binary beside baselines taken in the
// same run. docs/performance.md has the results. It needs Linux.
package bench
