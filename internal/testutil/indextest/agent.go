package indextest

import (
	"os"
	"path/filepath"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

// AgentUpdate returns the update that an agent makes when it has destroyed a container.
func AgentUpdate(reason mesos.TaskStatus_Reason, message string) mesos.TaskStatus {
	return mesos.TaskStatus{
		State: mesos.TASK_FAILED.Enum(), Source: mesos.SOURCE_AGENT.Enum(), Reason: &reason, Message: &message, Timestamp: new(Seconds(time.Now())),
	}
}

// Updates returns the absolute path of the agent's record of the task's updates.
func (s *Sandbox) Updates() string {
	meta, _ := protocol.MetaDir(s.Dir)
	return filepath.Join(protocol.TaskMetaDir(meta, s.ID), protocol.TaskUpdatesFile)
}

// Update records an update as an agent does.
func (s *Sandbox) Update(status mesos.TaskStatus) {
	status.TaskID.Value = s.ID
	record, err := protocol.EncodeRecord(&protocol.UpdateRecord{
		Type:   new(protocol.RecordUpdate),
		Update: &protocol.StatusUpdate{FrameworkID: &mesos.FrameworkID{Value: "framework"}, Status: &status, Timestamp: new(Seconds(time.Now()))},
	})
	s.must(err)
	s.must(os.MkdirAll(filepath.Dir(s.Updates()), 0o755))
	name, err := filepath.Rel(s.Dir, s.Updates())
	s.must(err)
	s.Append(name, string(record))
}
