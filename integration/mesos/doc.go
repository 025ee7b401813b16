// Package mesos tests the built binary under a real Mesos master and agents.
// Its tests have the build tag "mesos", and "make test-mesos MESOS_BIN=DIR" runs
// them, as root.
//
// A test takes an agent (agents_test.go), subscribes a scheduler to it
// (scheduler_test.go), launches a plan (plan_test.go), and follows the task's
// updates and files (task_test.go):
//
//	s := newScheduler(t, isolatedAgent(t))
//	task := s.launch(s.command("echo hello >trace"))
//	task.finishes()
//	task.wantLines("trace", "hello")
//
// A comparison (comparison_test.go) is a command with what Mesos's own executor
// makes of it. The tests in inplace_*_test.go send each to a pair of agents
// (pair_test.go), of which one has Dewar in place of that executor.
package mesos
