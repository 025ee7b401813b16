// Package faults holds the black-box tests of what Dewar promises when things
// go wrong: around it, in the task, and in Dewar itself. They need Linux.
package faults
