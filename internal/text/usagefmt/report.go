package usagefmt

import "github.com/dewar/dewar/proto/usage"

// ReportType tells a Report from an executor's other messages.
const ReportType = "dewar.usage.v1"

// Report is the framework message that carries a task's newest figures, as JSON.
type Report struct {
	Type   string        `json:"type"`
	TaskID string        `json:"task_id"`
	Sample *usage.Sample `json:"sample"`
}
