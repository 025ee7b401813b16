package executor

import "fmt"

// Mesos puts no limit on names and labels, and a checkpoint's header has one.
const (
	maxJobRunes   = 1024
	maxLabelBytes = 128 << 10
)

// name returns what the job's runs have in common.
func (j *job) name() string {
	name := j.info.Name
	if a := j.aurora; a != nil {
		name = a.Role + "/" + a.Environment + "/" + a.Name
	}
	return fmt.Sprintf("%.*s", maxJobRunes, name)
}

// labels returns those of the TaskInfo's labels that fit in so many bytes. Of two with one key, the last counts.
func (j *job) labels(room int) (labels map[string]string) {
	const framingBytes = 8
	for _, label := range j.info.Labels.GetLabels() {
		if size := len(label.Key) + len(label.GetValue()) + framingBytes; size <= room {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[label.Key], room = label.GetValue(), room-size
		}
	}
	return labels
}
