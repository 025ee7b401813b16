package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gogo/protobuf/proto"
	mesos "github.com/mesos/mesos-go/api/v1/lib"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

// sentinelFile appears in a container's meta directory when it has ended.
const sentinelFile = "executor.sentinel"

// record appends messages to a file in the container's meta directory, if it has
// one. After a failure it writes no more, since nothing may
// follow a torn record.
func (c *Container) record(name string, mode os.FileMode, messages ...proto.Message) {
	if !c.records || c.recordErr != nil {
		return
	}
	dir, _ := protocol.MetaDir(c.Sandbox)
	err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, sandboxMode))
	if err = cmp.Or(err, appendRecords(filepath.Join(dir, name), mode, messages)); err != nil {
		c.recordErr = fmt.Errorf("the agent's records of the task are incomplete: %w", err)
	}
}

func appendRecords(path string, mode os.FileMode, messages []proto.Message) error {
	var data []byte
	for _, message := range messages {
		record, err := protocol.EncodeRecord(message)
		if err != nil {
			return err
		}
		data = append(data, record...)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func (t *task) metaFile(name string) string {
	return filepath.Join(protocol.TaskMetaDir("", t.info.TaskID.Value), name)
}

func (c *Container) recordTasks(tasks []*task) {
	for _, t := range tasks {
		info := &t.info
		record := &mesos.Task{
			Name: info.Name, TaskID: info.TaskID, FrameworkID: *c.framework.ID, AgentID: info.AgentID,
			State: mesos.TASK_STAGING.Enum(), Resources: info.Resources, Labels: info.Labels,
			Discovery: info.Discovery, Container: info.Container, HealthCheck: info.HealthCheck, KillPolicy: info.KillPolicy,
		}
		if info.Executor != nil {
			record.ExecutorID = &info.Executor.ExecutorID
		}
		if user := cmp.Or(info.Command.GetUser(), info.Executor.GetCommand().GetUser()); user != "" {
			record.User = &user
		}
		c.record(t.metaFile(protocol.TaskInfoFile), 0o600, record)
	}
}

func (c *Container) recordUpdate(t *task, status *mesos.TaskStatus) {
	c.record(t.metaFile(protocol.TaskUpdatesFile), 0o644, &protocol.UpdateRecord{
		Type: new(protocol.RecordUpdate),
		Update: &protocol.StatusUpdate{
			FrameworkID: c.framework.ID, ExecutorID: status.ExecutorID, AgentID: status.AgentID,
			Status: status, Timestamp: cmp.Or(status.Timestamp, timestamp()), UUID: status.UUID,
		},
	})
}

func (c *Container) recordAck(t *task, uuid []byte) {
	c.record(t.metaFile(protocol.TaskUpdatesFile), 0o644, &protocol.UpdateRecord{Type: new(protocol.RecordAck), UUID: uuid})
}
