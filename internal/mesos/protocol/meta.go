package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gogo/protobuf/proto"
	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// An agent keeps these files in TaskMetaDir for each task of a framework that
// checkpoints. Each is a sequence of records: a 4-byte length in the machine's
// byte order, then a protobuf message.
const (
	// TaskInfoFile holds one mesos.Task. Only the agent's user may read it.
	TaskInfoFile = "task.info"
	// TaskUpdatesFile gains an UpdateRecord for each update, and another when
	// the scheduler acknowledges it.
	TaskUpdatesFile = "task.updates"
)

// MetaDir returns the directory of the agent's records of a container. It has
// the path of the sandbox, beneath meta/ in the work directory. The result is
// false for a path that does not end as a sandbox's does.
func MetaDir(sandbox string) (string, bool) {
	parts := strings.Split(filepath.Clean(sandbox), "/")
	levels := []string{"slaves", "frameworks", "executors", "runs"} // An id follows each.
	top := len(parts) - 2*len(levels)
	for i, name := range levels {
		if top < 0 || parts[top+2*i] != name {
			return "", false
		}
	}
	return strings.Join(slices.Insert(parts, top, "meta"), "/"), true
}

// TaskMetaDir returns the directory of one task's records in a MetaDir.
func TaskMetaDir(metaDir, taskID string) string { return filepath.Join(metaDir, "tasks", taskID) }

// UpdateRecord is StatusUpdateRecord of Mesos's messages.proto, which mesos-go
// leaves out.
type UpdateRecord struct {
	Type *int32 `protobuf:"varint,1,req,name=type"`
	// Update is set in a RecordUpdate, and UUID in a RecordAck.
	Update *StatusUpdate `protobuf:"bytes,2,opt,name=update"`
	UUID   []byte        `protobuf:"bytes,3,opt,name=uuid"`
}

// The types of UpdateRecord.
const (
	RecordUpdate int32 = iota
	RecordAck
)

// StatusUpdate is a status as the agent stores it.
type StatusUpdate struct {
	FrameworkID *mesos.FrameworkID `protobuf:"bytes,1,req,name=framework_id"`
	ExecutorID  *mesos.ExecutorID  `protobuf:"bytes,2,opt,name=executor_id"`
	AgentID     *mesos.AgentID     `protobuf:"bytes,3,opt,name=slave_id"`
	Status      *mesos.TaskStatus  `protobuf:"bytes,4,req,name=status"`
	// Timestamp is the status's, or else when the agent received it.
	Timestamp *float64 `protobuf:"fixed64,5,req,name=timestamp"`
	UUID      []byte   `protobuf:"bytes,6,opt,name=uuid"`
}

// Reset is part of proto.Message.
func (r *UpdateRecord) Reset() { *r = UpdateRecord{} }

// ProtoMessage is part of proto.Message.
func (*UpdateRecord) ProtoMessage() {}

func (r *UpdateRecord) String() string { return proto.CompactTextString(r) }

// EncodeRecord returns a message as one record.
func EncodeRecord(message proto.Message) ([]byte, error) {
	body, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	return append(binary.NativeEndian.AppendUint32(nil, uint32(len(body))), body...), nil
}

// DecodeTask reads the content of a TaskInfoFile.
func DecodeTask(data []byte) (*mesos.Task, error) {
	record, _, whole := cutRecord(data)
	if !whole {
		return nil, errors.New("the agent's record of the task is cut short")
	}
	task := new(mesos.Task)
	if err := unmarshal(record, task); err != nil {
		return nil, fmt.Errorf("the agent's record of the task is damaged: %w", err)
	}
	return task, nil
}

// DecodeUpdates returns the statuses in the content of a TaskUpdatesFile,
// oldest first and each with a timestamp. It ignores a last record that is cut
// short. With an error it returns those before the damage.
func DecodeUpdates(data []byte) (statuses []mesos.TaskStatus, err error) {
	for {
		encoded, rest, whole := cutRecord(data)
		if !whole {
			return statuses, nil
		}
		var record UpdateRecord
		if err := unmarshal(encoded, &record); err != nil {
			return statuses, fmt.Errorf("the agent's record of an update is damaged: %w", err)
		}
		if update := record.Update; update != nil {
			if update.Status.Timestamp == nil {
				update.Status.Timestamp = update.Timestamp
			}
			statuses = append(statuses, *update.Status)
		}
		data = rest
	}
}

// WholeRecords returns data without a last record that is cut short.
func WholeRecords(data []byte) []byte {
	for rest := data; ; {
		_, after, whole := cutRecord(rest)
		if !whole {
			return data[:len(data)-len(rest)]
		}
		rest = after
	}
}

func cutRecord(data []byte) (record, rest []byte, whole bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	size, data := binary.NativeEndian.Uint32(data), data[4:]
	if uint64(size) > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size], data[size:], true
}

func unmarshal(record []byte, message proto.Message) (err error) {
	defer func() {
		// mesos-go's decoders trust the lengths of fields that they skip.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return proto.Unmarshal(record, message)
}
