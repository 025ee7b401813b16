package usagefmt

// The labels of a terminal update that say why the task ended: a
// checkpoint.Reason, and a decimal exit code if a process decided the end.
const (
	ReasonLabel   = "dewar.reason"
	ExitCodeLabel = "dewar.exit_code"
)
